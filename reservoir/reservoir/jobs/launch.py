"""Runs a job as commands and the scheduler do: with history, lineage, progress bars and the failure webhook."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field

from reservoir.access.origins import note_run
from reservoir.errors import ReservoirError
from reservoir.jobs.history.bars import step_bars
from reservoir.jobs.history.recorder import Recorder
from reservoir.jobs.history.reports import report_of
from reservoir.jobs.history.webhook import announce_failure, own_webhook
from reservoir.jobs.importing import imports_in_turn
from reservoir.jobs.model import Job
from reservoir.jobs.runs import Occasion, Run, StepRun, Watcher
from reservoir.jobs.work import EngineName
from reservoir.progress import note
from reservoir.project import Project

BY_HAND = Occasion()


def launch(
    project: Project,
    job: Job,
    occasion: Occasion = BY_HAND,
    *,
    engine: EngineName | None = None,
    progress: bool = True,
) -> Run:
    """As `run_job`: a failed run is returned with its cause. Its history is stored by then."""
    from reservoir.jobs.runner import run_job

    with _watching(project, job, progress) as watcher:
        run = run_job(project, job, occasion, engine=engine, watcher=watcher)
    for failed in watcher.failed:  # a killed run that came first may be among them
        sound_alarm(project, job, failed.error or "", failed)
    return run


def launch_stream(
    project: Project,
    job: Job,
    stop: threading.Event,
    *,
    until_caught_up: bool = False,
    progress: bool = True,
    webhook: bool = True,
    also: Sequence[Watcher] = (),
) -> Run | None:
    """As `run_stream`. Each worker is a run of its own in the history, which is returned if it began at all."""
    from reservoir.jobs.streaming.run import run_stream
    from reservoir.process import calm_collector

    calm_collector()
    with _watching(project, job, progress) as watcher:
        watcher.each += also
        try:
            run_stream(project, job, stop, until_caught_up=until_caught_up, watcher=watcher)
        except ReservoirError as error:
            if webhook:
                sound_alarm(project, job, str(error), watcher.run)
            raise
    return watcher.run


def sound_alarm(project: Project, job: Job, error: str, run: Run | None = None) -> None:
    """Call the failure webhook, if there is one. If that fails too, the job's log says so."""
    from reservoir.jobs.history import store

    if problem := announce_failure(project, job, error, report_of(run) if run else None):
        note(problem)
        store.note(project, job.name, problem)


@dataclass
class _Watchers:
    each: list[Watcher]
    run: Run | None = None
    failed: list[Run] = field(default_factory=list)

    def changed(self, run: Run, step: StepRun | None) -> None:
        self.run = run
        if step is None and run.state == "failed":
            self.failed.append(run)
        for watcher in self.each:
            watcher.changed(run, step)

    def logged(self, run: Run, step: StepRun | None, line: str) -> None:
        for watcher in self.each:
            watcher.logged(run, step, line)


@contextmanager
def _watching(project: Project, job: Job, progress: bool) -> Iterator[_Watchers]:
    own_webhook(job)  # a mistake in it must not first show when the job fails
    note_run(project, job)
    with imports_in_turn(), ExitStack() as stack:
        watchers = _Watchers([stack.enter_context(Recorder(project, numbered=not job.when.streaming))])
        if progress:
            watchers.each.append(stack.enter_context(step_bars()))
        yield watchers
