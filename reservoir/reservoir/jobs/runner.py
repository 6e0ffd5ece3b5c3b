"""Runs a batch job: once for each occasion, never two runs at a time, and publishing all or nothing."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime

import duckdb

from reservoir.errors import ReservoirError
from reservoir.jobs.journal import Begun, Entry, Failed, read_journal
from reservoir.jobs.ledger import Ledger, TakenOver
from reservoir.jobs.model import Job
from reservoir.jobs.publishing import Plan, decide, decided_plan, publish
from reservoir.jobs.recomputing import to_recompute
from reservoir.jobs.resources import job_lock
from reservoir.jobs.resuming import is_recent, is_same, objection, run_digest
from reservoir.jobs.rules import uses_period
from reservoir.jobs.running import Running, Telling, open_database
from reservoir.jobs.runs import Occasion, Run, StepRun, Watcher
from reservoir.jobs.stepping import run_steps
from reservoir.jobs.tables import own_table, wanted_facts
from reservoir.jobs.work import EngineName
from reservoir.project import Project
from reservoir.query.failures import explained
from reservoir.words import ModelError

_BY_HAND = Occasion()


def run_job(
    project: Project,
    job: Job,
    occasion: Occasion = _BY_HAND,
    *,
    engine: EngineName | None = None,
    watcher: Watcher | None = None,
) -> Run:
    """Wait for the job's lock, finish a run that was killed, and then serve `occasion`, unless that run has.

    A run that fails is returned with its cause. This raises only if no run could begin.
    """
    if job.when.streaming or job.faust:
        raise ReservoirError(f"Job {job.name} is a streaming job, so it has no runs of its own.")
    with job_lock(project, job.name), _closing(open_database(project)) as database:
        engine = engine or job.engine
        runner = _Runner(project, job, engine, run_digest(project, job, engine), database, watcher)
        may_resume = True
        while True:
            with suppress(
                TakenOver
            ):  # a runner on another machine got in between our look and our first commit
                if run := runner.turn(occasion, may_resume):
                    return run
                may_resume = False


@contextmanager
def _closing(database: duckdb.DuckDBPyConnection) -> Iterator[duckdb.DuckDBPyConnection]:
    try:
        yield database
    finally:
        with suppress(duckdb.Error):  # after Ctrl-C, a step may still be using it
            database.close()


@dataclass(frozen=True)
class _Runner:
    project: Project
    job: Job
    engine: EngineName
    digest: str
    database: duckdb.DuckDBPyConnection
    watcher: Watcher | None

    def turn(self, occasion: Occasion, may_resume: bool) -> Run | None:
        """Do the one thing that is due first. None if the occasion is still to be served after that."""
        ledger = Ledger(self.project, self.job)
        if ledger.decided:
            return self._finish_publishing(ledger, occasion)
        if number := ledger.run_that_served(occasion.key):
            return Run(self.job.name, number, occasion, datetime.now(UTC), {}, "skipped")
        found = read_journal(ledger.stage()) if ledger.unfinished and may_resume else []
        reason = found and objection(self.project, self.database, self.job, self.digest, occasion, found)
        if found and not reason:
            ledger.take_over()
            run = self._run(ledger, found, resumed=True)
            return run if is_same(run.occasion, occasion) else None
        note = f"Run {ledger.number} is not resumed, since {reason}." if reason else None
        ledger.begin()
        begun = Begun(self.digest, occasion, datetime.now(UTC), to_recompute(self.project, self.job))
        return self._run(ledger, [begun], resumed=False, note=note)

    def _finish_publishing(self, ledger: Ledger, occasion: Occasion) -> Run | None:
        plan = decided_plan(ledger)
        steps = {
            name: StepRun(name, "succeeded", done.count, read=done.read) for name, done in plan.steps.items()
        }
        run = Run(self.job.name, ledger.number, plan.begun.occasion, plan.begun.started, steps, resumed=True)
        with self._told(run) as telling:
            telling.log(None, f"Finishing the publishing of run {run.number}.")
            self._publish(ledger, plan, run)
        if not is_same(run.occasion, occasion):
            if run.state == "failed":
                raise ReservoirError(f"Run {run.number} must be published first, but cannot be. {run.error}")
            return None
        current = plan.begun.digest == self.digest and is_recent(self.project, plan.begun)
        return run if current or occasion.key is not None or run.state == "failed" else None

    def _run(self, ledger: Ledger, found: list[Entry], resumed: bool, note: str | None = None) -> Run:
        begun = found[0]
        assert isinstance(begun, Begun)
        steps = {name: StepRun(name) for name in self.job.steps}
        run = Run(self.job.name, ledger.number, begun.occasion, begun.started, steps, resumed=resumed)
        with self._told(run) as telling:
            if resumed:
                note = f"Resuming run {run.number}, with the inputs of {run.started:%Y-%m-%d %H:%M:%S} UTC."
            if note:
                telling.log(None, note)
            if begun.afresh:
                telling.log(
                    None,
                    f"Earlier rows of an input have changed, so this run refills {', '.join(begun.afresh)}.",
                )
            running = Running(self.project, self.job, self.engine, self.database, ledger, telling, found)
            with _recording_failure(running):
                self._require_runnable(run.occasion)
                self._work(running)
                plan = decide(running, begun)
            self._publish(ledger, plan, run)
        return run

    def _require_runnable(self, occasion: Occasion) -> None:
        for table, step in self.job.tables.items():
            own_table(self.project, step.into or table, wanted_facts(self.project, self.job, step, table))
        for step in () if occasion.period else self.job.steps.values():
            if uses_period(step):
                raise ModelError(
                    step.name,
                    f"Step `{step.name}` uses $period_start or $period_end, but this run has no period. "
                    "Use `reservoir job backfill`, or give the job a `when`.",
                )

    def _work(self, running: Running) -> None:
        if not (agent := run_steps(running)):
            return
        if agent.spoiled and running.ledger.is_ours():
            running.stage.remove()
        tries = f" after {agent.state.attempts} attempts" if agent.state.attempts > 1 else ""
        raise _StepFailed(f"Step `{agent.state.name}` failed{tries}. {agent.state.error}", agent.spoiled)

    def _publish(self, ledger: Ledger, plan: Plan, run: Run) -> None:
        publish(self.project, self.database, ledger, plan)
        for table, output in plan.outputs.items():
            run.steps[output.step].wrote = [table]

    @contextmanager
    def _told(self, run: Run) -> Iterator[Telling]:
        """Tells of the run's beginning and end, and turns an error into its cause."""
        began, telling = time.perf_counter(), Telling(run, self.watcher)
        telling.changed()
        try:
            yield telling
            run.state = "succeeded"
        except (ReservoirError, duckdb.Error) as error:
            run.state = "failed"
            run.error = str(explained(error, []) if isinstance(error, duckdb.Error) else error)
        for step in run.steps.values():
            step.state = "skipped" if step.state == "waiting" else step.state
        run.seconds = time.perf_counter() - began
        telling.changed()


class _StepFailed(ReservoirError):
    def __init__(self, message: str, spoiled: bool) -> None:
        super().__init__(message)
        self.spoiled = spoiled


@contextmanager
def _recording_failure(running: Running) -> Iterator[None]:
    """A failed run is resumed only on unchanged inputs. One that leaves no such record counts as killed."""
    try:
        yield
    except (ReservoirError, duckdb.Error) as error:
        if not (isinstance(error, _StepFailed) and error.spoiled):
            with suppress(ReservoirError):
                running.journal.add(Failed())
        raise
