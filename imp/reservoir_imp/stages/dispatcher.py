"""Sends what the ledger waits for through the stages, and sees that it arrives."""

import threading
import time

from reservoir.meters import Progress, interval, readings
from reservoir_imp.entries import Position
from reservoir_imp.search.indexing import update_index
from reservoir_imp.stages.agents import Agents
from reservoir_imp.stages.changes import WRITING
from reservoir_imp.stages.ledger import File, Ledger, open_ledger
from reservoir_imp.stages.parcels import Parcels
from reservoir_imp.stages.pipeline import STAGES, Tools, batches
from reservoir_imp.stages.watcher import Watcher

PARCEL = 32  # documents
TICK = 0.05
_TURNS = 100
PATIENCE = 1.0  # seconds for an agent to pick a parcel up


class Dispatcher:
    """Few parcels are out at a time, and the newest files go first, so a backlog does not delay a new file."""

    def __init__(self, tools: Tools, parcels: Parcels, agents: Agents, watcher: Watcher) -> None:
        self._tools, self._parcels, self._agents, self._watcher = tools, parcels, agents, watcher
        self._workers = tools.project.settings.imp.workers
        self._done, self._count_at = 0, 0.0
        self.progress: dict[str, Progress] = {}  # in documents, for any thread
        self._out: dict[str, list[File]] = {}
        self._indexed: Position | None = None
        parcels.discard_all()

    def dispatch(self, stop: threading.Event) -> None:
        """Work for a while. More is sent only once the index has what has arrived."""
        with open_ledger(self._tools.project) as ledger:
            for _ in range(_TURNS):
                for name in [name for name in self._out if not self._parcels.locate(name)]:
                    self._done += len(self._out[name])
                    self._look_again(ledger, self._out.pop(name))
                self._send(ledger)
                self._take_stock(ledger)
                if (position := ledger.entries.position()) != self._indexed:
                    update_index(self._tools.project)
                    self._indexed = position
                elif stop.wait(TICK):
                    return

    def carry(self) -> None:
        """Run the stages here for parcels that no agent takes: Kafka is away, or a worker has died."""
        for name in reversed(list(self._out)):
            if (found := self._parcels.locate(name)) and (
                found[1] > PATIENCE or not self._agents.are_working
            ):
                for stage in range(found[0], len(STAGES)):
                    if not self._parcels.advance(self._tools, name, stage):
                        break

    def _send(self, ledger: Ledger) -> None:
        most = 2 * self._workers + 2
        if (room := most - len(self._out)) <= 0:
            return
        out = {(file.id, file.version) for files in self._out.values() for file in files}
        restless = self._watcher.changes.restless()
        newest = ledger.in_state("waiting", most * PARCEL + len(restless), self._watcher.unseen)
        waiting = [
            file for file in newest if (file.id, file.version) not in out and file.path not in restless
        ]
        for files in list(batches(waiting, PARCEL))[:room]:
            self._out[name := self._parcels.pack(files)] = files
            self._agents.offer(name)

    def _take_stock(self, ledger: Ledger) -> None:
        """The lag is in the ledger: the stages' topics only ever hold the few parcels that are out."""
        project = self._tools.project
        if not self._out:
            self.progress["documents"] = Progress(self._done, 0)
        elif time.monotonic() >= self._count_at:
            self._count_at = time.monotonic() + interval(project.settings.scaling) / 2
            self._workers = max(project.settings.imp.workers, len(readings(project, "marketplace")))
            width = min(len(self._out), self._agents.lanes) if self._agents.are_working else 1
            waiting = ledger.count("waiting", self._watcher.unseen)
            self.progress["documents"] = Progress(self._done, waiting, width=width)

    def _look_again(self, ledger: Ledger, files: list[File]) -> None:
        """A file that came back unread has changed since the scan, perhaps with no event."""
        for file in files:
            if ledger.get(file.id) == file:
                self._watcher.changes.touch(file.path, WRITING)
