"""What becomes of runs that are killed, fail or freeze."""

import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from jobs_support import Heard, fail, fill, rows, staged, succeed, with_settings, write_job
from remote_lakes import RemoteLake
from reservoir.access.principal import OWNER
from reservoir.errors import ReservoirError
from reservoir.jobs.runner import run_job
from reservoir.jobs.runs import Occasion
from reservoir.lake.table import Table
from reservoir.project import open_project
from reservoir.query.engine import connect
from reservoir.query.relations import Relations
from reservoir.upkeep.compaction import compact
from reservoir.upkeep.sweeping import DAY, sweep
from reservoir.upkeep.verify import verify
from reservoir_deploy.scaffold import init_project
from topics import make_feed, record_schema

TWO_TABLES = """
steps:
  one: {sql: select max(n) as n from t, into: one}
  two: {sql: from one, into: two, mode: append}
"""
BOTH = "select (select max(n) from one), (select list(n order by n) from two)"
FLAKY = """
    from pathlib import Path
    here = Path(__file__).parent
    def f(batch):
        with (here / "calls").open("a") as calls:
            print(batch["n"][0], file=calls)
        if batch["n"][0].as_py() == 2 and (here / "broken").exists():
            raise OSError("broken")
        return batch
    """


class Killed(BaseException):
    """Ends a run as a kill does: nothing records it."""


@pytest.fixture
def project(offline_project):
    fill(offline_project, "t", n=[1, 2, 3])
    return with_settings(offline_project, batch_rows=1, attempts=1)


@pytest.fixture
def kill_at_commit(monkeypatch):
    """Runs a job until it is about to commit to a table."""

    def run(project, job, table, occasion=None):
        def commit(self, change):
            if self.name == table:
                raise Killed
            real(self, change)

        real = Table.commit
        with monkeypatch.context() as patch, pytest.raises(Killed):
            patch.setattr(Table, "commit", commit)
            run_job(project, job, occasion or Occasion())

    return run


def kill_at_failure(project, job, occasion=None):
    """Runs a job until a step has failed, and forgets that it has."""

    def kill(*_):
        raise Killed

    with pytest.MonkeyPatch.context() as patch, pytest.raises(Killed):
        patch.setattr("reservoir.jobs.runner._StepFailed.__init__", kill)
        run_job(project, job, occasion or Occasion())


def flaky_job(project, source="t"):
    text = f"""
        steps:
          f: {{python: code.py:f, input: {source}, into: out, mode: append}}
          count: {{sql: "select (select count(*) from f), (select count(*) from {source})", into: counts}}
        """
    job = write_job(project, text, FLAKY)
    (project.root / "jobs/broken").touch()
    return job


def mended(project):
    (project.root / "jobs/broken").unlink()
    (calls := project.root / "jobs/calls").unlink()
    return lambda: list(map(int, calls.read_text().split()))


def test_readers_see_both_tables_old_until_the_next_run_has_finished_the_publishing(project, kill_at_commit):
    job = write_job(project, TWO_TABLES)
    kill_at_commit(project, job, "two")
    with pytest.raises(ReservoirError, match="no table or view named one"):
        rows(project, "one")
    assert succeed(project, job).number == 1
    fill(project, "t", n=[4])

    kill_at_commit(project, job, "two")
    for table in map(project.lake.table, ["one", "two"]):
        compact(table, time.time(), thorough=True)
        sweep(table, 0, time.time() + 3 * DAY)
    assert rows(project, BOTH) == [(3, [3])]

    run = succeed(project, job)
    assert (run.number, run.resumed, rows(project, BOTH), staged(project)) == (2, True, [(4, [3, 4])], [])


def test_a_query_that_has_read_one_table_gets_the_other_from_the_same_run(project):
    succeed(project, job := write_job(project, TWO_TABLES))
    with connect(project, OWNER) as database:
        relations = Relations(project, database, committed=True, prune=False)
        relations.define("one")
        for value in (4, 5):
            fill(project, "t", n=[value])
            succeed(project, job)
        relations.define("two")

        assert database.sql(BOTH).fetchall() == [(3, [3])]


def test_a_decided_run_is_published_before_a_changed_job_runs(project, kill_at_commit):
    kill_at_commit(project, write_job(project, TWO_TABLES), "two", Occasion(key="monday"))
    job = write_job(project, TWO_TABLES.replace("max", "min"))

    succeed(project, job, watcher=(heard := Heard()))

    assert [(run.number, run.state) for run in heard.ended] == [(1, "succeeded"), (2, "succeeded")]
    assert rows(project, BOTH) == [(1, [1, 3])]
    assert run_job(project, job, Occasion(key="monday")).state == "skipped"


def test_a_failed_run_is_resumed_at_its_batch(project):
    fail(project, job := flaky_job(project))
    calls = mended(project)

    run = succeed(project, job)

    assert (run.number, run.resumed, calls(), rows(project, "out")) == (1, True, [2, 3], [(1,), (2,), (3,)])


