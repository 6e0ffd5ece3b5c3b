"""`load --backfill`."""

import json
import random
import re
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest

from jobs_support import fill, rows, write_job
from reservoir.backfill.filling import Filling
from reservoir.errors import ReservoirError
from reservoir.jobs.launch import launch
from reservoir.lake.storage import Folder
from reservoir.persist.group import persist_forever
from reservoir.persist.resuming import OffsetsExpired
from reservoir.roles import Duty
from reservoir.upkeep.deleting import delete_rows
from reservoir.upkeep.skipping import skip
from reservoir_console.backfilling import backfill_source
from sink_files import OldSink, verified
from support import run_cli, unique, wait_until
from topics import TIME, field, make_feed, record_schema
from upkeep_support import expire
from vaults import actions, assert_served_by_its_table, values, write_model


def plain(project, table, text, file="old.csv", **more):
    (project.root / file).write_text(text)
    return backfill_source(project, str(project.root / file), table, {}, **more)


def assert_holds(feed, ids):
    feed.persist()
    assert feed.ids(committed=True) == feed.ids() == list(ids)
    verified(feed)


@pytest.fixture
def feed(make_project):
    """Ids 0-19 were at their own offsets, and Kafka has deleted the first 10."""
    feed = make_feed(make_project)
    feed.send_ids(range(20))
    expire(feed, 10)
    return feed


def test_history_reaches_jobs_and_views_and_never_outranks_the_topic(make_project):
    feed = make_feed(make_project)
    project, table = feed.project, feed.table
    feed.send({"id": 1, "city": "Oslo"}, schema=record_schema(id="long", city="string"), key=b"1")
    feed.persist()
    job = f"steps: {{new: {{sql: 'select id from {table}', incremental: true, into: ids, mode: append}}}}"
    assert not launch(project, write_job(project, job), progress=False).error
    write_model(
        project,
        f"hubs: {{person: {{key: id, from: {table}, materialize: true}}}}\n"
        f"satellites: {{home: {{of: person, from: {table}, columns: [city], materialize: true}}}}",
    )
    actions(project)
    (old := project.root / "old.csv").write_text("id,city\n1,Rome\n2,Bern\n")

    done = json.loads(run_cli(project.root, "load", old, "--table", table, "--backfill", "--json").stdout)

    assert (done["rows"], {each["state"] for each in done["downstream"]}) == (2, {"up to date"})
    assert feed.values("select id, city from {t}_current") == [(1, "Oslo")]
    assert values(project, "select city from sat_home_current order by 1") == [("Bern",), ("Oslo",)]
    assert_served_by_its_table(project, "sat_home")
    assert sorted(rows(project, "ids")) == [(1,), (1,), (2,)]
    assert backfill_source(project, str(old), table, {}).rows == 0
    assert verified(feed).rows == 3


def test_history_before_the_persister_takes_the_topics_types_and_the_tables_period(make_project):
    feed = make_feed(make_project, 'event_time = "at"\npartition = "day"\nstart = "latest"')
    schema = record_schema(id="string", at=TIME)
    feed.send({"id": "left out", "at": 0}, schema=schema)
    plain(feed.project, feed.table, "id,at\n7,2020-03-04T05:00:00Z\n")
    feed.send({"id": "8", "at": datetime(2024, 1, 2, tzinfo=UTC)}, schema=schema)

    found = feed.settled("select id, _epoch, _period from {t} order by id")

    assert found == [("7", -1, "2020-03-04"), ("8", 0, "2024-01-02")]
    verified(feed)


def test_history_of_a_json_topic_shares_its_columns(make_project):
    feed = make_feed(make_project, 'columns = { at = "timestamp" }')
    feed.send(b'{"id": "2", "day": "2024-01-02", "at": 1704153600000}')
    plain(feed.project, feed.table, "id,day,at\n1,2020-01-01,2020-01-01T00:00:00Z\n")

    found = feed.settled('select id, day, year("at") from {t} order by id')

    assert found == [("1", "2020-01-01", 2020), ("2", "2024-01-02", 2024)]
    assert len(feed.head().facts.columns) == 3


