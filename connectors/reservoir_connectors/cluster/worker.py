"""A worker: it keeps the entries in step with this host's files, and runs its share of the tasks.

The first of the living workers, by id, deals the tasks and publishes that plan. A worker reports that it
holds a task before it opens it, and the next one waits until it has let go or is dead. That only keeps
hand-overs tidy: what keeps records exact is that opening a task fences all who had it before.
"""

import os
import secrets
import socket
import time
from contextlib import suppress
from time import monotonic

from confluent_kafka import Consumer, KafkaException

from reservoir.errors import ReservoirError
from reservoir.locks import held, is_held
from reservoir.meters import Progress
from reservoir.project import Project
from reservoir.roles import Duty
from reservoir_connectors.catalog import Listing
from reservoir_connectors.cluster.entries import Report, TaskId, View
from reservoir_connectors.cluster.host import Host
from reservoir_connectors.cluster.plan import deal
from reservoir_connectors.cluster.runs import STUCK_SECONDS, TaskThread
from reservoir_connectors.cluster.store import SESSION_SECONDS, Store
from reservoir_connectors.status import summary

_STEP_SECONDS, _HURRIED_SECONDS = 0.5, 0.1
_SETTLE_SECONDS = 1  # an editor may truncate or remove a file before it writes it
_GATHER_SECONDS = 3  # for a host's other workers to join before the first plan
_FIRST_PASS_SECONDS = 10  # `up` waits this long for what the sources hold, so that a query after it sees that
_FAREWELL_SECONDS = 5  # a task cut off after this loses nothing: its transaction is aborted
_HAND_OVER_SECONDS = STUCK_SECONDS + 3


