"""Keeps one flow going, through rebalances and outages."""

import random
import threading
from collections.abc import Mapping
from contextlib import ExitStack, closing
from time import monotonic

from reservoir.errors import ReservoirError, Unavailable
from reservoir.jobs.streaming.claim import store_purpose
from reservoir.jobs.streaming.context import Context
from reservoir.jobs.streaming.passing import Passing
from reservoir.jobs.streaming.plan import Flow
from reservoir.jobs.streaming.progress import stored_positions
from reservoir.jobs.streaming.session import Session
from reservoir.jobs.streaming.source import Source, existing
from reservoir.jobs.streaming.windowed import Windowed
from reservoir.kafka.cluster import Topic
from reservoir.kafka.membership import Membership
from reservoir.lake.table import Superseded
from reservoir.persist.catch_up import PATIENCE

_LOOK_INTERVAL = 2.0
_SAME_OUTAGE = 30.0  # seconds between two failures


class Patience:
    def __init__(self, context: Context, stop: threading.Event) -> None:
        self._context, self._stop = context, stop
        self._since = self._last = float("-inf")
        self._told = ""

    def wait_out(self, error: ReservoirError) -> None:
        """Pause, the longer the longer it has lasted. A run that should end raises it after some minutes."""
        if (now := monotonic()) - self._last > _SAME_OUTAGE:
            self._since, self._told = now, ""
        if self._context.until_caught_up and now - self._since > PATIENCE:
            raise error
        if isinstance(error, Unavailable) and str(error) != self._told:
            self._context.reporter.warn(f"Trying again. {error}")
        if isinstance(error, Unavailable):
            self._context.reporter.waiting(self, f"Trying again. {error}")
        self._stop.wait(random.uniform(0.5, 1) * min(0.2 + (now - self._since) / 4, 5))
        self._last, self._told = monotonic(), str(error)

    def all_is_well(self) -> None:
        self._context.reporter.waiting(self, None)


class Worker:
    def __init__(self, context: Context, flow: Flow, stop: threading.Event) -> None:
        self._context, self._flow, self._stop = context, flow, stop
        self._group = f"{store_purpose(context.job.name)}.{flow.name}"
        self._patience = Patience(context, stop)
        self._source: Source | None = None
        self._membership: Membership | None = None
        self._assigned: frozenset[int] = frozenset()
        self._goal: tuple[Topic, dict[int, int]] | None = None
        if context.until_caught_up:
            if (topic := context.cluster.describe(flow.topic)) is None:
                raise ReservoirError(f"Topic {flow.topic}, which fills table {flow.table}, no longer exists.")
            self._goal = (topic, context.cluster.offsets(topic, "stable"))

    def work(self) -> None:
        """To catch up it joins no group: it takes all partitions, or waits for the group's workers if there are any."""
        context = self._context
        with ExitStack() as stack:
            if not self._goal:
                timeout = context.project.settings.persist.session_timeout
                self._membership = Membership(context.cluster, self._group, timeout, self._assign)
                stack.enter_context(closing(self._membership)).follow([self._flow.topic])
            while not self._stop.is_set():
                try:
                    if self._serve():
                        return
                except (Unavailable, Superseded) as error:
                    self._patience.wait_out(error)

    def _assign(self, partitions: Mapping[str, set[int]]) -> None:
        self._assigned = frozenset(partitions.get(self._flow.topic, ()))

    def _poll(self) -> frozenset[int]:
        if self._membership:
            self._membership.poll()
        return self._assigned

    def _serve(self) -> bool:
        """Run one session, if we have partitions. True once caught up."""
        assigned, topic = self._poll(), existing(self._context.cluster, self._flow.topic)
        if self._goal and topic.id != self._goal[0].id:
            raise ReservoirError(f"Topic {topic.name} was created again meanwhile. Run this again.")
        if self._goal and self._context.cluster.has_members(self._group):  # we would only fence each other
            self._stop.wait(0.2)
            return self._is_stored(topic, self._goal[1])
        if not self._source or self._source.topic != topic:
            self._source = Source(self._context.project, topic, self._flow.table)
        if not (partitions := self._share(topic, assigned)):
            if self._membership and self._membership.refusal:
                raise Unavailable(self._membership.refusal)
            self._patience.all_is_well()
            self._stop.wait(0.05)
            return False
        with ExitStack() as stack:
            kind = Windowed if self._flow.window else Passing
            session = kind(self._context, self._flow, self._source, partitions, stack)
            self._follow(session, assigned)
            session.finish()
            return self._is_caught_up(session)

    def _share(self, topic: Topic, assigned: frozenset[int]) -> list[int]:
        """A window needs every partition, so whoever is given the first reads them all."""
        takes_all = self._goal or (self._flow.window and 0 in assigned)
        return [
            at for at in range(topic.partitions) if takes_all or (at in assigned and not self._flow.window)
        ]

    def _follow(self, session: Session, assigned: frozenset[int]) -> None:
        topic, looked = session.source.topic, monotonic()
        session.steps.require_allowed()
        while self._share(topic, assigned) == session.partitions:
            if self._stop.is_set() or self._is_caught_up(session):
                return
            session.step()
            assigned = self._poll()
            if self._membership:
                self._membership.advise(topic.name, session.committed)
            if monotonic() - looked > _LOOK_INTERVAL:
                if self._context.cluster.describe(topic.name) != topic:
                    return  # what the session has read came from the topic that it knew, and is committed
                session.steps.require_allowed()
                self._patience.all_is_well()
                looked = monotonic()

    def _is_stored(self, topic: Topic, ends: Mapping[int, int]) -> bool:
        context = self._context
        oldest = context.cluster.offsets(topic, "oldest")
        stored = stored_positions(context.project, context.cluster, context.job, self._flow, topic)
        return all((positions[at] or oldest[at]) >= end for positions in stored for at, end in ends.items())

    def _is_caught_up(self, session: Session) -> bool:
        return self._goal is not None and all(session.read[at] >= end for at, end in self._goal[1].items())