def test_plain_history_needs_no_broker_and_what_was_deleted_stays_out(offline_project):
    plain(offline_project, "t", "id\n1\n2\n")
    delete_rows(offline_project, "t", "id = 1", accept=True)
    assert plain(offline_project, "t", "id\n1\n2\n", "copy.csv").rows == 0
    with pytest.raises(ReservoirError, match="has changed"):
        plain(offline_project, "t", "id\n3\n")
    plain(offline_project, "t", "id\n3\n", append=True)

    assert values(offline_project, "select id, _offset from t order by 1") == [(2, 1), (3, 2)]
    assert run_cli(offline_project.root, "table", "verify", "t").returncode == 0


def test_a_loaded_table_takes_no_backfill(offline_project):
    fill(offline_project, "t", id=[1])
    with pytest.raises(ReservoirError, match="only a topic's table"):
        plain(offline_project, "t", "id\n1\n")


@pytest.mark.parametrize("kind", ["avro", "parquet", "json"])
def test_the_persister_goes_on_where_the_sinks_files_end(feed, kind):
    sink = OldSink(feed, kind)
    sink.write(range(6), folder="year=2020/month=01")
    sink.write(range(6, 14), folder="year=2020/month=02")
    sink.write(range(14, 17), folder="../+tmp/uncommitted")
    sink.write(range(3), topic="other")
    (log := sink.root / "logs" / feed.topic / "0").mkdir(parents=True)
    (log / "log").write_bytes(b"SEQ")

    done = sink.load()

    assert (done.rows, done.rows_from_kafka, done.positions) == (14, 0, {0: 14})
    assert "Left out the files of topic other." in done.notes
    assert feed.settled("select id, _offset from {t} order by 1") == [(each, each) for each in range(20)]
    version = feed.head().version
    assert (sink.load().already_loaded, feed.head().version) == (2, version)
    assert verified(feed).records_compared == 10


def test_a_sinks_json_is_read_as_the_topics_own(make_project):
    feed = make_feed(make_project, 'columns = { at = "timestamp" }')
    records = {offset: {"id": offset, "at": 1_704_153_600_000} for offset in range(3)}
    feed.send(*(json.dumps(record).encode() for record in records.values()), b"junk", key="k")
    expire(feed, 1)
    path = (sink := OldSink(feed, "json")).write(records | {3: {"at": "soon"}})
    with pytest.raises(ReservoirError, match=re.escape(f"Record 4 of {path}")):
        sink.load()
    path.unlink()
    sink.write({**records, 3: {"id": 3}})
    sink.load()

    assert feed.settled('select id, year("at") from {t} order by id') == [(0, 2024), (1, 2024), (2, 2024)]
    assert verified(feed).rejects == 1


def test_a_file_of_a_registered_schema_gets_the_defaults_of_later_ones(make_project):
    feed = make_feed(make_project)
    feed.send_ids([0])
    feed.send({"id": 1, "size": 2}, schema=record_schema(id="long", size=field("long", default=7)))
    expire(feed, 1)
    (sink := OldSink(feed)).write([0])
    sink.load()

    assert feed.settled("select id, size from {t} order by 1") == [(0, 7), (1, 2)]


def test_records_that_kafka_still_holds_keep_their_keys(make_project):
    feed = make_feed(make_project, 'start = "latest"')
    for number in range(6):
        feed.send_ids([number], key=str(number % 2))
    feed.send(None, key="0")
    expire(feed, 2)
    (sink := OldSink(feed)).write(range(4))

    assert sink.load().rows_from_kafka == 5
    assert feed.values("select id from {t}_current") == [(5,)]
    assert verified(feed).left_out == []


def test_a_compacted_topic_gets_back_what_only_the_files_have(make_project):
    feed = make_feed(make_project, config={"cleanup.policy": "compact,delete"})
    for number in range(8):
        feed.send_ids([number], key=str(number))
    expire(feed, 5)
    (sink := OldSink(feed)).write([0, 2, 5, 6])
    sink.load()

    assert_holds(feed, [0, 2, 5, 6, 7])


