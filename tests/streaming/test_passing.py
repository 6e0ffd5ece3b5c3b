"""Steps on batches, from a topic to tables and topics."""

import json
import shutil
from contextlib import nullcontext
from datetime import UTC, datetime

import pytest
from confluent_kafka import TopicPartition

from reservoir.errors import ReservoirError
from reservoir.jobs.loader import read_job
from reservoir.jobs.runner import run_job
from reservoir.jobs.streaming.tables import TableOutput
from reservoir.jobs.streaming.unread import first_unread
from streams import EVENTS, Stream
from support import unique, wait_until
from topics import Feed, field, record_schema

BOTH = """
  big: {sql: "select id, upper(who) as who from SOURCE where id > 1", into: big}
  sent: {sql: "select *, id * 2 as twice from big", into: {topic: SINK}, key: who}
"""
COPY = "  copy: {sql: select id from SOURCE, into: copied}"
INVERSE = "  inverse: {python: code.py:invert, input: SOURCE, into: inverses}"
INVERT = (
    "def invert(batch):\n    return {'id': batch['id'], 'inverse': [1 / n for n in batch['id'].to_pylist()]}"
)


def events(*ids):
    return [(number, "ada", 0) for number in ids]


def test_each_record_reaches_a_table_and_a_keyed_topic_once_however_often_the_job_runs(stream):
    stream.write(BOTH).send((1, "ada", 0), (2, "bob", 0))
    stream.run()
    stream.send((3, "cy", 0), partition=1)
    stream.run()
    stream.run()

    assert stream.values("select * from big order by id") == [(2, "BOB"), (3, "CY")]
    sent = stream.values("select id, twice, _key_fields.who from SINK order by id")
    assert sent == [(2, 4, "BOB"), (3, 6, "CY")]
    assert stream.feed.cluster.describe(stream.sink).partitions == 2


def test_a_crash_between_two_outputs_repeats_nothing_in_the_first(stream, monkeypatch):
    commit = TableOutput.commit

    def commit_and_crash(*arguments):
        commit(*arguments)
        raise SystemError("crash")

    stream.write(BOTH).send(*events(2, 3))
    with monkeypatch.context() as patch, pytest.raises(SystemError):
        patch.setattr(TableOutput, "commit", commit_and_crash)
        stream.run()
    assert stream.records() == []
    stream.send(*events(4))
    stream.run()

    assert stream.column("select id from big order by id") == [2, 3, 4]
    assert stream.column("select id from SINK order by id") == [2, 3, 4]


@pytest.mark.parametrize("encoding", ["avro", "json"])
def test_a_step_sees_the_columns_and_values_that_a_query_shows(stream, encoding):
    row = {"id": 1, "tags": ["a"], "day": 3}
    schema = record_schema(
        id="int", tags={"type": "array", "items": "string"}, day={"type": "int", "logicalType": "date"}
    )
    stream.feed.send(row if encoding == "avro" else json.dumps(row).encode(), None, schema=schema, key=b"k")
    shown = "id, tags, day, _epoch, _partition, _offset, _timestamp, _key, _schema_id, _deleted, _period"
    stream.write(f'  all: {{sql: "select {shown} from SOURCE", into: seen}}').run()

    seen, queried = (
        stream.project.sql(f"select {shown} from {t} order by _offset") for t in ("seen", stream.feed.table)
    )
    assert (len(seen), seen) == (2, queried)


def test_from_topic_to_topic_a_star_keeps_keys_headers_and_tombstones(stream):
    stream.feed.send({"id": 1}, None, key=b"k", headers=[("h", b"v")])
    stream.write("  all: {sql: select * from SOURCE, into: {topic: SINK}}").run()

    found = [(each.key(), each.headers(), each.value() is None) for each in stream.records()]
    assert found == [(b"k", [("h", b"v")], False), (b"k", [("h", b"v")], True)]
    schema = stream.project.registry.latest(f"{stream.sink}-value").definition
    assert [each["name"] for each in schema["fields"]] == ["id"]


def test_a_running_job_follows_new_columns_and_a_topic_that_is_created_again(stream):
    stream.write("  all: {sql: select * from SOURCE, into: copied}").feed.send_ids([1])
    with stream.running():
        stream.until("select * from copied", [(1,)])
        stream.feed.send({"id": 2, "size": 7}, schema=record_schema(id="long", size=field("long", default=0)))
        stream.until("select * from copied order by id", [(1, None), (2, 7)])
        stream.feed.recreate()
        stream.feed.send_ids([3])
        stream.until("select id from copied order by id", [(1,), (2,), (3,)])

    assert any("was created again" in line for line in stream.lines)
    assert stream.last.state == "succeeded" and stream.last.steps["all"].rows >= 3


