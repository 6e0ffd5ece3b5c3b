"""The time, CPU and memory that a command and all its descendants take."""

import os
import signal
import subprocess
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

SAMPLE_INTERVAL = 0.1


@dataclass(frozen=True)
class Command:
    arguments: Sequence[str | Path]
    environment: Mapping[str, str]  # added to ours


@dataclass(frozen=True)
class Usage:
    status: int
    started_at: float  # on the clock that dates files
    seconds: float
    cpu_seconds: float  # user and system
    peak_bytes: int  # the highest sum of resident set sizes
    peak_distinct_bytes: int  # the same, with the libraries that they share counted once


def measure(command: Command, log: Path) -> Usage:
    """Run a command in the folder of `log`, which takes its output. No process outlives the call."""
    started_at, start = time.time(), time.perf_counter()
    with log.open("wb") as output:
        process = subprocess.Popen(
            command.arguments,
            env={**os.environ, **command.environment},
            cwd=log.parent,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    sampler = _Sampler(process.pid)
    sampler.start()
    try:
        _, status, reaped = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
    finally:
        sampler.stop()
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
    # The kernel's count omits children that nobody waited for, and the samples omit last moments.
    cpu_seconds = max(reaped.ru_utime + reaped.ru_stime, sum(sampler.cpu_seconds.values()))
    return Usage(
        process.returncode, started_at, seconds, cpu_seconds, sampler.peak_bytes, sampler.peak_distinct_bytes
    )


class _Sampler(threading.Thread):
    def __init__(self, pid: int) -> None:
        super().__init__(daemon=True)
        self.peak_bytes = self.peak_distinct_bytes = 0
        self.cpu_seconds: dict[psutil.Process, float] = {}
        self._root = psutil.Process(pid)
        self._finished = threading.Event()

    def run(self) -> None:
        before = {self._root}
        with suppress(psutil.NoSuchProcess):
            while not self._finished.wait(SAMPLE_INTERVAL):
                now = {self._root, *self._root.children(recursive=True)}
                # Between fork and exec a child shows all of its parent's memory, so newcomers wait a turn.
                resident, mapped = zip((0, 0), *map(self._sample, now & before), strict=True)
                self.peak_bytes = max(self.peak_bytes, sum(resident))
                self.peak_distinct_bytes = max(
                    self.peak_distinct_bytes, sum(resident) - sum(mapped) + max(mapped)
                )
                before = now

    def stop(self) -> None:
        self._finished.set()
        self.join()

    def _sample(self, process: psutil.Process) -> tuple[int, int]:
        """Note a process's CPU time, and return its resident bytes and those of them that map files."""
        try:
            times = process.cpu_times()
            self.cpu_seconds[process] = times.user + times.system
            memory = process.memory_info()
            return memory.rss, memory.shared
        except psutil.NoSuchProcess:
            return 0, 0