def test_a_missing_file_is_named_and_can_come_later(feed):
    sink = OldSink(feed)
    sink.write(range(3))
    sink.write(range(6, 11))
    sink.write(range(15, 17))

    [hole] = [note for note in sink.load().notes if "No file" in note]
    assert "offsets 3-5 of" in hole
    assert_holds(feed, [0, 1, 2, *range(6, 20)])
    sink.write(range(3, 6))
    sink.load()
    assert_holds(feed, range(20))


def test_a_gap_between_the_files_and_the_tables_first_row_is_named(feed):
    feed.persist()
    expire(feed, 15)
    (sink := OldSink(feed)).write(range(4))

    assert any("No file has offsets 4-9 of" in note for note in sink.load().notes)


def test_a_gap_before_kafkas_oldest_offset_stops_the_persister_until_it_is_accepted_or_filled(feed):
    (sink := OldSink(feed)).write(range(4))

    assert any("lacks offsets 4-9" in note for note in sink.load().notes)
    with pytest.raises(OffsetsExpired):
        feed.persist()
    skip(feed.project, feed.table, 0, 10, accept=True)
    sink.write(range(4, 8))
    sink.load()

    assert_holds(feed, [*range(8), *range(10, 20)])
    assert [(gap.start, gap.stop) for gap in verified(feed).gaps] == [(8, 10)]


@pytest.mark.parametrize("offsets", [range(15), [0, 1, 3, 10, 11, 12, 13, 14]])
def test_a_backfill_does_not_bring_back_deleted_rows(feed, offsets):
    feed.persist()
    delete_rows(feed.project, feed.table, "id = 12", accept=True)
    (sink := OldSink(feed)).write(offsets)
    sink.load()

    assert_holds(feed, sorted({*offsets, *range(10, 20)} - {12}))


def test_a_file_in_which_a_deleted_row_cannot_be_told_is_left_out_and_named(feed):
    feed.persist()
    delete_rows(feed.project, feed.table, "id = 12", accept=True)
    expire(feed, 20)
    path = (sink := OldSink(feed)).write([0, 10, 11, 12])

    assert any(f"Left out {path}" in note for note in sink.load().notes)
    assert 12 not in feed.ids()


def test_excluded_fields_stay_out_of_history(make_project):
    feed = make_feed(make_project, 'exclude = ["card"]')
    schema, row = record_schema(id="long", card="string"), {"id": 0, "card": "4111"}
    feed.send(row, schema=schema)
    expire(feed, 1)
    (sink := OldSink(feed)).write({0: row}, schema=schema)
    sink.load()
    plain(feed.project, feed.table, "id,card\n1,4111\n")

    assert ([column.name for column in feed.head().facts.columns], feed.ids()) == (["id"], [0, 1])


def test_a_persister_that_gets_in_first_keeps_its_rows(feed, monkeypatch):
    (sink := OldSink(feed)).write(range(15))
    commit = Filling.commit
    monkeypatch.setattr(Filling, "commit", lambda *args: (feed.persist(), commit(*args)))

    assert sink.load().rows == 10
    assert_holds(feed, range(20))


def test_a_running_persister_that_was_stopped_by_expiry_goes_on_once_the_files_fill_the_gap(make_project):
    feed = make_feed(make_project, more='[persist]\ncommit_interval = "100ms"')
    feed.send_ids(range(3))
    feed.persist()
    feed.send_ids(range(3, 12))
    expire(feed, 8)
    (sink := OldSink(feed)).write(range(10))
    duty = Duty()
    with ThreadPoolExecutor(1) as threads:
        running = threads.submit(persist_forever, feed.project, duty, lambda _: [feed.topic], lambda _: None)
        try:
            assert sink.load().rows == 7
            feed.send_ids(range(12, 15))
            sink.write(range(10, 14))
            sink.load()
            wait_until(lambda: len(feed.stored_ids()) >= 15)
        finally:
            duty.stop.set()
    running.result()

    assert_holds(feed, range(15))


