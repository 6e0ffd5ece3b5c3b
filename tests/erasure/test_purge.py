"""`table delete --purge`."""

import json
import time
from pathlib import Path

import pyarrow as pa
import pytest
from deltalake import DeltaTable

from flow_support import write_flow
from jobs_support import fill, rows, staged, succeed, write_job
from remote_lakes import RemoteLake
from reservoir import lineage
from reservoir.access.audit import read_audit, record
from reservoir.access.grants import grant, list_grants
from reservoir.access.principal import OWNER
from reservoir.access.terms import Terms
from reservoir.access.users import add_user
from reservoir.erasure import purging
from reservoir.erasure.live_rows import store_tail
from reservoir.erasure.purging import purge
from reservoir.errors import ReservoirError
from reservoir.jobs.launch import launch
from reservoir.lake.files import stage
from reservoir.lake.table import Commit, Superseded
from reservoir.lineage import Node
from reservoir.upkeep.compaction import compact
from reservoir.upkeep.deleting import delete_rows
from reservoir.upkeep.rejects import replay
from reservoir.upkeep.verify import verify
from reservoir_imp.catalogue.profiles import profile_table
from reservoir_imp.catalogue.refresh import refresh_catalogue
from reservoir_imp.search.indexing import update_index
from residue import files_with
from streams import Stream
from support import run_cli
from topics import make_feed, record_schema
from vaults import actions, day, load_rows, values, write_model

ADA, BOB, CY = "ada@example.org", "bob@example.org", "kanada@example.org"
ADAS_ID = 987654321
pytestmark = pytest.mark.filterwarnings("ignore:Table log may be out of date")
PERSON = record_schema(id="long", email="string")


def people(project):
    fill(project, "t", id=[1, ADAS_ID], email=[BOB, ADA], city=["Cork", "Ghent"])
    fill(project, "t", id=[ADAS_ID], email=[ADA], city=["Lyon"])
    fill(project, "t", id=[1, 2], email=[BOB, "cy@example.org"], city=["Oslo", "Cork"])


def erase(project, where=f"email = '{ADA}'", table="t"):
    return purge(project, table, where, accept=True)


def history(project, table="t"):
    """Each version's rows, from the first that has any."""
    versions = range(project.lake.existing(table).version + 1)
    return [
        rows(project, f"FROM (SELECT id, email FROM {table} AT (VERSION => {number}))") for number in versions
    ]


def test_no_trace_stays_and_every_version_keeps_the_other_rows(offline_project):
    project = offline_project
    people(project)
    project.lake.existing("t").handle.create_checkpoint()
    compact(project.lake.table("t"), time.time(), thorough=True)
    profile_table(project, OWNER, "t")
    before = history(project)

    done = erase(project)

    assert (done.rows, done.in_old_versions) == (2, 0)
    assert files_with(project, ADA) == files_with(project, ADAS_ID) == files_with(project, "Ghent") == []
    assert history(project)[: len(before)] == [[row for row in each if row[1] != ADA] for each in before]
    assert verify(project, "t").ok
    old = DeltaTable(project.lake.table("t").folder.uri, version=len(before) - 2)
    assert sorted(old.to_pyarrow_table(engine="datafusion")["id"].to_pylist()) == [1, 1, 2]


@pytest.mark.parametrize("store", ["hdfs", "s3"])
def test_a_remote_lake_and_its_cache_are_purged(store, request, tmp_path):
    project = RemoteLake.on(request.getfixturevalue(store)).project(tmp_path)
    people(project)
    project.lake.existing("t").handle.create_checkpoint()
    version = project.lake.existing("t").version
    assert len(rows(project, "t")) == 5

    erase(project)

    assert files_with(project, ADA) == files_with(project, ADAS_ID) == []
    assert values(project, f"SELECT id FROM t AT (VERSION => {version}) ORDER BY id") == [(1,), (1,), (2,)]


