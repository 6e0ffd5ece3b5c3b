"""`reservoir table compact`, again and again, beside the faults."""

import time

from chaos.checkers import Violation
from chaos.workload import TABLE
from reservoir_deploy.child import Child
from support import cli_command

PAUSE = 8


class Compaction:
    def __init__(self, root, outages):
        self._root, self._outages = root, outages
        self.finished = self.failed = 0

    def run(self, stop):
        log = self._root / "compaction.log"
        while not stop.wait(PAUSE):
            began = time.monotonic()
            process = Child(cli_command(self._root, "table", "compact", TABLE), log)
            status = process.wait()
            process.kill()
            if status and not self._outages.since(began):
                raise Violation(f"compaction failed though every server was up; see {log}")
            self.finished += not status
            self.failed += bool(status)
