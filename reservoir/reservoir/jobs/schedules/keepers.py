"""What the scheduler does for one job. Each has threads of its own, so a slow table or run delays no other."""

import logging
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial

from reservoir.errors import ReservoirError
from reservoir.jobs.history import store
from reservoir.jobs.launch import sound_alarm
from reservoir.jobs.model import Job
from reservoir.jobs.schedules.children import Child, Outcome
from reservoir.jobs.schedules.timetable import Link, Timetable
from reservoir.project import Project
from reservoir.roles import Duty

LOOK_INTERVAL = 0.5
REST = 10  # after looking for one second, it rests for this many
STEADY = 30.0  # a worker that has lived this long is taken to be well
GRACE = 20.0  # less than the supervisor gives us
log = logging.getLogger("reservoir.jobs")


def pause_after(failures: int) -> float:
    return min(0.25 * 2.0 ** min(failures - 1, 8), 30.0)


def worker_part(job: str, number: int) -> str:
    """The name under which the problem of a streaming job's further worker is reported."""
    return f"{job}, worker {number + 1}"


@dataclass
class Shared:
    project: Project
    duty: Duty
    turns: threading.Semaphore  # one for each batch run that may go on at once
    links: dict[str, Link] = field(default_factory=dict)
    _problems: dict[str, str | None] = field(default_factory=dict)

    def report(self, part: str, problem: str | None) -> None:
        if problem != self._problems.get(part):
            self._problems[part] = problem
            self.duty.report(part, problem)
            if problem:
                log.warning("%s: %s", part, problem)


class Keeper:
    """Looks after one version of a job, once the keeper of the version before has ended."""

    def __init__(self, shared: Shared, job: Job, before: "Keeper | None") -> None:
        self.job, self._shared, self._project = job, shared, shared.project
        self.retired = threading.Event()  # workers stop then, but a batch run goes on to its end
        self._told: str | None = None
        self._before = before.threads if before else []
        duties: dict[str, Callable[[str], None]] = {job.name: self._keep_schedule} if job.when.trigger else {}
        if job.when.streaming:
            parts = (worker_part(job.name, number) for number in range(1, job.when.workers))
            duties = dict.fromkeys([job.name, *parts], self._keep_worker)
        own = [threading.Thread(target=partial(self._keep, *each), daemon=True) for each in duties.items()]
        self.threads: list[threading.Thread] = [*own, *filter(threading.Thread.is_alive, self._before)]
        for thread in own:
            thread.start()

    def _keep(self, part: str, duty: Callable[[str], None]) -> None:
        for thread in self._before:
            thread.join()
        failures = 0
        while not self.retired.is_set():
            try:
                duty(part)
            except Exception as error:
                if not isinstance(error, ReservoirError | OSError):
                    log.exception("The schedule of %s failed", self.job.name)
                self._shared.report(part, str(error) or repr(error))
                self.retired.wait(pause_after(failures := min(failures + 1, 6)))
        self._shared.links.pop(self.job.name, None)
        self._shared.report(part, None)

    def _keep_schedule(self, part: str) -> None:
        timetable = Timetable(self._project, self.job, datetime.now(UTC), self._shared.links)
        failure = self._last_failure()
        while not self.retired.is_set():
            began = time.monotonic()
            obstacle = timetable.consider(datetime.now(UTC))
            self._shared.report(part, timetable.agenda.problem or obstacle or failure)
            if timetable.take():
                self._serve(timetable)
                failure = self._last_failure()
            else:
                failure = failure and self._last_failure()  # a run by hand may have put it right
                self.retired.wait(max(LOOK_INTERVAL, min(REST * (time.monotonic() - began), 30)))

    def _serve(self, timetable: Timetable) -> None:
        """A killed run is started again, and so resumed. If we are stopped, it stays on the agenda."""
        stop, attempts = self._shared.duty.stop, self._project.settings.jobs.attempts
        for deaths in range(1, attempts + 1):
            with self._shared.turns:
                if self.retired.is_set():
                    return
                outcome = self._attend(Child(self._project, self.job.path, timetable.agenda.running), stop)
            if not outcome.died:
                break
            if stop.is_set() or (deaths < attempts and self.retired.wait(pause_after(deaths))):
                return
        timetable.done(failed=outcome.error is not None)
        if outcome.error and not outcome.told:
            given_up = f"The run was given up after {attempts} attempts. " if outcome.died else ""
            timetable.complain(given_up + outcome.error)

    def _keep_worker(self, part: str) -> None:
        failures, problem = 0, None
        while not self.retired.is_set():
            began = time.monotonic()
            show = partial(self._show_worker, part, began, problem)
            outcome = self._attend(Child(self._project, self.job.path, None), self.retired, show)
            if self.retired.is_set():
                return
            failures = 1 if time.monotonic() - began > STEADY else failures + 1
            problem = outcome.error or "Its worker was stopped, and is started again."
            self._shared.report(part, problem)
            if outcome.error and problem != self._told:  # once, however many workers meet it and how often
                self._told = problem
                store.note(self._project, self.job.name, problem)
                sound_alarm(self._project, self.job, problem)
            self.retired.wait(pause_after(failures))

    def _show_worker(self, part: str, began: float, failure: str | None, outage: str) -> None:
        """The `failure` of the worker before it shows until this one has proved steady."""
        if time.monotonic() - began > STEADY:
            self._told, failure = None if self._told == failure else self._told, None
        self._shared.report(part, outage or failure)

    def _attend(
        self, child: Child, stop: threading.Event, on_outage: Callable[[str], None] = lambda outage: None
    ) -> Outcome:
        log.info("%s: started process %d", self.job.name, child.pid)
        outcome = child.outcome(stop, GRACE, on_outage)
        log.info("%s: process %d has ended. %s", self.job.name, child.pid, outcome.error or "All is well.")
        return outcome

    def _last_failure(self) -> str | None:
        runs = store.runs_of(self._project, self.job.name, 1)
        return next((f"Run {run.number} failed. {run.error}" for run in runs if run.state == "failed"), None)