def test_the_command_previews_and_reaches_rows_that_were_deleted_earlier(offline_project):
    project = offline_project
    people(project)
    delete_rows(project, "t", "city = 'Lyon'", accept=True)
    command, held = (
        ["table", "delete", "t", "--where", f"id = {ADAS_ID}", "--purge"],
        files_with(project, ADA),
    )

    assert "2 row(s), 1 of them deleted earlier" in run_cli(project.root, *command).stdout
    assert files_with(project, ADA) == held
    done = json.loads(run_cli(project.root, *command, "--yes", "--json").stdout)

    assert files_with(project, ADA) == []
    assert any("source file" in line for line in done["not_reached"])


def test_the_tail_tombstones_and_rejects_go_and_the_topic_is_named(make_project):
    feed = make_feed(make_project)
    feed.send({"id": 1, "email": ADA}, b"broken", schema=PERSON, key=ADA)
    feed.send({"id": 2, "email": BOB}, b"also broken", schema=PERSON, key=BOB)
    feed.persist()
    feed.send({"id": 1, "email": ADA}, None, schema=PERSON, key=ADA)
    feed.send(feed.encode({"id": 1, "email": ADA}, PERSON) + b"junk", f"{{{CY}".encode())

    done = erase(feed.project, "id = 1", feed.table)

    assert (done.rows, done.rejects) == (2, 2)
    assert feed.values("select email from {t}") == [(BOB,)]
    assert feed.values("select value from {t}__rejects order by _offset") == [
        (b"also broken",),
        (b"{" + CY.encode(),),
    ]
    assert files_with(feed.project, ADA) == files_with(feed.project, CY)
    assert replay(feed.project, feed.table).stored == 0
    assert verify(feed.project, feed.table).ok
    assert f"Kafka topic {feed.topic} keeps its records" in done.not_reached[0]


def test_sinks_and_sandboxes_are_named(make_project):
    feed = make_feed(make_project, 'exclude = ["ssn?"]')
    feed.send({"id": 1, "email": ADA}, b"broken", schema=PERSON, key=b"1")
    for sink, topic in [("archive", feed.topic), ("unrelated", "other")]:
        lineage.record(feed.project, Node("topic", topic), Node("connector", sink))
    feed.project.state.folder("sandboxes", "churn")

    done = erase(feed.project, "id = 1", feed.table)

    told = "\n".join(done.not_reached)
    assert "Sink archive" in told and "sandbox churn" in told and "unrelated" not in told
    assert (done.rejects, feed.rows("from {t}__rejects")) == (1, [])  # it has only the key's digest


def test_a_streaming_jobs_tables_and_rejects_lose_the_rows_and_it_goes_on(make_project):
    stream = Stream(make_project).write(
        "  loud: {sql: 'select id, upper(who) as name from SOURCE', into: loud}\n"
        "  sent: {sql: 'select id, who from SOURCE', into: {topic: SINK}}"
    )
    stream.send((1, ADA, 0), (2, BOB, 0))
    stream.feed.send(b"broken", key=ADA)
    run_cli(stream.project.root, "job", "run", "job", "--until-caught-up")
    store_tail(stream.project, stream.sink)

    done = erase(stream.project, f"who = '{ADA}'", stream.feed.table)
    stream.send((3, BOB, 0))
    stream.run()

    assert files_with(stream.project, ADA) == files_with(stream.project, ADA.upper()) == []
    assert (
        stream.column("select id from loud order by id")
        == stream.column("select id from SINK order by id")
        == [2, 3]
    )
    for copy in (f"Kafka topic {stream.sink}", "Streaming job job"):
        assert any(line.startswith(copy) for line in done.not_reached)


