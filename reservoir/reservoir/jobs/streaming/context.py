"""What the parts of one streaming worker share."""

import logging
import threading
import time
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime

from reservoir.jobs.model import Job
from reservoir.jobs.runs import Occasion, Run, State, StepRun, Watcher
from reservoir.jobs.streaming.options import Options, output_topic
from reservoir.kafka.cluster import Cluster
from reservoir.project import Project

log = logging.getLogger(__name__)


class Reporter:
    """Tells a watcher about the worker's one run. Thread-safe."""

    def __init__(self, job: Job, watcher: Watcher | None) -> None:
        steps = {name: StepRun(name, "running", attempts=1) for name in job.steps}
        self._run = Run(job.name, 1, Occasion("streaming"), datetime.now(UTC), steps)
        self._watcher, self._began, self._lock = watcher, time.monotonic(), threading.Lock()
        self._counters: dict[str, str] = {}
        self._outages: dict[object, str | None] = {}
        for step in job.steps.values():
            target = f"topic {output_topic(step)}" if step.topic else step.into
            steps[step.name].wrote = [str(target)] if target else []
            tables = (name for name in step.reads if name not in job.steps or name == step.name)
            steps[step.name].read = dict.fromkeys(map(str, tables))
        self._changed([None])

    def count(self, flow: str, rows: dict[str, int]) -> None:
        """Add to the rows of these steps. One that runs in several flows is counted in the first to tell."""
        with self._lock:
            for name, count in rows.items():
                self._run.steps[name].rows += count * (self._counters.setdefault(name, flow) == flow)
            self._changed(self._run.steps[name] for name in rows)

    def has_read(self, step: str, tables: Iterable[str]) -> None:
        with self._lock:
            self._run.steps[step].read = self._run.steps[step].read | dict.fromkeys(tables)

    def warn(self, line: str) -> None:
        with self._lock:
            if self._watcher:
                self._watcher.logged(self._run, None, line)
            else:
                log.warning("Job %s: %s", self._run.job, line)

    def waiting(self, waiter: object, problem: str | None) -> None:
        """While any part waits out an outage, that is the running run's `error`."""
        with self._lock:
            self._outages[waiter] = problem
            if (error := next(filter(None, self._outages.values()), None)) != self._run.error:
                self._run.error = error
                self._changed([None])

    def end(self, error: BaseException | None) -> None:
        state: State = "failed" if error else "succeeded"
        with self._lock:
            self._run.state, self._run.error = state, str(error) if error else None
            for step in self._run.steps.values():
                step.state = "skipped" if error else state
            self._changed([*self._run.steps.values(), None])

    def _changed(self, steps: Iterable[StepRun | None]) -> None:
        for step in steps:
            (step or self._run).seconds = time.monotonic() - self._began
            if self._watcher:
                self._watcher.changed(self._run, step)


@dataclass(frozen=True)
class Context:
    project: Project
    job: Job
    options: Options
    cluster: Cluster
    reporter: Reporter
    until_caught_up: bool
