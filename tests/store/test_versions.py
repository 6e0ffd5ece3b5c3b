"""Newer state is refused, state without a version opens, and Delta's protocol stays where it is."""

import json
import sqlite3
import time
from contextlib import closing
from datetime import datetime
from decimal import Decimal

import pyarrow as pa
import pytest
from deltalake import DeltaTable

from connectors_support import Connector, messages, numbers
from jobs_support import fill, rows, write_job
from reservoir.erasure.purging import purge
from reservoir.errors import ReservoirError
from reservoir.jobs.journal import read_journal
from reservoir.jobs.launch import launch
from reservoir.jobs.ledger import Ledger
from reservoir.jobs.streaming import claim
from reservoir.lake.table import Commit
from reservoir.project import open_project
from reservoir.registry import topic as schemas
from reservoir.upkeep.compaction import compact_tables
from reservoir.upkeep.deleting import delete_rows
from reservoir.upkeep.rewinding import rewind
from reservoir.upkeep.sweeping import sweep
from reservoir.versions import NewerFormat
from reservoir_connectors.cluster.entries import Entry
from reservoir_connectors.cluster.store import Store
from reservoir_connectors.file_stream.journal import Journal
from reservoir_console.backfilling import backfill_source
from reservoir_imp.entries import open_entries
from support import run_cli, unique
from topics import make_feed, nested, record_schema, stock_producer
from upkeep_support import DAY, ids
from vaults import actions as build_vault
from vaults import write_model

NEWER = {"reservoir.format": "2"}


def test_data_is_marked_and_a_newer_one_is_refused(offline_project):
    marker = offline_project.state.folder() / "format"
    marker.unlink(missing_ok=True)
    open_project(offline_project.root)
    assert marker.read_text() == "1\n"

    marker.write_text("2\n")
    refused = run_cli(offline_project.root, "query", "select 1", check=False)
    assert (refused.returncode, marker.read_text()) == (1, "2\n")
    assert "it has format 2, and this release reads up to 1. Upgrade Reservoir." in refused.stderr
    marker.write_text("")
    with pytest.raises(ReservoirError, match="is damaged"):
        open_project(offline_project.root)


def test_newer_entries_and_a_newer_sinks_journal_are_refused(offline_project, tmp_path):
    with closing(sqlite3.connect(offline_project.state.folder("marketplace") / "entries.db")) as database:
        database.execute("PRAGMA user_version = 99")
    with pytest.raises(NewerFormat), open_entries(offline_project):
        pass

    journal, kept = Journal(tmp_path / "out", "sink"), tmp_path / ".out.sink.offsets"
    kept.write_text('{"owner": "x", "offsets": [["t", 0, "id", 5]]}\n')
    assert list(journal.take_over().values()) == [5]
    kept.write_text(kept.read_text().replace('"format": 1', '"format": 2'))
    with pytest.raises(NewerFormat):
        journal.take_over()


def test_a_newer_run_is_not_taken_for_a_torn_one_and_a_newer_ledger_is_refused(offline_project):
    job = write_job(offline_project, "steps: {one: {sql: select 1 as n, into: t}}")
    stage = (ledger := Ledger(offline_project, job)).stage()
    begun = {"type": "Begun", "digest": "d", "occasion": {}, "started": "2024-01-01T00:00:00Z"}
    stage.put("journal/1-0.json", json.dumps([begun]).encode())
    assert len(read_journal(stage)) == 1

    stage.put("journal/1-0.json", json.dumps([{"type": "Unheard of", "format": 2}]).encode())
    with pytest.raises(NewerFormat, match="unfinished run"):
        read_journal(stage)
    ledger.head.handle.alter.set_table_properties({"reservoir.format": "3"}, raise_if_not_exists=False)
    with pytest.raises(NewerFormat, match="format 3"):
        Ledger(offline_project, job)


def test_records_of_internal_topics_are_marked_and_newer_ones_are_refused(make_project, monkeypatch):
    project = make_project()
    cluster, source, producer = project.cluster(), Connector(project), stock_producer(project)
    monkeypatch.setattr(schemas, "TOPIC", unique("_schemas"))
    source.put("a.csv", numbers(0, 2))
    store = Store(cluster)
    readers = {
        cluster.own_topic("connect-positions"): source.drain,
        cluster.own_topic("connect-configs"): lambda: store.change(lambda _: {"a": Entry(target="paused")}),
        cluster.own_topic("stream.job"): lambda: claim.Claim(cluster, "job", "flow", [0]),
        schemas.TOPIC: lambda: schemas.SchemasTopic(project, None).take_over(),
    }
    with closing(store):
        for topic, read in readers.items():
            read()
            last = messages(project, topic)[-1]
            assert last.headers() == [("reservoir.format", b"1")]
            producer.produce(topic, last.value(), last.key())
            producer.produce(topic, b"unheard of", b"new", headers=NEWER)
            assert producer.flush(30) == 0
            with pytest.raises(NewerFormat, match=topic):
                read()


def logical(name, base="long", **more):
    return {"type": base, "logicalType": name, **more}


