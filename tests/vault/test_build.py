import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pyarrow.parquet as pq
import pytest

import reservoir
from remote_lakes import RemoteLake
from reservoir.errors import ReservoirError
from reservoir.lake.columns import merge
from reservoir.lake.table import Table
from reservoir.lineage import Edge, Node, upstream
from reservoir.roles import Duty
from reservoir.upkeep.compaction import compact_tables
from reservoir.upkeep.verify import verify
from reservoir_datavault import writing
from reservoir_datavault.build import build
from reservoir_datavault.hashes import hash_key, hashdiff
from reservoir_datavault.keeping import Keeper
from reservoir_deploy.stack import running
from support import run_cli, wait_until
from topics import make_feed
from vaults import actions, assert_served_by_its_table, day, load_rows, values, write_model

MODEL = """
hubs:
  thing: {key: id, from: things, materialize: true}
satellites:
  state: {of: thing, from: things, columns: [value], effective: at, materialize: true}
"""
KILLED = """
import os, sys
import reservoir
from reservoir.lake.table import Table
from reservoir_datavault.build import build

commit = Table.commit
Table.commit = lambda *arguments: (sys.argv[2] == "after" and commit(*arguments), os.kill(os.getpid(), 9))
list(build(reservoir.open(sys.argv[1]), ["sat_state"]))
"""


def things(ids, value="A", time=5):
    return [{"id": id, "value": value, "other": "x", "at": day(time)} for id in ids]


@pytest.fixture
def project(offline_project):
    write_model(offline_project, MODEL)
    load_rows(offline_project, "things", things(range(100)), "first")
    assert set(actions(offline_project).values()) == {"built"}
    return offline_project


def stored_rows(project, table="sat_state"):
    return sum(project.lake.existing(table).files["num_records"].to_pylist())


def test_a_full_build_stores_hashes_as_text_and_a_look_up_can_skip_row_groups(offline_project):
    write_model(offline_project, MODEL)
    load_rows(offline_project, "things", things(range(70_000)))
    actions(offline_project)

    head = offline_project.lake.existing("sat_state")
    file = pq.ParquetFile(f"{head.folder.uri}/{head.paths[0]}")
    rows = file.read(["thing_hk", "hashdiff"]).to_pydict()
    assert set(rows["thing_hk"]) == {hash_key([id]) for id in range(70_000)}
    assert set(rows["hashdiff"]) == {hashdiff({"value": "A"})}
    ranges = [file.metadata.row_group(number).column(0).statistics for number in range(3)]
    ends = [end[:4] for each in ranges for end in (each.min, each.max)]
    assert ends == sorted(ends)


def test_an_increment_appends_only_a_touched_keys_version_and_retraction(project):
    files = project.lake.existing("sat_state").paths
    load_rows(project, "things", things([7], time=1))

    assert [(one.action, one.source_rows, one.rows_written) for one in build(project)] == [
        ("updated", 1, 0),
        ("updated", 1, 2),
    ]
    assert set(files) < set(project.lake.existing("sat_state").paths)
    assert_served_by_its_table(project, "sat_state")
    version = project.lake.existing("sat_state").version
    assert set(actions(project).values()) == {"unchanged"}
    assert project.lake.existing("sat_state").version == version


def test_a_query_reads_the_table_and_not_the_rows_that_it_was_built_from(project):
    source = project.lake.existing("things")
    load_rows(project, "things", things([100]))
    for path in source.paths:
        (project.root / source.folder.uri / path).unlink()

    assert values(project, "SELECT count(*) FROM sat_state_current JOIN hub_thing USING (thing_hk)") == [
        (101,)
    ]


@pytest.mark.parametrize("ids", [range(50, 150), range(0)])
def test_rows_that_a_load_replaced_are_gone_at_once_and_the_next_build_agrees(project, ids):
    schema = project.sql("SELECT id, value, other, things.at FROM things", committed=True).schema
    load_rows(project, "things", things(ids, "B"), "first", schema, on_change="replace")
    wanted = [(id, "B") for id in ids]

    assert values(project, "SELECT id, value FROM dim_thing ORDER BY id") == wanted
    assert set(actions(project).values()) == {"rebuilt"}
    assert values(project, "SELECT id, value FROM dim_thing ORDER BY id") == wanted
    assert_served_by_its_table(project, "sat_state")