def test_files_that_cannot_be_of_this_topic_are_refused(feed):
    sink = OldSink(feed)
    sink.write([0], topic="other")
    with pytest.raises(ReservoirError, match="of topic other, and none of"):
        sink.load()
    overfull = sink.write([0, 1])
    overfull = overfull.rename(overfull.with_name(f"{feed.topic}+0+0+0.avro"))
    with pytest.raises(ReservoirError, match="holds 2 rows, more than"):
        sink.load()
    overfull.unlink()
    sink.write([20, 21])
    with pytest.raises(ReservoirError, match="reaches offset 21"):
        sink.load()
    assert feed.head() is None

    assert [sink.load(ignore_offsets=True).rows for _ in range(2)] == [2, 0]
    assert_holds(feed, range(10, 22))


def test_a_sinks_folder_is_read_from_s3(make_project, s3):
    options = "".join(f"{key} = {json.dumps(value)}\n" for key, value in s3.options.items())
    feed = make_feed(make_project, more=f"[lake.options]\n{options}")
    feed.send_ids(range(8))
    expire(feed, 5)
    sink, folder = OldSink(feed, s3_names=True), Folder(f"{s3.uri}/{unique('old')}", s3.options)
    for path in (sink.write(range(3)), sink.write(range(3, 6))):
        with folder.create(str(path.relative_to(sink.root))) as remote:
            remote.write(path.read_bytes())

    assert backfill_source(feed.project, folder.uri, feed.table, {}).positions == {0: 6}
    assert_holds(feed, range(8))


def test_a_sinks_folder_is_read_from_hdfs(feed, hdfs):
    path, url = OldSink(feed).write(range(12)), f"{hdfs.uri}/{unique('old')}"
    with Folder(url, {}).create(f"partition=0/{path.name}") as remote:
        remote.write(path.read_bytes())

    done = backfill_source(feed.project, url, feed.table, {"webhdfs.url": hdfs.web_url})

    assert done.positions == {0: 12}
    assert_holds(feed, range(20))


@pytest.mark.parametrize("seed", [0, 1, 2, 9, 11, 17])
def test_any_history_of_a_sink_ends_with_each_record_once(make_project, seed):
    """Transactions, partitioners, repeated files, expiry and the persister's progress are all drawn."""
    print("seed", seed)
    draw = random.Random(seed)
    feed = make_feed(make_project, draw.choice(["", 'start = "latest"']))
    sink = OldSink(feed, draw.choice(["avro", "parquet", "json"]), s3_names=seed % 2)
    keyed, folders = {"key": "k"} if draw.random() < 0.3 else {}, draw.choice(["a", "abc"])
    producer = feed.transaction() if draw.random() < 0.5 else None
    sent, topic, end = {}, feed.cluster.describe(feed.topic), 0
    unwritten = []
    for _ in range(3):
        for _ in range(draw.randint(1, 3)):
            offsets = range(end, end + draw.randint(1, 8))
            # Without last offsets, and among markers, equal records cannot be told apart.
            is_vague = sink.s3_names and producer is not None
            sent |= {offset: {"id": offset if is_vague else draw.randrange(20)} for offset in offsets}
            feed.send(*map(sent.get, offsets), producer=producer, **keyed)
            if producer is not None:
                producer.commit_transaction(30)
                producer.begin_transaction()
            end, unwritten = offsets.stop + (producer is not None), [*unwritten, *offsets]
        wait_until(lambda end=end: feed.cluster.offsets(topic, "stable")[0] == end)
        while len(unwritten) >= (size := draw.randint(1, 7)):
            dealt = {offset: draw.choice(folders) for offset in unwritten[:size]}
            for folder in sorted(set(dealt.values())):
                sink.write({at: sent[at] for at in dealt if dealt[at] == folder}, folder=folder)
            if folders == "a" and not sink.s3_names and draw.random() < 0.3:
                sink.write({at: sent[at] for at in unwritten[size // 2 : size]}, folder="a")
            unwritten, last = unwritten[size:], max(dealt)
        if sink.root.exists():
            if draw.random() < 0.4:
                feed.persist()
            expire(feed, draw.randint(0, last))
            assert not [note for note in sink.load().notes if "Left out" in note]

    assert sink.load().rows == 0
    assert_holds(feed, sorted(row["id"] for row in sent.values()))
