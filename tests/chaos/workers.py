"""The persister's processes."""

import os
import sys
from pathlib import Path

import psutil

from chaos.rigged import UNFENCED
from chaos.workload import TABLE
from reservoir_deploy.child import Child


class Worker(Child):
    """One `reservoir persist`, with a folder for its traps and its log."""

    def __init__(self, folder, project, fenced, arguments):
        folder.mkdir(parents=True)
        self.folder, self.log = folder, folder / "log"
        self.log.touch()
        if not fenced:
            (folder / UNFENCED).touch()
        topic = project.settings.tables[TABLE].topic
        command = [sys.executable, "-m", "chaos.rigged", folder, "--project", project.root, "persist", topic]
        path = os.pathsep.join(filter(None, [str(Path(__file__).parents[1]), os.environ.get("PYTHONPATH")]))
        super().__init__([*map(str, command), *arguments], self.log, env={"PYTHONPATH": path})

    def __str__(self):
        return f"worker {self.folder.name}"

    @property
    def process(self):
        return psutil.Process(self.pid)

    def count(self, *events):
        log = self.log.read_bytes()
        return sum(log.count(f"<{event}>\n".encode()) for event in events)

    def set_trap(self, moment, action, share):
        draft = self.folder / "draft"
        draft.write_text(f"{action} {share}")
        draft.rename(self.folder / moment)


class Workers:
    def __init__(self, folder, project, fenced):
        self._folder, self._project, self._fenced = folder, project, fenced
        self.members = []  # of the consumer group; none may end unless a fault ends it
        self.started = []

    def start(self, *arguments):
        worker = Worker(self._folder / str(len(self.started)), self._project, self._fenced, arguments)
        self.started.append(worker)
        return worker

    def join(self):
        self.members.append(self.start())
        return self.members[-1]

    def count(self, *events):
        return sum(worker.count(*events) for worker in self.started)

    def close(self):
        for worker in self.started:
            worker.kill()
