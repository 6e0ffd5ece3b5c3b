"""What a fault acts on, and how it waits. A wait that runs out is a stall, which is a violation."""

import math
import random
import time
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from chaos.checkers import Violation
from chaos.workers import Workers

SESSION = 1.0  # `persist.session_timeout`
STALL = 90
RECONNECTING = 5


class Outages:
    """When a server or the disk was unusable, which excuses a failed query or compaction."""

    def __init__(self):
        self._until = -math.inf

    @contextmanager
    def one(self):
        self._until = math.inf
        try:
            yield
        finally:
            self._until = time.monotonic() + RECONNECTING

    def since(self, moment):
        return self._until > moment


@dataclass
class Scene:
    random: random.Random
    workers: Workers
    partitions: int
    broker: Any
    registry: Any
    storage: Any  # a disk, or HDFS
    outages: Outages = field(default_factory=Outages)
    watched: list = field(default_factory=list)  # futures of the loops that run beside the faults
    _busy: list = field(default_factory=list)

    def until(self, what, condition):
        deadline = time.monotonic() + STALL
        while not (value := condition()):
            for loop in self.watched:
                if loop.done():
                    loop.result()
            for worker in self.workers.members:
                if (status := worker.poll()) is not None:
                    raise Violation(f"{worker} ended by itself with status {status}; see {worker.log}")
            if time.monotonic() > deadline:
                raise Violation(f"stalled: waited {STALL} s until {what}")
            time.sleep(0.02)
        return value

    def more(self, what, count):
        before = count()
        self.until(what, lambda: count() > before)

    def victim(self):
        """A worker that committed during the last recovery, and so had partitions just now."""
        busy = self._busy or self.workers.members
        return busy[int(self.random.random() * len(busy))]  # one draw, however many there are

    def all_under_way(self):
        for worker in self.workers.members:
            self.until(f"{worker} commits", lambda worker=worker: worker.count("committed"))

    def recovery(self):
        """Wait until the group has committed new records of every partition."""

        def moves():
            members = self.workers.members
            return [sum(each.count(f"moved {at}") for each in members) for at in range(self.partitions)]

        before, commits = moves(), {worker: worker.count("committed") for worker in self.workers.members}
        self.until("every partition moves on", lambda: all(map(int.__gt__, moves(), before)))
        self._busy = [worker for worker, count in commits.items() if worker.count("committed") > count]

    def pause(self, longest):
        time.sleep(self.random.uniform(0, longest))
