"""Running one task through outages: until it has caught up, or until it is stopped."""

import gc
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from reservoir.errors import ReservoirError, StackStopped, Unavailable
from reservoir.meters import Progress, window
from reservoir.project import Project
from reservoir_connectors.cluster.host import Host
from reservoir_connectors.configs import Config
from reservoir_connectors.status import Recorder, StatusFile, log, summary
from reservoir_connectors.task import Task, back_off, explain, open_task

POLL_SECONDS = 0.5
PATIENCE = 30.0  # how long `drain` goes on retrying without progress


def drain(project: Project, config: Config, on_rows: Callable[[int], None] = lambda rows: None) -> int:
    """Move all that there is now, in this process, and return the number of rows moved.

    `on_rows` gets the number of rows in each commit. What cannot be sent, such as a bad file, is raised
    as one `ReservoirError` after everything else has been sent.
    """
    with _in_foreground(project, config) as recorder:
        run = Run(project, recorder, on_rows=on_rows)
        while True:
            try:
                problems = run.catch_up(config)
                break
            except (ReservoirError, OSError) as error:
                problem = explain(error, config)
                wait = run.failed(problem)
                passing = isinstance(error, Unavailable) and not isinstance(error, StackStopped)
                if not passing or time.monotonic() - run.failing_since > PATIENCE:
                    if problem == str(error):
                        raise
                    raise (Unavailable if passing else ReservoirError)(problem) from None
                if run.failures == 1:
                    log.info("Connector %s met a failure, and retries for %.0f s.", config.name, PATIENCE)
                time.sleep(wait)
    if problems:
        raise ReservoirError(
            f"Connector {config.name} sent {run.rows:,} rows, but not everything:\n{summary(problems)}"
        )
    return run.rows


def follow(
    project: Project,
    config: Config,
    stop: threading.Event,
    report: Callable[[str | None], None] = lambda problem: None,
) -> None:
    """Move rows as they come until `stop` is set, in this process, retrying every failure with back-off.

    Nothing is read while the connector is paused. `report` hears what is wrong, or None, after the
    first pass over the source, and whenever that changes.
    """
    host, looked_at, paused = Host(project), float("-inf"), False

    def is_paused() -> bool:
        nonlocal looked_at, paused
        if time.monotonic() - looked_at > 0.1:  # this is asked for each batch
            looked_at, paused = time.monotonic(), host.target(config.name) != "running"
        return paused

    with _in_foreground(project, config) as recorder:
        run = Run(project, recorder, report=report)
        while not stop.is_set():
            stop.wait(POLL_SECONDS if is_paused() else run.attempt(config, stop, is_paused))


@contextmanager
def _in_foreground(project: Project, config: Config) -> Iterator[Recorder]:
    if project.settings.kafka.read_only:
        raise ReservoirError(
            f"Cannot run connector {config.name}, since `kafka.read_only` is set. Remove that setting."
        )
    file = StatusFile(project, config.name)
    with file.running():
        recorder = Recorder(config.name, file.read(), file.write)
        recorder.started()
        yield recorder


class Run:
    """What outlives the lives of task `number` of `count`: the count of rows, failures and activity."""

    def __init__(
        self,
        project: Project,
        recorder: Recorder,
        number: int = 0,
        count: int = 1,
        on_rows: Callable[[int], None] = lambda rows: None,
        report: Callable[[str | None], None] = lambda problem: None,
    ) -> None:
        self._project, self._recorder, self._number, self._count = project, recorder, number, count
        self._on_rows, self._report = on_rows, report
        self.rows = 0
        self.failing_since = 0.0
        self.failures = 0
        self._total: int | None = None
        self._reported: str | None = ""  # unlike any report, so that the first is always made
        self._task: Task | None = None  # while it is open
        self._round_began = float("inf")
        self._moved = 0, float("-inf")  # its records, and when `progress` first saw that many

    def progress(self) -> Progress | None:
        """For another thread. None unless the task is open and sound.

        A round takes what there was when it began. One that goes on for long, and moves, has more before it.
        """
        if not (task := self._task) or self.failures:
            return None
        now, span = time.monotonic(), window(self._project.settings.scaling)
        if task.handled != self._moved[0]:
            self._moved = task.handled, now
        is_pressed = now - self._round_began > span / 5 and now - self._moved[1] < span
        return Progress(task.handled, task.unread(), is_pressed)

    def catch_up(self, config: Config) -> list[str]:
        with open_task(self._project, config, self._number, self._count) as task:
            self._round(task, lambda: False)
            if wait := task.ready_in():
                log.info("Connector %s waits %.0f s for its source to settle.", config.name, wait)
                time.sleep(wait)
                self._round(task, lambda: False)
            task.finish(lambda: self._committed(task))
            return task.problems()

    def attempt(
        self, config: Config, stop: threading.Event, is_paused: Callable[[], bool] = lambda: False
    ) -> float:
        """Run one life of the task, and return the seconds to wait before the next."""

        def interrupted() -> bool:
            return stop.is_set() or is_paused()

        try:
            with open_task(self._project, config, self._number, self._count) as task:
                self._task = task
                while not interrupted():
                    self._round_began = time.monotonic()
                    self._round(task, interrupted)
                    self._round_began = float("inf")
                    rested_at = time.monotonic() + task.rest()
                    while (left := rested_at - time.monotonic()) > 0 and not interrupted():
                        stop.wait(min(left, POLL_SECONDS))
                task.finish(lambda: self._committed(task))
        except Exception as error:  # a fault in one connector must not end it for good
            problem = explain(error, config)
        else:
            return 0
        finally:
            self._task = None
        return self.failed(problem)

    def failed(self, problem: str) -> float:
        """Record a failure, and return how long to wait before the next try."""
        if not self.failures:
            self.failing_since = time.monotonic()
        self.failures += 1
        gc.collect()  # earlier failures' tracebacks hold Kafka clients, with their threads and sockets
        self._recorder.found("retrying", [problem])
        self._tell()
        return back_off(self.failures)

    def _round(self, task: Task, interrupted: Callable[[], bool]) -> None:
        # A new task may find that a commit landed although it seemed to fail.
        activity = self._recorder.activity
        self._recorder.measured(task.rows, activity.lag, activity.figures)
        self._tally(task.rows)
        try:
            task.round(interrupted, lambda: self._committed(task))
        except Exception:
            activity = self._recorder.activity  # a task that fails early may know no lag
            self._recorder.measured(task.rows, task.lag() or activity.lag or None, activity.figures)
            raise
        self.failures = 0
        self._recorder.measured(task.rows, task.lag(), task.figures())
        self._recorder.found("running", task.problems())
        self._tell()

    def _committed(self, task: Task) -> None:
        rows = task.rows
        if self._total is not None and rows > self._total:
            self.failures = 0
        self._recorder.committed(rows, task.topics)
        self._recorder.measured(rows, task.lag(), self._recorder.activity.figures)
        self._tally(rows)

    def _tally(self, total: int) -> None:
        if self._total is not None and total > self._total:
            self.rows += total - self._total
            self._on_rows(total - self._total)
        self._total = total

    def _tell(self) -> None:
        if (problem := summary(self._recorder.activity.problems)) != self._reported:
            self._reported = problem
            self._report(problem)