def test_the_vault_and_jobs_lose_one_person_and_keep_the_others(offline_project):
    project = offline_project
    changes = [(1, BOB, "Cork"), (ADAS_ID, ADA, "Ghent"), (1, BOB, "Oslo")]
    records = [
        {"id": id, "email": mail, "city": city, "at": day(at)} for at, (id, mail, city) in enumerate(changes)
    ]
    load_rows(project, "t", records, event_time="at")
    write_model(
        project,
        "hubs:\n  person: {from: t, key: id, materialize: true}\n"
        "satellites:\n  person: {of: person, from: t, columns: [email, city], materialize: true}\n",
    )
    actions(project)
    loud = write_job(project, "steps:\n  s: {sql: 'SELECT reverse(email) AS e FROM t', into: loud}", name="a")
    log = write_job(
        project, "steps:\n  s: {sql: 'SELECT email AS who FROM t', into: log, mode: append}", name="b"
    )
    assert [launch(project, job).state for job in (loud, log, log)] == ["succeeded"] * 3
    first = {table: project.lake.existing(table).version for table in ("loud", "log")}
    for table in ("t", "sat_person", "loud", "log"):
        profile_table(project, OWNER, table)
    refresh_catalogue(project)
    update_index(project)

    done = erase(project)

    assert {each.table: each.how for each in done.derived} == {
        **dict.fromkeys(["hub_person", "sat_person", "loud"], "recomputed"),
        "log": "by key",
    }
    assert files_with(project, ADA) == files_with(project, ADA[::-1]) == files_with(project, ADAS_ID) == []
    assert rows(project, "SELECT city FROM sat_person WHERE city NOT NULL") == [("Cork",), ("Oslo",)]
    assert rows(project, "log") == values(project, f"FROM log AT (VERSION => {first['log']})") == [(BOB,)] * 4
    with pytest.raises(ReservoirError, match="A purge has erased the versions"):
        project.sql(f"FROM loud AT (VERSION => {first['loud']})")


def test_a_flow_forgets_one_member_and_keeps_the_others_history_and_keys(offline_project):
    project = offline_project
    fill(
        project,
        "t",
        id=[1, ADAS_ID, 1],
        email=[BOB, ADA, BOB],
        city=["Cork", "Ghent", "Oslo"],
        at=[*map(day, range(3))],
    )
    fill(project, "shops", id=[ADAS_ID], city=["Ghent"])
    flow = write_flow(
        project,
        """
        extract:
          members: {dimensions: member, changes: at, attributes: [mail, city]}
          shops: {dimensions: id, attributes: [city]}
        load:
          dim_member: {dimension: members, history: type 2}
          latest: {dimension: members, history: type 1}
          dim_shop: {dimension: shops}
        mappings:
          extract:
            members: {table: t, columns: {member: id, mail: email}}
        """,
    )
    flow.run()
    bobs = rows(project, "FROM dim_member WHERE member = 1")

    done = erase(project, f"id = {ADAS_ID}")
    flow.run()

    assert files_with(project, ADA) == []
    assert rows(project, "dim_member") == bobs
    assert rows(project, "SELECT DISTINCT member FROM dim_member_version_keys") == [(1,)]
    assert any(line.startswith("Table dim_shop") for line in done.not_reached)
    assert rows(project, "SELECT id, city FROM dim_shop") == [(ADAS_ID, "Ghent")]
    fill(project, "t", id=[2], email=[CY], city=["Bern"], at=[day(4)])
    flow.run()
    assert rows(project, "SELECT member, latest_key FROM latest") == [(1, 1), (2, 3)]
    assert rows(project, "SELECT dim_member_key FROM dim_member WHERE member = 2") == [(4,)]


def test_failed_runs_logs_the_audit_and_grants_forget_the_value(offline_project):
    project = offline_project
    people(project)
    steps = "steps:\n  a: {sql: 'SELECT email FROM t', into: copy}\n"
    job = write_job(
        project, steps + "  b: {sql: 'SELECT email::INT AS n FROM a WHERE email < ''b''', into: other}"
    )
    assert ADA in launch(project, job).error
    assert staged(project)
    add_user(project, OWNER, "ann")
    grant(project, OWNER, "ann", "t", Terms(where=f"email <> '{ADA}'"))
    record(project, OWNER, "read", "t", f"FROM t WHERE\nemail IN ('{ADA}', '{BOB}')")
    (project.state.folder("logs") / "jobs.log").write_text(f"bad {ADA.upper()}, good {BOB}\n")
    (project.state.folder("spill", "killed") / "rows").write_text(ADA)

    done = erase(project)

    assert files_with(project, ADA) == []
    assert (project.state.folder("logs") / "jobs.log").read_text() == f"bad {'*' * len(ADA)}, good {BOB}\n"
    assert BOB in read_audit(project, OWNER, action="read")[0].detail
    assert [each.terms.where for each in list_grants(project, OWNER)] == ["false"]
    assert "gives no rows" in done.grants[0]