@pytest.mark.parametrize("first", [1, 2**53 + 1])
def test_whole_numbers_widen_when_a_fraction_comes_unless_one_would_be_rounded(stream, first):
    def run_on(price):
        producer = stream.feed.cluster.producer({})
        producer.produce(stream.feed.topic, json.dumps({"price": price}), partition=0)
        producer.flush()
        stream.write("  all: {sql: select price from SOURCE, into: prices}").run()

    run_on(first)
    with nullcontext() if first == 1 else pytest.raises(ReservoirError, match="`price` is DOUBLE"):
        run_on(2.5)

    assert stream.column("select * from prices order by 1") == ([1, 2.5] if first == 1 else [first])


def test_a_worker_waits_for_a_topic_that_does_not_exist_yet(stream):
    stream.write(f"  all: {{sql: select id from {(name := unique('later'))}, into: copied}}")
    with pytest.raises(ReservoirError, match="no topic or table named"):
        stream.run()

    with stream.running():
        wait_until(lambda: stream.lines)
        stream.feed.cluster.ensure_topic(name, 1)
        producer = stream.feed.cluster.producer({})
        producer.produce(name, b'{"id": 1}')
        producer.flush()
        stream.until("select id from copied", [(1,)])


def test_aborted_records_are_not_read_and_undecodable_ones_are_set_aside_once(stream):
    stream.write(COPY).feed.send({"id": 1}, b"junk")
    aborted = stream.feed.transaction()
    stream.feed.send_ids([2], producer=aborted)
    aborted.abort_transaction(30)
    stream.feed.send_ids([3])
    stream.run()
    shutil.rmtree(stream.project.lake.table("copied").folder.uri)
    stream.run()

    assert stream.column("select id from copied order by id") == [1, 3]
    assert stream.values("select _offset, value from job__rejected") == [(1, b"junk")]
    assert any("job__rejected" in line for line in stream.lines)


def test_a_poison_row_stops_the_job_at_its_offset_until_it_may_be_set_aside(stream):
    stream.code(INVERT)
    stream.write(INVERSE).send(*events(1, 2, 0, 4))
    with pytest.raises(ReservoirError, match=r"offset 2 of .*\[0\].*ZeroDivisionError.*code.py:2"):
        stream.run()
    assert stream.column("select id from inverses order by id") == [1, 2]

    stream.write(INVERSE, "bad_rows: reject").run()

    assert stream.column("select inverse from inverses order by id") == [1, 0.5, 0.25]
    assert stream.values("select _offset, reason like '%ZeroDivision%' from job__rejected") == [(2, True)]


@pytest.mark.parametrize(
    "check", ["{not_null: n}", "{sql: id <> 2}", "{sql: select * from odd where id = 2}"]
)
def test_a_row_that_fails_a_check_reaches_no_output(stream, check):
    odd = f'  odd: {{sql: "select id, nullif(id, 2) as n from SOURCE", checks: [{check}], into: odd_ones}}'
    stream.write(f"{COPY}\n{odd}").send(*events(1, 2, 3))

    with pytest.raises(ReservoirError, match=r"offset 1 of .* check .* failed"):
        stream.run()

    assert stream.column("select id from copied") == stream.column("select id from odd_ones") == [1]


@pytest.mark.parametrize(
    "step",
    [
        "{sql: select idd from SOURCE, into: t}",
        "{sql: select sum(idd) from SOURCE, window: {size: 1h}, into: t}",
        "{sql: select sum(id) from SOURCE, window: {size: 1h, time: idd}, into: t}",
        "{sql: select id from SOURCE, expects: {SOURCE: {idd: bigint}}, into: t}",
    ],
)
def test_a_missing_column_is_named_and_no_record_is_blamed(stream, step):
    stream.write(f"  s: {step}", "bad_rows: reject").send(*events(1))

    with pytest.raises(ReservoirError, match="idd"):
        stream.run()

    assert stream.project.lake.names() == []


