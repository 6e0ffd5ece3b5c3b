"""`exclude` and `retain`."""

import json
import time

import pytest
from confluent_kafka.serialization import MessageField

from formats_support import as_protobuf, message_class, proto3
from reservoir.erasure.expiry import expire, retain
from reservoir.errors import ReservoirError
from reservoir.project import open_project
from reservoir.roles import Duty
from reservoir.upkeep.chores import Chores
from reservoir.upkeep.rejects import replay
from reservoir.upkeep.verify import verify
from residue import files_with
from support import run_cli
from topics import field, make_feed, nested, record_schema
from vaults import day, load_rows, values

SECRET = "078-05-1120"


def with_table(project, lines):
    path = project.root / "reservoir.toml"
    path.write_text(f"{path.read_text().partition('[tables.t]')[0]}\n[tables.t]\n{lines}\n")
    return open_project(project.root)


def test_excluded_fields_reach_no_file_tail_key_or_reject(make_project):
    feed = make_feed(make_project, 'exclude = ["ssn", "cards.number"]')
    cards = {"type": "array", "items": nested("Card", number="string", kind="string")}
    schema = record_schema(id="long", ssn="string", cards=cards)
    for number, ssn in enumerate([SECRET, "other", SECRET]):
        key = feed.encode({"ssn": ssn}, record_schema(ssn="string"), MessageField.KEY)
        row = {"id": number, "ssn": ssn, "cards": [{"number": SECRET, "kind": "debit"}]}
        feed.send(row, schema=schema, key=key)
    feed.send(SECRET.encode(), key=SECRET)

    assert "ssn" not in feed.rows()[0]
    assert feed.settled("select id, cards from {t}_current order by id") == [
        (n, [{"kind": "debit"}]) for n in (1, 2)
    ]
    assert files_with(feed.project, SECRET) == []
    assert "ssn" not in run_cli(feed.project.root, "table", "show", feed.table, "--json").stdout
    assert replay(feed.project, feed.table).still_rejected == 1
    assert verify(feed.project, feed.table).ok


def test_a_name_must_be_seen_once_and_need_not_be_seen_again(make_project):
    feed = make_feed(make_project, 'exclude = ["after.ssn", "rare?"]')
    feed.send(b'{"id": 0}')
    with pytest.raises(ReservoirError, match=r"`after\.ssn`, which is no field"):
        feed.rows()
    feed.send(json.dumps({"id": 1, "before": {"ssn": SECRET}, "after": {"ssn": SECRET, "n": 1}}).encode())
    feed.persist()
    feed.send(json.dumps({"id": 2, "rare": SECRET}).encode())

    assert feed.settled("select id, after.n from {t} order by id") == [(0, None), (1, 1), (2, None)]
    assert files_with(feed.project, SECRET) == []


@pytest.mark.parametrize(
    ("settings", "key", "said"),
    [
        ('exclude = ["ssn"]', SECRET, 'Add "_key"'),
        ('exclude = ["more.ssn?"]\ncolumns = {more = "json"}', None, "Exclude that whole field"),
    ],
)
def test_a_field_that_would_stay_in_a_key_or_in_text_stops_the_topic(make_project, settings, key, said):
    feed = make_feed(make_project, settings)
    feed.send(json.dumps({"ssn": SECRET, "more": {"ssn": SECRET}}).encode(), key=key)

    with pytest.raises(ReservoirError, match=said):
        feed.persist()
    assert files_with(feed.project, SECRET) == []


@pytest.mark.parametrize("name", ["ssn", "tax_id"])
def test_a_field_stays_out_under_its_other_names(make_project, name):
    feed = make_feed(make_project, f'exclude = ["{name}", "card.{name}"]')
    for label, aliases in [("ssn", []), ("tax_id", ["ssn"])]:
        secret = {label: field("string", aliases=aliases)}
        schema = record_schema(id="long", card=nested("Card", n="long", **secret), **secret)
        feed.send({"id": 1, label: SECRET, "card": {"n": 2, label: SECRET}}, schema=schema)
        feed.persist() if name == label else None

    assert feed.settled("select id, card from {t}") == [(1, {"n": 2})] * 2
    assert files_with(feed.project, SECRET) == []


def test_protobuf_keeps_no_excluded_field_as_renamed_unknown_or_text(make_project):
    def person(field):
        return message_class(
            proto3(f"message Person {{ int64 id = 1; {field} Person boss = 3; }}"), "shop.Person"
        )

    feed = make_feed(make_project, 'exclude = ["ssn", "boss.ssn?"]')
    first = person("string ssn = 2;")(id=1, ssn=SECRET)
    feed.send(as_protobuf(feed, first))
    feed.persist()
    for later in (person("string tax_id = 2;"), person("")):
        feed.send(as_protobuf(feed, later.FromString(first.SerializeToString())))
    assert feed.settled("select id from {t}") == [(1,)] * 3
    feed.send(as_protobuf(feed, type(first)(boss=first)))

    with pytest.raises(ReservoirError, match="Exclude that whole field"):
        feed.persist()
    assert files_with(feed.project, SECRET) == []


def test_load_refuses_a_misspelt_name_and_leaves_out_a_right_one(offline_project):
    rows = [{"id": 1, "person": {"email": SECRET, "age": 3}}]
    with pytest.raises(ReservoirError, match=r"Did you mean `?person\.email"):
        load_rows(with_table(offline_project, 'exclude = ["person.emial"]'), "t", rows)
    project = with_table(offline_project, 'exclude = ["person.email"]')

    load_rows(project, "t", rows)
    load_rows(project, "t", [{"id": 2}])

    assert values(project, "select id, person from t order by id") == [(1, {"age": 3}), (2, None)]
    assert files_with(project, SECRET) == []
    with pytest.raises(ReservoirError, match="holds `id` already"):
        load_rows(with_table(project, 'exclude = ["id"]'), "t", rows)


def test_nothing_expires_until_it_is_confirmed_and_shortening_asks_again(offline_project):
    def upkeep(project):
        Chores(project, Duty()).round(now)
        return [number for (number,) in values(project, "select n from t order by n")]

    now = day(10).timestamp()
    load_rows(
        offline_project, "t", [{"n": n, "at": day(n)} for n in range(10)], event_time="at", partition="day"
    )
    project = with_table(offline_project, 'retain = "8d"')
    assert retain(project, "t", now, accept=False).periods == {"2024-01-01": 1, "2024-01-02": 1}
    assert upkeep(project) == [*range(10)]

    retain(project, "t", now, accept=True)
    now += 86400
    assert upkeep(project) == [*range(3, 10)]

    shorter = with_table(project, 'retain = "2d"')
    with pytest.raises(ReservoirError, match="not applied until you confirm"):
        expire(shorter, shorter.lake.existing("t"), now)
    with_table(project, "")  # the running process still has the earlier setting
    now += 30 * 86400
    assert upkeep(project) == [*range(3, 10)]
    assert verify(project, "t").ok


def test_a_topics_expired_rows_and_rejects_are_accounted_for(make_project):
    feed = make_feed(make_project, 'retain = "90d"', config={"retention.ms": "-1"})
    feed.send({"id": 1}, b"broken", timestamp=int((time.time() - 200 * 86400) * 1000))
    feed.send({"id": 2})
    feed.persist()

    assert "would expire 1 row(s)" in run_cli(feed.project.root, "table", "retain", feed.table).stdout
    retain(feed.project, feed.table, time.time(), accept=True)

    assert (feed.ids(), feed.rows("from {t}__rejects")) == ([2], [])
    verdict = verify(feed.project, feed.table)
    assert (verdict.ok, verdict.deleted) == (True, 2)
