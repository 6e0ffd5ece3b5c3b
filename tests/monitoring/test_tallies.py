"""Following a table's log gives what Delta itself says."""

import random
import shutil

import pytest

from monitoring_support import DAY, HOUR, Scrape
from remote_lakes import RemoteLake
from reservoir.lake.table import Commit
from reservoir.project import open_project
from reservoir.upkeep.compaction import compact
from reservoir.upkeep.reports import list_tables
from reservoir_deploy.monitoring import metrics as m
from reservoir_deploy.monitoring.tallies import Log
from support import free_port
from upkeep_support import append

MARK = "reservoir/position/topic/0"


def change(project, chance):
    table = project.lake.table("t")
    head = table.open()
    match chance.choice(["add"] * 8 + ["mark"] * 8 + ["remove", "merge"]) if head else "add":
        case "add":
            append(project, {"numRecords": list(range(chance.randint(1, 5)))})
        case "mark":
            table.commit(Commit(head.table_id, {}, {MARK: chance.randrange(3)}))
        case "remove" if len(head.files):
            table.commit(Commit(head.table_id, {}, {}, remove=head.paths[:1]))
        case "merge":
            compact(table, 4e9)


def test_a_tally_agrees_with_delta_after_any_history(offline_project):
    project, chance, known = offline_project, random.Random(15), None
    for commits in [1, 1, 3, 1, 8, 2, 1, 1, 5, 45, 1, None, 2]:
        if commits is None:
            shutil.rmtree(project.lake.table("t").folder.uri)
            continue
        for _ in range(commits):
            change(project, chance)
        head, [listed] = project.lake.existing("t"), list_tables(project).tables
        log = Log(project.lake.folder, "t")

        for tally in (known := log.tally(known), log.tally(None)):
            mark = tally.marks.get(MARK, [None])[0]
            assert (tally.version, tally.rows, mark) == (head.version, listed.rows, head.mark(MARK))


def test_freshness_goes_by_rows_and_not_by_commits(offline_project):
    with (offline_project.root / "reservoir.toml").open("a") as settings:
        settings.write('[tables.t]\nfreshness = "2h"\n')
    project = open_project(offline_project.root)
    table = append(project, {"id": [1]})
    append(project, {"id": [1]}, "other")
    written = Scrape(offline_project, "tables")[m.LAST_COMMIT, "t"]
    for number in range(21):  # past a checkpoint
        table.commit(Commit(table.open().table_id, {}, {"idle": number}))
    shutil.rmtree(project.state.folder("run"))

    assert Scrape(project, "tables", later=HOUR).alerts == {}
    assert list(Scrape(project, "tables", later=DAY).alerts) == [("IdleTable", "t")]
    log = Log(project.lake.folder, "t")
    assert log.last_change(log.tally(None)) == written


@pytest.mark.parametrize("damage", ["{", '{"metaData": {"configuration": {}}}'])
def test_a_broken_table_is_named_and_hides_no_other(offline_project, damage):
    for name in ("broken", "sound"):
        append(offline_project, {"id": [1, 2]}, name)
    log = offline_project.root / "data" / "lake" / "broken" / "_delta_log"
    max(log.glob("*.json")).write_text(damage)

    scrape = Scrape(offline_project, "tables")

    assert (scrape[m.ROWS, "sound"], scrape[m.ROWS, "broken"]) == (2, None)
    assert "broken" in scrape.alerts["NotMeasured", "tables"]


def test_a_lake_on_hdfs_is_measured(hdfs, tmp_path):
    project = RemoteLake.on(hdfs).project(tmp_path)
    assert Scrape(project, "tables")[m.MEASURED, "tables"] == 1
    append(project, {"id": [1, 2]}).open().handle.create_checkpoint()

    assert [Scrape(project, "tables")[m.ROWS, "t"] for _ in ("first", "again")] == [2, 2]


def test_a_lake_that_is_away_costs_only_its_own_part(tmp_path):
    scrape = Scrape(RemoteLake(f"hdfs://127.0.0.1:{free_port()}/lake").project(tmp_path))

    assert list(scrape.alerts) == [("NotMeasured", "tables")]
    assert "Check that HDFS is up" in scrape.alerts["NotMeasured", "tables"]
    assert scrape[m.WORKERS_WANTED, "persister"] == 1
