import json
import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from confluent_kafka.serialization import MessageField

import reservoir
from reservoir import ReservoirError
from reservoir.kafka.records import to_arrow
from support import free_port, run_cli
from topics import IDS, field, make_feed, nested, record_schema


def test_a_warm_tail_follows_records_commits_and_new_schemas(make_project, monkeypatch):
    monkeypatch.setattr("reservoir.query.tail.WARM_INTERVAL", 0)
    chance = random.Random(seed := 3)
    feed = make_feed(make_project, partitions=3)
    feed.send_ids([0])
    sent = 1
    for _ in range(60):
        action = chance.choice(["send", "send", "send", "persist", "warm", "query"])
        if action == "send":
            schema = record_schema(id="long", **{f"extra{chance.randrange(4)}": field("int", default=0)})
            feed.send_ids(range(sent, sent + 3), schema=schema, partition=chance.randrange(3))
            sent += 3
        elif action == "persist":
            feed.persist()
        elif action == "warm":
            feed.project.tails.warm()
        else:
            with ThreadPoolExecutor(3) as threads:
                assert list(threads.map(feed.ids, [False] * 3)) == [list(range(sent))] * 3, seed


def test_a_tail_is_warmed_only_once_many_records_have_come(make_project, monkeypatch):
    monkeypatch.setattr("reservoir.query.tail.WARM_INTERVAL", 0)
    feed, sizes = make_feed(make_project), []
    feed.send_ids([0])
    feed.ids()
    monkeypatch.setattr(
        "reservoir.query.tail.to_arrow", lambda batch: sizes.append(len(batch)) or to_arrow(batch)
    )

    feed.send_ids(range(1, 10))
    feed.project.tails.warm()
    assert sizes == []

    feed.send_ids(range(10, 1010))
    feed.project.tails.warm()
    assert sum(sizes) == 1009


def test_a_warm_tail_keeps_its_rows_when_nested_fields_are_added(make_project):
    feed = make_feed(make_project)
    for number, more in enumerate([{}, {"unit": "string"}]):
        schema = record_schema(items={"type": "array", "items": nested("Item", n="int", **more)})
        feed.send({"items": [{"n": number, "unit": "kg"}]}, schema=schema)
        feed.rows()

    assert feed.settled("select items[1].n, items[1].unit from {t} order by 1") == [(0, None), (1, "kg")]


def test_an_empty_topic_is_an_empty_table(make_project):
    feed = make_feed(make_project)
    assert feed.values("select count(*) from {t}") == [(0,)]

    feed.encode({"id": 1})  # registers the schema
    assert feed.values("select count(id) from {t}") == [(0,)]


@pytest.mark.parametrize("limit", ["max_tail = 4", 'tail_memory = "100B"'])
def test_a_tail_that_is_too_long_is_refused_with_the_remedies(make_project, limit):
    feed = make_feed(make_project, more=f"[query]\n{limit}")
    feed.send_ids(range(5))

    with pytest.raises(ReservoirError, match=r"--until-caught-up.*--committed"):
        feed.ids()
    feed.persist()
    assert feed.ids() == list(range(5))


def test_without_a_broker_a_query_suggests_committed_which_never_contacts_it(make_project):
    feed = make_feed(make_project)
    feed.send_ids([1])
    feed.persist()
    away = {"RESERVOIR_KAFKA_BOOTSTRAP_SERVERS": f"127.0.0.1:{free_port()}"}
    sql = f"select id from {feed.table}"

    failed = run_cli(feed.project.root, "query", sql, check=False, env=away)
    stored = run_cli(feed.project.root, "query", sql, "--committed", "--format", "csv", env=away)

    assert failed.returncode == 1
    assert "--committed" in failed.stderr
    assert failed.stderr.count("\n") == 1
    assert stored.stdout == "id\n1\n"


def test_a_wrong_password_is_named_as_the_cause(make_project):
    wrong = {"RESERVOIR_KAFKA_SASL_PASSWORD": "not-this-one"}

    failed = run_cli(make_project().root, "query", "from orders", check=False, env=wrong)

    assert "Invalid username or password" in failed.stderr
    assert "not-this-one" not in failed.stderr


def test_with_the_local_stack_stopped_the_files_answer_and_say_so(make_project, offline_project, monkeypatch):
    feed = make_feed(make_project)
    feed.send_ids([1])
    feed.persist()
    monkeypatch.setenv("RESERVOIR_LAKE_URI", feed.project.lake_uri())

    with pytest.warns(UserWarning, match="Kafka is not running"):
        assert reservoir.open(offline_project.root).sql(f"select id from {feed.table}")["id"].to_pylist() == [
            1
        ]


def test_current_has_each_keys_latest_row_without_deleted_keys(make_project):
    feed = make_feed(make_project, partitions=2)
    feed.send_ids([1], key="clock went back", timestamp=2000)
    feed.send_ids([2], key="clock went back", timestamp=1000)
    feed.send_ids([3, 4], key="moved", timestamp=1000)
    feed.persist()
    feed.send_ids([5], key="moved", partition=1, timestamp=2000)
    feed.send({"id": 6}, None, key="deleted")
    feed.send({"id": 7}, None, {"id": 8}, key="back")
    feed.send_ids([9])

    assert feed.settled("select id from {t}_current order by id") == [(2,), (5,), (8,)]


def test_an_avro_key_stays_one_key_when_its_schema_gets_a_new_id(make_project):
    feed = make_feed(make_project)
    for number, schema in enumerate([IDS, {**IDS, "doc": "The same key, described anew"}]):
        feed.send_ids([number], key=feed.encode({"id": 7}, schema, MessageField.KEY))

    assert feed.settled("select id from {t}_current") == [(1,)]


@pytest.mark.parametrize("encoding", ["avro", "json", "json with schemas"])
def test_current_unwraps_debezium_and_applies_deletes_and_truncates(make_project, encoding):
    feed = make_feed(make_project, partitions=2)
    row = nested("Value", id="int", name="string")
    schema = record_schema(
        before=["null", row], after=["null", "Value"], source=nested("Source", lsn="long"), op="string"
    )
    positions = iter(range(100))

    def change(op, key=None, name=None, partition=0):
        after = name and {"id": key, "name": name}
        event = {"before": None, "after": after, "source": {"lsn": next(positions)}, "op": op}
        if encoding != "avro":
            event = json.dumps(event if encoding == "json" else {"schema": {}, "payload": event}).encode()
        feed.send(event, schema=schema, key=key and str(key), partition=partition, timestamp=1000)

    change("r", 1, "cut")
    change("c", 2, "cut", partition=1)
    change("t")
    change("c", 3, "old", partition=1)
    change("c", 4, "deleted")
    change("d", 4)
    change("u", 3, "new", partition=1)
    change("c", 5, "kept")

    assert feed.settled("select id, name from {t}_current order by id") == [(3, "new"), (5, "kept")]


def test_current_follows_a_captured_table_whose_columns_change_or_clash(make_project):
    feed = make_feed(make_project)
    for row, after in [
        (nested("Value", id="int", op="string", _offset="long"), {"id": 1, "op": "x", "_offset": 77}),
        (nested("Value", id="long", size="long"), {"id": 2, "size": 5}),
    ]:
        feed.persist()
        schema = record_schema(after=["null", row], source=nested("Source", lsn="long"), op="string")
        feed.send({"after": after, "source": {"lsn": 1}, "op": "c"}, schema=schema, key=str(after["id"]))

    assert feed.settled("select id, op, size, _offset__field, _offset from {t}_current order by id") == [
        (1, "x", None, 77, 0),
        (2, None, 5, None, 1),
    ]