def test_a_source_that_was_deleted_and_filled_again_is_read_again(project):
    shutil.rmtree(project.lake.existing("things").folder.uri)
    load_rows(project, "things", things(range(100), "B"))

    assert values(project, "SELECT DISTINCT value FROM sat_state_current") == [("B",)]
    assert set(actions(project).values()) == {"rebuilt"}


def test_a_replayed_reject_reaches_the_vault_though_its_offset_is_old(make_project):
    feed = make_feed(make_project, 'columns = {value = "long"}')
    write_model(feed.project, MODEL.replace("things", feed.table).replace(", effective: at", ""))
    feed.send(b'{"id": 1, "value": 1.5}', b'{"id": 2, "value": 2}')
    feed.persist()
    actions(feed.project)
    settings = feed.project.root / "reservoir.toml"
    settings.write_text(settings.read_text().replace('"long"', '"double"'))

    run_cli(feed.project.root, "table", "rejects", feed.table, "--replay")

    assert feed.values("SELECT id FROM hub_thing WHERE id > 0 ORDER BY id") == [(1,), (2,)]
    assert actions(feed.project)["hub_thing"] == "rebuilt"


def test_compaction_of_sources_and_entities_changes_nothing_and_keeps_files_in_key_order(project):
    for time in (1, 9):
        load_rows(project, "things", things(range(0, 120, 2), "B", time))
        actions(project)
    load_rows(project, "things", things([3], "C"))

    assert all(
        done.files_added == 1 for done in compact_tables(project, None, 0) if done.table != "hub_thing"
    )

    assert_served_by_its_table(project, "sat_state")
    head = project.lake.existing("sat_state")
    keys = values(project, f"SELECT thing_hk FROM '{head.folder.uri}/{head.paths[0]}'")
    assert keys == sorted(keys)
    assert [one.source_rows for one in build(project)] == [1, 1]
    assert all(verify(project, table).ok for table in ("hub_thing", "sat_state"))
    assert upstream(project, hub := Node("table", "hub_thing")).count(Edge(Node("table", "things"), hub)) == 1


@pytest.mark.parametrize("moment", ["before", "after"])
def test_a_build_that_is_killed_at_its_commit_neither_loses_nor_repeats_rows(project, moment):
    load_rows(project, "things", things(range(10), "B", 6))

    assert subprocess.run([sys.executable, "-c", KILLED, project.root, moment], check=False).returncode == -9

    assert_served_by_its_table(project, "sat_state")
    assert actions(project)["sat_state"] == {"before": "updated", "after": "unchanged"}[moment]
    assert stored_rows(project) == 110


@pytest.mark.parametrize("rival_rebuilds", [False, True])
def test_a_build_that_a_rival_overtakes_stores_nothing_twice(project, monkeypatch, rival_rebuilds):
    load_rows(project, "things", things(range(10), "B", 6))
    commit = Table.commit

    def overtaken(*arguments):
        monkeypatch.undo()
        load_rows(project, "things", things([200]))
        actions(project, "sat_state", rebuild=rival_rebuilds)
        commit(*arguments)

    monkeypatch.setattr(Table, "commit", overtaken)

    assert actions(project, "sat_state") == {"sat_state": "unchanged"}
    assert stored_rows(project) == 111
    assert_served_by_its_table(project, "sat_state")


def test_first_builds_at_once_make_one_table(offline_project):
    write_model(offline_project, MODEL)
    load_rows(offline_project, "things", things(range(100)))
    with ThreadPoolExecutor(3) as threads:
        done = list(threads.map(lambda _: actions(reservoir.open(offline_project.root)), range(3)))

    assert sorted(each["sat_state"] for each in done) == ["built", "unchanged", "unchanged"]
    assert stored_rows(offline_project) == 100


def test_a_model_change_that_alters_history_is_shown_and_needs_rebuild(project):
    write_model(project, MODEL.replace("[value]", "[{value: other}]"))
    version = project.lake.existing("sat_state").version

    refused = run_cli(project.root, "vault", "build", check=False)

    assert refused.returncode == 1
    assert "columns: [value] -> [value: other]" in refused.stdout
    assert "100 of 100 stored rows would go, and 100 would come" in refused.stdout
    assert "--rebuild" in refused.stderr
    assert project.lake.existing("sat_state").version == version
    assert values(project, "SELECT DISTINCT value FROM sat_state_current") == [("x",)]

    done = json.loads(run_cli(project.root, "vault", "build", "--rebuild", "--json").stdout)
    assert [one["action"] for one in done] == ["unchanged", "rebuilt"]
    assert_served_by_its_table(project, "sat_state")