@pytest.mark.parametrize("step", ["remove_rejects", "cut_from_history", "erase_from_state"])
def test_a_purge_that_is_killed_is_finished_by_the_next(offline_project, monkeypatch, step):
    project = offline_project
    people(project)
    record(project, OWNER, "read", "t", ADA)
    where = "id IN (SELECT id FROM t WHERE city = 'Lyon')"  # it finds nothing once the rows are gone

    def kill(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(purging, step, kill)
        erase(project, where)

    assert erase(project, where).resumed
    assert files_with(project, ADA) == files_with(project, ADAS_ID) == []


def test_a_stalled_writer_cannot_commit_a_file_that_a_purge_has_deleted(offline_project):
    project = offline_project
    people(project)
    head = project.lake.existing("t")
    copy = [
        batch
        for file in head.files.to_pylist()
        for part in head.row_groups(file["path"], file["num_records"])
        for batch in part.to_batches()
    ]
    files = stage(head.folder, head.facts, copy)
    Path(head.folder.uri, files[0].path).with_name("stump.parquet").write_text(ADA)

    erase(project)

    assert files_with(project, ADA) == []
    with pytest.raises(Superseded, match="a purge has deleted"):
        project.lake.table("t").commit(Commit(head.table_id, {}, {}, files))


def test_a_purge_that_finds_nothing_costs_no_history(offline_project):
    project = offline_project
    people(project)
    job = write_job(project, "steps:\n  s: {sql: 'SELECT email FROM t', into: copy}")
    launch(project, job)
    version = project.lake.existing("copy").version
    succeed(project, job)

    erase(project, "email = 'nobody@example.org'")

    assert len(values(project, f"FROM copy AT (VERSION => {version})")) == 5


def test_a_value_that_others_hold_too_is_told_and_their_rows_stay(offline_project):
    project = offline_project
    load_rows(project, "t", pa.table({"email": [ADA, BOB], "friends": [[], [ADA]]}))
    launch(
        project,
        write_job(project, "steps:\n  s: {sql: 'SELECT email, friends FROM t', into: log, mode: append}"),
    )

    done = erase(project)

    assert rows(project, "log") == [(BOB, [ADA])]
    assert "Other rows of t hold a value" in done.not_reached[0]


def test_a_date_in_the_condition_identifies_nobody(offline_project):
    project = offline_project
    fill(project, "t", born=[day(0).date(), day(1).date()], who=["Zoë O'Hara", "Bob"])
    (log := project.state.folder("logs") / "jobs.log").write_text("2024-01-01 name = 'Zoë O''Hara'")

    erase(project, "born = '2024-01-01'")

    assert log.read_text() == f"2024-01-01 name = '{'*' * 12}'"


def test_a_jobs_own_table_is_purged_in_versions_of_other_columns(offline_project):
    project = offline_project
    people(project)
    versions = []
    for columns in ("email, id, city", "id::VARCHAR AS id, email"):
        succeed(project, write_job(project, f"steps:\n  s: {{sql: 'SELECT {columns} FROM t', into: copy}}"))
        versions.append(project.lake.existing("copy").version)

    done = erase(project, table="copy")

    assert (done.rows, done.in_old_versions) == (2, 2)
    assert [path for path in files_with(project, ADA) if not path.startswith("lake/t/")] == []
    assert [len(values(project, f"FROM copy AT (VERSION => {each})")) for each in versions] == [3, 3]