@pytest.mark.parametrize("change", ["input", "code", "job", "view", "staged file"])
def test_work_that_is_out_of_date_is_not_mixed_into_the_next_run(project, change):
    (view := project.root / "views/v.sql").write_text("select n from t order by n")
    fail(project, job := flaky_job(project, "v"))
    calls = mended(project)
    if change == "input":
        fill(project, "t", n=[4])
    elif change == "view":
        view.write_text("select n from t order by 1")
    elif change == "staged file":
        shutil.rmtree(project.root / "data/lake/.jobs/job/run-1/_period=all")
    else:
        job = write_job(
            project, job.path.read_text() + "#" * (change == "job"), FLAKY + "#" * (change == "code")
        )

    succeed(project, job)

    assert calls() == [n for (n,) in rows(project, "out")] == [n for (n,) in rows(project, "v")]
    assert staged(project) == []


@pytest.mark.parametrize(("within", "count"), [("1h", 3), ("0s", 4)])
def test_a_killed_run_keeps_its_inputs_only_while_it_is_recent(project, within, count):
    kill_at_failure(project, job := flaky_job(project))
    mended(project)
    fill(project, "t", n=[4])
    compact(project.lake.table("t"), time.time(), thorough=True)

    succeed(with_settings(project, batch_rows=2, resume_within=within), job)

    assert rows(project, "counts") == [(count, count)]
    assert rows(project, "out") == [(n + 1,) for n in range(count)]


def test_a_killed_run_is_finished_before_another_occasion_is_served(project):
    kill_at_failure(project, job := flaky_job(project), Occasion(key="monday"))
    mended(project)

    succeed(project, job, Occasion(key="tuesday"), watcher=(heard := Heard()))

    assert [(run.number, run.occasion.key) for run in heard.ended] == [(1, "monday"), (2, "tuesday")]
    assert len(rows(project, "out")) == 6


def test_a_tail_is_pinned_across_a_kill_and_read_once_by_an_incremental_step(make_project):
    feed = make_feed(make_project)
    project, schema = with_settings(feed.project, batch_rows=1, attempts=1), record_schema(n="long")
    feed.send({"n": 1}, {"n": 2}, {"n": 3}, schema=schema)
    job = flaky_job(project, feed.table)
    text = job.path.read_text().replace("mode:", f"incremental: {feed.table}, mode:")
    job = write_job(project, text.replace("into: counts", "into: counts, mode: append"))
    kill_at_failure(project, job)
    calls = mended(project)
    feed.send({"n": 4}, schema=schema)
    feed.persist()

    succeed(project, job)
    assert rows(project, "counts") == [(3, 3)]
    feed.send({"n": 5}, schema=schema)
    succeed(project, job)
    feed.persist()
    succeed(project, job)

    assert calls()[:4] == [2, 3, 4, 5]
    assert rows(project, "out") == [(n,) for n in range(1, 6)]


@pytest.mark.parametrize("frozen_at", ["ledger of job job", "two"])
def test_a_frozen_runner_publishes_nothing_after_one_elsewhere_took_over(
    project, tmp_path, monkeypatch, frozen_at
):
    elsewhere = init_project(tmp_path / "elsewhere")
    (elsewhere.root / "reservoir.toml").write_text(
        f'[project]\nname = "b"\n[lake]\nuri = "{project.lake_uri()}"'
    )
    elsewhere, real = open_project(elsewhere.root), Table.commit
    frozen, thaw = threading.Event(), threading.Event()

    def commit(self, change):
        if self.name == frozen_at and "reservoir/job/fence" not in change.marks and not frozen.is_set():
            frozen.set()
            thaw.wait(200)
        real(self, change)

    monkeypatch.setattr(Table, "commit", commit)
    with ThreadPoolExecutor() as threads:
        first = threads.submit(run_job, project, write_job(project, TWO_TABLES), Occasion(key="k"))
        try:
            assert frozen.wait(200)
            succeed(elsewhere, job := write_job(elsewhere, TWO_TABLES), Occasion(key="k"))
            fill(project, "t", n=[4])
            succeed(elsewhere, job)
        finally:
            thaw.set()

    assert rows(project, BOTH) == [(4, [3, 4])]
    assert ("taken job job over" in (first.result().error or "")) == (frozen_at != "two")


def test_tables_that_lost_their_ledger_are_still_read_and_written(project):
    succeed(project, job := write_job(project, TWO_TABLES))
    shutil.rmtree(project.root / "data/lake/.jobs")
    assert rows(project, BOTH) == [(3, [3])]

    assert succeed(project, job).number == 2
    assert rows(project, BOTH) == [(3, [3, 3])]


@pytest.mark.parametrize("store", ["hdfs", "s3"])
def test_a_run_on_a_remote_lake_is_finished_from_another_machine(request, store, tmp_path, kill_at_commit):
    lake = RemoteLake.on(request.getfixturevalue(store))
    text = """
        steps:
          all_: {sql: "select unnest([1, 2]) as n, 'new' as v"}
          two: {sql: from all_, into: two, mode: merge, key: n}
        """
    first, second = lake.project(tmp_path), lake.project(tmp_path)
    succeed(first, write_job(first, text.replace("1, 2", "0, 1").replace("new", "old")))
    kill_at_commit(first, write_job(first, text), "two")

    assert succeed(second, write_job(second, text)).resumed

    assert rows(second, "two") == [(0, "old"), (1, "new"), (2, "new")]
    assert not verify(second, "two").faults
    assert not [entry.path for entry in lake.folder.list(".jobs", recursive=True) if "run-" in entry.path]