@pytest.mark.parametrize("join", ["left join names using (who)", "asof left join names on id >= since"])
def test_a_merge_keeps_the_last_row_of_a_key_although_a_join_may_reorder_rows(stream, join):
    (stream.project.root / "views" / "names.sql").write_text(
        "select 'bob' as who, 'Robert' as name, 2 as since"
    )
    sql = f"select id % 2 as k, id, name from SOURCE {join}"
    stream.write(f'  s: {{sql: "{sql}", into: latest, mode: merge, key: k}}')
    stream.send((1, "ada", 0), (3, "bob", 0), (4, "bob", 0), (0, "ada", 0))
    stream.run()
    assert stream.values("select * from latest order by k") == [(0, 0, None), (1, 3, "Robert")]

    stream.send((6, "bob", 0))
    stream.run()

    assert stream.column("select id from latest order by k") == [6, 3]


def test_an_operator_runs_on_the_stream(stream):
    steps = """
  parsed: {operator: Parser, input: SOURCE, reads: {full_name: who}}
  names: {sql: "select id, family_name from parsed", into: names}
"""
    stream.write(steps).send((1, "Ada Lovelace", 0))
    stream.run()

    assert stream.values("select * from names") == [(1, "Lovelace")]


def test_a_run_to_catch_up_leaves_the_work_to_running_workers(stream):
    stream.write(BOTH).send(*events(2))
    with stream.running():
        stream.until("select id from big", [(2,)])
        stream.send(*events(3), partition=1)
        stream.run()

        assert stream.column("select id from SINK order by id") == [2, 3]
    assert not [line for line in stream.lines if "fenced" in line]


def test_a_look_up_is_read_again(stream):
    people = Feed(stream.project, unique("people"))
    people.send({"id": 1, "who": "ada", "happened": 0}, schema=EVENTS)
    sql = f"select e.id, p.id as person from SOURCE e left join {people.table} p using (who)"
    stream.write(f'  s: {{sql: "{sql}", into: joined}}', f"lookups: {people.table}, refresh: 0s")
    with stream.running():
        stream.send((10, "ada", 0), (11, "bob", 0))
        stream.until("select * from joined order by id", [(10, 1), (11, None)])
        people.send({"id": 2, "who": "bob", "happened": 0}, schema=EVENTS)
        stream.send((12, "bob", 0))
        stream.until("select * from joined order by id", [(10, 1), (11, None), (12, 2)])


def test_a_batch_job_becomes_a_streaming_one_and_back_by_its_when_alone(stream):
    steps = "  s: {sql: select * from SOURCE where id > 0, into: kept}"
    for number, when in enumerate(["by hand", "streaming", "streaming", "by hand", "streaming"], 1):
        stream.write(steps, when=when).send(*events(number))
        if when == "streaming":
            stream.run()
        else:
            assert run_job(stream.project, read_job(stream.path)).state == "succeeded"
        expected = [(each + 1, "ada", datetime(1970, 1, 1, tzinfo=UTC)) for each in range(number)]
        assert stream.values("select * from kept order by id") == expected


def test_deleted_records_stop_the_job_until_their_loss_is_accepted(stream):
    stream.write(COPY).send(*events(1))
    stream.run()
    stream.send(*events(2, 3))
    [deletion] = stream.feed.cluster.admin.delete_records([TopicPartition(stream.feed.topic, 0, 2)]).values()
    deletion.result()
    with pytest.raises(ReservoirError, match=r"offsets 1-1 of .* deleted"):
        stream.run()

    stream.write(COPY, "lost_offsets: skip").run()

    assert stream.column("select id from copied order by id") == [1, 3]
    assert any("Skipping offsets 1-1" in line for line in stream.lines)


def test_trimming_is_told_what_the_slowest_output_or_a_broken_job_still_needs(stream):
    def unread():
        cluster = stream.feed.cluster
        return first_unread(stream.project, cluster)(cluster.describe(stream.feed.topic))

    stream.send(*events(1, 2))
    assert unread() == {}
    stream.write(BOTH)
    assert unread() == {0: 0, 1: 0}
    stream.run()
    assert unread() == {0: 2, 1: 0}
    stream.write(f"{BOTH}{COPY}")
    assert unread() == {0: 0, 1: 0}
    stream.write(f"{BOTH} oops")
    assert unread() == {0: 0, 1: 0}


def test_a_read_only_guest_streams_into_tables_and_creates_no_topic(make_project):
    stream = Stream(make_project)
    stream.send(*events(1))
    stream.project = make_project("read_only = true")
    with pytest.raises(ReservoirError, match="read_only"):
        stream.write(BOTH).run()

    stream.write(COPY).run()

    assert stream.column("select id from copied") == [1]
    assert not [name for name in stream.feed.cluster.topic_names() if stream.project.name in name]
