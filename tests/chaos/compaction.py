"""`reservoir table compact`, again and again, beside the faults."""

import time

from chaos.checkers import Violation
from chaos.workload import TABLE
from support import run_cli

PAUSE = 8


class Compaction:
    def __init__(self, root, outages):
        self._root, self._outages = root, outages
        self.finished = self.failed = 0

    def run(self, stop):
        while not stop.wait(PAUSE):
            began = time.monotonic()
            done = run_cli(self._root, "table", "compact", TABLE, check=False)
            if done.returncode and not self._outages.since(began):
                raise Violation(f"compaction failed though every server was up: {done.stderr}")
            self.finished += not done.returncode
            self.failed += bool(done.returncode)