def test_no_operation_raises_a_tables_protocol(make_project):
    feed = make_feed(make_project)
    project, table, moment = feed.project, feed.table, datetime(2024, 1, 2, 3, 4)
    local = logical("local-timestamp-micros")
    kinds = {
        **{name: (name, 1) for name in ("int", "float", "double")},
        **{
            f"{kind}_{unit}".replace("-", "_"): (logical(f"{kind}-{unit}"), 1)
            for kind in ("timestamp", "local-timestamp")
            for unit in ("millis", "micros", "nanos")
        },
        "yes": ("boolean", True),
        "text": ("string", "a"),
        "raw": ("bytes", b"a"),
        "day": (logical("date", "int"), 1),
        "clock": (logical("time-micros"), 1),
        "huge": (logical("decimal", "bytes", precision=50, scale=2), Decimal("1.50")),
        "suit": ({"type": "enum", "name": "Suit", "symbols": ["A"]}, "A"),
        "pair": ({"type": "fixed", "name": "Pair", "size": 2}, b"ab"),
        "either": (["null", "string", local], "a"),
        "many": ({"type": "array", "items": local}, [1]),
        "keyed": ({"type": "map", "values": local}, {"a": 1}),
        "inner": (nested("Inner", at=local), {"at": 1}),
    }
    feed.send_ids(range(3))
    feed.send(b"\0 no Avro")
    feed.persist()
    wide = record_schema(id="long", **{name: kind for name, (kind, _) in kinds.items()})
    feed.send({"id": 3, **{name: value for name, (_, value) in kinds.items()}}, schema=wide)
    feed.persist()
    fill(project, "loaded", id=[1])
    fill(project, "loaded", id=[2], at=pa.array([moment], pa.timestamp("ns")), **{"a b,(c)": [[moment]]})
    for more in ("", ", [timestamp '2024-01-01'] as later"):
        sql = (
            f"select id, timestamp '2024-01-01' as naive, timestamp_ns '2024-01-01' as fine{more} from loaded"
        )
        job = write_job(project, f'steps: {{one: {{sql: "{sql}", into: made}}}}')
        assert not launch(project, job, progress=False).error
    write_model(
        project,
        "hubs: {thing: {key: id, from: loaded, materialize: true}}\n"
        "satellites: {seen: {of: thing, from: loaded, columns: [at], materialize: true}}",
    )
    build_vault(project)
    (project.root / "old.csv").write_text("id,naive\n9,2020-01-01 10:00:00\n")
    assert backfill_source(project, str(project.root / "old.csv"), table, {}).rows == 1
    assert rewind(project, table, "0:2", accept=True).rows
    feed.persist()
    assert any(each.files_removed for each in compact_tables(project, None, time.time()))
    assert delete_rows(project, table, "id = 0", accept=True).rows == 1
    assert purge(project, "loaded", "id = 1", accept=True).rows == 1
    sweep(project.lake.table(table), 60 * DAY, time.time())

    logs = list(project.root.glob("data/lake/**/_delta_log"))
    assert {table, f"{table}__rejects", "loaded", "made"} < {log.parent.name for log in logs}
    assert len(logs) >= 7  # with the vault's two and the job's ledger
    for log in logs:
        lines = (
            json.loads(line) for commit in log.glob("*.json") for line in commit.read_text().splitlines()
        )
        protocols = [line["protocol"] for line in lines if "protocol" in line]
        assert protocols and all(
            each == {"minReaderVersion": 1, "minWriterVersion": 2} for each in protocols
        ), log


def raise_protocol(project, **protocol):
    """As another program's commit does."""
    head = project.lake.table("t").open()
    commit = project.root / "data/lake/t/_delta_log" / f"{head.version + 1:020}.json"
    commit.write_text(
        json.dumps({"protocol": {"minReaderVersion": 1, "minWriterVersion": 7, **protocol}}) + "\n"
    )


@pytest.mark.parametrize("feature", ["rowTracking", "icebergCompatV2", "constraint"])
def test_a_table_with_duties_that_we_would_break_is_read_and_never_changed(offline_project, feature):
    project = offline_project
    fill(project, "t", id=[1])
    fill(project, "t", id=[2])
    table = project.lake.table("t")
    if feature == "constraint":
        DeltaTable(table.folder.uri).alter.add_constraint({"positive": "id > 0"})
    else:
        raise_protocol(project, writerFeatures=[feature, "domainMetadata"])
    version = table.open().version

    for change in (
        lambda: fill(project, "t", id=[-1], more=[1]),
        lambda: delete_rows(project, "t", "id = 1", accept=True),
        lambda: purge(project, "t", "id = 1", accept=True),
        lambda: sweep(table, 60 * DAY, time.time()),
        lambda: table.commit(Commit(table.open().table_id, {}, {"mark": 1})),
    ):
        with pytest.raises(ReservoirError, match="Another program turned on"):
            change()

    assert (table.open().version, ids(project)) == (version, [1, 2])


def test_a_harmless_feature_is_kept_and_one_that_hides_rows_is_refused(offline_project):
    project = offline_project
    fill(project, "t", id=[1])
    DeltaTable(uri := project.lake.table("t").folder.uri).alter.set_table_properties(
        {"delta.enableChangeDataFeed": "true"}
    )
    theirs = tuple(DeltaTable(uri).protocol())

    fill(project, "t", id=[2], more=[1])

    assert (tuple(DeltaTable(uri).protocol()), len(rows(project, "t"))) == (theirs, 2)
    raise_protocol(
        project, minReaderVersion=3, readerFeatures=["timestampNtz"], writerFeatures=["timestampNtz"]
    )
    fill(project, "t", id=[3], further=[1])
    assert (DeltaTable(uri).protocol().reader_features, ids(project)) == (["timestampNtz"], [1, 2, 3])
    for feature in ("deletionVectors", "unheardOf"):
        raise_protocol(project, minReaderVersion=3, readerFeatures=[feature], writerFeatures=[feature])
        with pytest.raises(ReservoirError, match=feature):
            rows(project, "t")
        max((project.root / "data/lake/t/_delta_log").glob("*.json")).unlink()