class Worker:
    def __init__(self, project: Project, duty: Duty) -> None:
        self.store = Store(project.cluster())
        self._project, self._duty, self._host = project, duty, Host(project)
        self.id = f"{socket.gethostname()}:{os.getpid()}-{secrets.token_hex(5)}"
        self._presences = project.state.folder("run", "workers")
        self._member: Consumer | None = None
        self._threads: dict[TaskId, TaskThread] = {}
        self._awaited: dict[TaskId, float] = {}  # since when another worker has kept a task that is ours
        self._listings: dict[str, Listing] = self._host.catalog.listings()
        self._touched: dict[str, float] = {}
        self._bad_files: dict[str, str] = {}
        self._reported: dict[str, str] = {}
        self._started_at = self._dealt_at = monotonic()
        self._joined_at = float("inf")
        self._is_ready = False

    def run(self) -> None:
        with held(self._presences / self.id):
            self._keep_stepping()

    def _keep_stepping(self) -> None:
        while not self._duty.stop.is_set():
            self.store.changed.clear()
            try:
                is_steady, trouble = self._step(), None
            except (ReservoirError, OSError) as error:
                is_steady, trouble = False, str(error)
            self._report(trouble)
            self._tell_ready(is_steady, trouble)
            is_hurried = not trouble and not (is_steady and self._is_ready)
            self.store.changed.wait(_HURRIED_SECONDS if is_hurried else _STEP_SECONDS)

    def progress(self) -> dict[TaskId, Progress]:
        """Of the tasks that are at work, for any thread."""
        return {task: found for task, thread in self._threads.copy().items() if (found := thread.progress())}

    def close(self) -> None:
        for thread in self._threads.values():
            thread.stop()
        deadline = monotonic() + _FAREWELL_SECONDS
        while monotonic() < deadline and not all(thread.is_over for thread in self._threads.values()):
            time.sleep(0.01)
        if self._member:
            with suppress(ReservoirError, OSError):
                self._publish(self.store.view(), leaving=True)
                self._host.reflect(self.store.view())
            self._member.close()
        self.store.close()

    def _step(self) -> bool:
        """Returns whether every task that is due has a worker."""
        if self._member:
            with suppress(KafkaException):
                self._member.poll(0)
        self._settle_files()
        seen_at, view = monotonic(), self.store.view()
        view = view._replace(workers=self._living(view.workers))
        due = view.due()
        if view.connectors() and not self._member:
            self._member, self._joined_at = self.store.join(self.id), monotonic()
        plan = self._lead(view) if self.id == min(view.workers, default=None) else view.plan
        own = [task for task in due if plan.get(task) == self.id and self.id in view.workers]
        self._steer(view, own, seen_at)
        self._publish(view)
        self._start(view, own)
        self._host.reflect(view)
        is_busy = any(thread.is_waiting or thread.is_stopping for thread in self._threads.values())
        return not is_busy and all(view.holder(task) == plan.get(task, "") for task in due)

    def _living(self, members: frozenset[str]) -> frozenset[str]:
        """Of the workers that share our folder, we know that they have died before their sessions end.

        Other hosts still count them, but no two lead: the first of all is also the first of the rest.
        """
        dead = {path.name for path in self._presences.glob("[!.]*") if not is_held(path)}
        for forgotten in dead - members:
            (self._presences / forgotten).unlink(missing_ok=True)
        return members - dead

    def _settle_files(self) -> None:
        before, self._listings = self._listings, self._host.catalog.listings()
        for name in before.keys() | self._listings.keys():
            if before.get(name) != self._listings.get(name):
                self._touched[name] = monotonic()
        self._touched = {name: at for name, at in self._touched.items() if monotonic() - at < _SETTLE_SECONDS}

        def is_ripe(name: str) -> bool:
            is_same = self._host.catalog.listings().get(name) == self._listings.get(name)
            return is_same and name not in self._touched

        problems = self._host.settle(self.store, is_ripe)
        self._bad_files = {name: problem for name, problem in problems.items() if name not in self._touched}

    def _lead(self, view: View) -> dict[TaskId, str]:
        is_early = monotonic() - self._joined_at < _GATHER_SECONDS
        if is_early and len(view.workers) < self._project.settings.connect.workers:
            return view.plan
        if (plan := deal(view.due(), view.workers, view.plan)) != view.plan:
            self.store.publish_plan(plan)
        return plan

    def _steer(self, view: View, own: list[TaskId], seen_at: float) -> None:
        for task, thread in self._threads.items():
            if task not in own or self._has_lost(view, task):
                thread.stop()
                continue
            thread.follow(view.entries[task.connector])
            if thread.is_claimed:
                thread.allow(seen_at)

    def _has_lost(self, view: View, task: TaskId) -> bool:
        """Whether another worker has reported on one of our tasks since we claimed it."""
        report = view.reports.get(task)
        return self._threads[task].is_claimed and (not report or report.worker != self.id)

    def _publish(self, view: View, leaving: bool = False) -> None:
        over = {task for task, thread in self._threads.items() if thread.is_over or leaving}
        reports: dict[TaskId, Report] = {
            task: thread.report(self.id, task not in over)
            for task, thread in self._threads.items()
            if not self._has_lost(view, task)
        }
        # A report that we hold a task may have landed though its thread is gone.
        for task, report in view.reports.items():
            if view.holder(task) == self.id and task not in self._threads:
                reports[task] = Report(self.id, False, report.topic_resets, report.activity)
        self.store.publish({task: one for task, one in reports.items() if one != view.reports.get(task)})
        view.reports.update(reports)
        for task in over:
            del self._threads[task]
        for thread in self._threads.values():
            thread.is_claimed = True

    def _start(self, view: View, own: list[TaskId]) -> None:
        unstarted = [task for task in own if task not in self._threads]
        self._awaited = {task: self._awaited.get(task, monotonic()) for task in unstarted}
        for task, since in self._awaited.items():
            if not view.holder(task) or monotonic() - since > _HAND_OVER_SECONDS:
                entry, before = view.entries[task.connector], view.reports.get(task)
                self._threads[task] = TaskThread(self._project, task, entry, before, self.store.changed)

    def _report(self, trouble: str | None) -> None:
        found = {f"connector {name}": problem for name, problem in self._bad_files.items()}
        for thread in self._threads.values():
            if problem := summary(thread.recorder.activity.problems):
                found.setdefault(f"connector {thread.label}", problem)
        found |= {"Kafka": trouble} if trouble else {}
        for part in self._reported.keys() | found.keys():
            if found.get(part) != self._reported.get(part):
                self._duty.report(part, found.get(part))
        self._reported = found

    def _tell_ready(self, is_steady: bool, trouble: str | None) -> None:
        has_passed = is_steady and all(thread.recorder.has_judged for thread in self._threads.values())
        # A first pass begins only when its task has a worker, which may take a dead one's session.
        if not is_steady and not trouble:
            self._dealt_at = min(monotonic(), self._started_at + 2 * SESSION_SECONDS)
        if not self._is_ready and (has_passed or monotonic() - self._dealt_at > _FIRST_PASS_SECONDS):
            self._is_ready = True
            self._duty.ready()
