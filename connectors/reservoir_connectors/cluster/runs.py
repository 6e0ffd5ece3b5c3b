"""A task on its own thread, which opens it only with its worker's leave."""

import threading
from collections.abc import Callable
from functools import cache
from time import monotonic

from msgspec.structs import replace

from reservoir.errors import ReservoirError
from reservoir.meters import Progress
from reservoir.process import calm_collector
from reservoir.project import Project
from reservoir_connectors.cluster.entries import Entry, Report, TaskId
from reservoir_connectors.status import Activity, Recorder, first_few, log

STUCK_SECONDS = 10  # then a task that was told to stop is left behind, for its successor to fence
_MOST_PROBLEMS, _LONGEST_PROBLEM, _MOST_TOPICS = 100, 4000, 2000  # a report is one Kafka record


class TaskThread:
    def __init__(
        self, project: Project, task: TaskId, entry: Entry, before: Report | None, news: threading.Event
    ) -> None:
        self._project, self._task, self._entry, self._news = project, task, entry, news
        self._topic_resets = before.topic_resets if before else entry.topic_resets
        self.label = task.connector + (f" task {task.number}" if entry.tasks > 1 else "")
        self.recorder = Recorder(self.label, before.activity if before else Activity())
        self.recorder.started()
        self.is_claimed = False  # whether Kafka has a report that this thread holds the task
        self.progress: Callable[[], Progress | None] = lambda: None
        self._stop, self._leave = threading.Event(), threading.Event()
        self._asked_at = self._stopped_at = float("inf")
        self._has_ended = False
        threading.Thread(target=self._run, name=self.label, daemon=True).start()

    @property
    def is_stopping(self) -> bool:
        return self._stop.is_set()

    @property
    def is_waiting(self) -> bool:
        return self._asked_at < float("inf")

    @property
    def is_over(self) -> bool:
        return self._has_ended or monotonic() - self._stopped_at > STUCK_SECONDS

    def follow(self, entry: Entry) -> None:
        """Stop if this entry asks for a new start."""
        if self._terms(entry) != self._terms(self._entry):
            self.stop()
        if entry.topic_resets != self._topic_resets:
            self._topic_resets = entry.topic_resets
            self.recorder.forget_topics()

    def allow(self, seen_at: float) -> None:
        """The task was this worker's at that time. Only an answer newer than the question counts:

        1. This worker is suspended, and another takes the task over.
        2. This one wakes, and finds its task fenced.
        3. To open it again on what it knew before would fence the rightful owner.
        """
        if seen_at > self._asked_at:
            self._asked_at = float("inf")
            self._leave.set()

    def stop(self) -> None:
        self._stopped_at = min(self._stopped_at, monotonic())
        self._stop.set()
        self._leave.set()

    def report(self, worker: str, is_held: bool) -> Report:
        activity = self.recorder.activity
        brief = replace(
            activity,
            problems=first_few([problem[:_LONGEST_PROBLEM] for problem in activity.problems], _MOST_PROBLEMS),
            last_error=activity.last_error and activity.last_error[:_LONGEST_PROBLEM],
            topics=activity.topics[:_MOST_TOPICS],
        )
        return Report(worker, is_held, self._topic_resets, brief)

    def _terms(self, entry: Entry) -> object:
        return entry.keys, entry.tasks, entry.restarts.get(self._task.number)

    def _run(self) -> None:
        try:
            self._keep_running()
        except BaseException as error:  # such as a connector that calls `sys.exit`
            log.error("Connector %s ended with %s, and starts again.", self.label, type(error).__name__)
            self.recorder.found("retrying", [f"The task ended with {type(error).__name__}."])
            self._stop.wait(STUCK_SECONDS)
        finally:
            self._has_ended = True
            self._news.set()

    def _keep_running(self) -> None:
        from reservoir_connectors.configs import parse_config
        from reservoir_connectors.runner import Run  # a project with no connector loads no Arrow

        _calm_once()
        run = Run(self._project, self.recorder, self._task.number, self._entry.tasks)
        self.progress = run.progress
        while self._has_leave():
            try:
                config = parse_config(self._entry.keys, self._project.root)  # a secret may have changed
            except ReservoirError as error:
                self._stop.wait(run.failed(str(error)))
            else:
                self._stop.wait(run.attempt(config, self._stop))

    def _has_leave(self) -> bool:
        self._leave.clear()
        if not self._stop.is_set():
            self._asked_at = monotonic()
            self._news.set()
            self._leave.wait()
        return not self._stop.is_set()


_calm_once = cache(calm_collector)