@pytest.mark.parametrize(
    ("old", "new", "effect"),
    [
        ("[value]", "[value, other]", "every stored row would gain other"),
        ("[value]", "[{value: at}]", "100 of 100 stored rows would go"),
        ("hubs:", "profile: automatedv\nupper_case: false\nhubs:", "profile: reservoir-1 -> automatedv"),
        ("columns: [value]", "multi_active: other", "every stored row would lose value and gain other"),
    ],
)
def test_a_rebuild_may_change_columns_types_and_kind_and_change_them_back(project, old, new, effect):
    load_rows(project, "things", things([1], "b ", 6))
    actions(project)
    for model in (MODEL.replace(old, new), MODEL):
        write_model(project, model)
        [held] = build(project, ["sat_state"])
        assert held.action == "needs --rebuild"
        assert model == MODEL or effect.replace("100", "101") in " ".join(held.why)

        assert actions(project, rebuild=True)["sat_state"] == "rebuilt"
        assert_served_by_its_table(project, "sat_state")


def test_a_model_change_that_only_adds_rows_needs_no_rebuild_flag(project):
    load_rows(project, "later", things([1, 500]))
    write_model(project, MODEL.replace("id, from: things", "id, from: [things, later]"))

    assert actions(project) == {"hub_thing": "rebuilt", "sat_state": "unchanged"}
    assert stored_rows(project, "hub_thing") == 101


def test_a_vault_is_built_and_read_in_a_remote_lake(hdfs, tmp_path):
    project = RemoteLake.on(hdfs).project(tmp_path)
    write_model(project, MODEL)
    for time, action in [(5, "built"), (1, "updated")]:
        load_rows(project, "things", things([1, 2], time=time))
        assert actions(project, "sat_state") == {"sat_state": action}

    assert_served_by_its_table(project, "sat_state")


def test_no_other_writer_shares_a_table_with_the_vault(project):
    with pytest.raises(ReservoirError, match="written by view sat_state"):
        load_rows(project, "sat_state", things([1]))
    load_rows(project, "hub_other", things([1]))
    write_model(project, "hubs: {other: {key: id, from: things, materialize: true}}")

    with pytest.raises(ReservoirError, match=r"written by load.*Rename `other` at vault/model.yml:1"):
        actions(project)
    with pytest.raises(ReservoirError, match=r"sat_state.*no longer"):
        values(project, "FROM sat_state")


def test_the_role_reports_what_it_cannot_build_and_builds_the_rest(project):
    problems = {}
    keeper = Keeper(project, Duty(report=problems.__setitem__))
    write_model(project, MODEL.replace("[value]", "[other]"))
    load_rows(project, "things", things([100]))

    keeper.round(0)
    assert (list(problems), stored_rows(project, "hub_thing"), stored_rows(project)) == (
        ["sat_state"],
        101,
        100,
    )
    assert "--rebuild" in problems["sat_state"]
    write_model(project, "hubs: [")
    keeper.round(1)
    assert "vault/model.yml:1" in problems["model"]

    write_model(project, MODEL)
    keeper.round(100)
    assert (set(problems.values()), stored_rows(project)) == ({None}, 101)


def test_the_role_builds_a_model_that_is_written_after_it_started(offline_project):
    with running(offline_project, only=["vault"]):
        write_model(offline_project, MODEL)
        load_rows(offline_project, "things", things(range(3)))
        table = offline_project.lake.table("sat_state")
        wait_until(lambda: (head := table.snapshot()) and len(head.files))

    assert stored_rows(offline_project) == 3


def test_the_columns_of_a_wide_satellite_are_not_merged_again_for_each_other(offline_project, monkeypatch):
    names = [f"c{number}" for number in range(40)]
    write_model(offline_project, MODEL.replace("[value]", json.dumps(names)))
    load_rows(offline_project, "things", [things([1])[0] | dict.fromkeys(names, 7)])
    passed = []
    monkeypatch.setattr(writing, "merge", lambda known, new: passed.extend(known) or merge(known, new))

    actions(offline_project)

    assert values(offline_project, "select c39 from sat_state where c0 = 7") == [(7,)]
    assert len(passed) < 10 * len(names)
