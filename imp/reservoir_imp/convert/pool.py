"""Converts files in worker processes, so that a hang, a crash or a zip bomb costs one file alone."""

import os
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from multiprocessing import Pipe
from pathlib import Path
from typing import Self

import msgspec
import psutil

from reservoir.errors import ReservoirError
from reservoir_imp.convert import limits
from reservoir_imp.convert.draft import corrupt, too_large
from reservoir_imp.convert.formats import format_of
from reservoir_imp.model import Converted

_AHEAD = 16  # files per worker that may be done before the caller asks for them
_UNCAUGHT_ERROR = 1  # Python's exit status. A worker catches every error that a file can cause
# With -P, no file in the current folder is taken for a module.
_COMMAND = [sys.executable, "-P", "-W", "ignore", "-m", "reservoir_imp.convert.worker"]


class _Worker:
    def __init__(self) -> None:
        self.pipe, theirs = Pipe()
        with theirs:
            self.process = subprocess.Popen(
                [*_COMMAND, str(theirs.fileno())],
                stdin=subprocess.PIPE,  # never written: its end is the worker's
                stdout=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                process_group=0,  # Ctrl-C is for the parent
            )

    def convert(self, path: Path, seconds: float) -> Converted:
        self.pipe.send_bytes(os.fsencode(path.absolute()))
        if not self.pipe.poll(seconds):
            raise TimeoutError
        return msgspec.msgpack.decode(self.pipe.recv_bytes(), type=Converted)

    def end(self) -> int:
        with self.process, self.pipe:
            self.process.kill()
        return self.process.returncode


class Converters:
    """Up to `workers` processes, each started when a file first needs it. Threads may share them."""

    def __init__(self, workers: int = 1) -> None:
        self.seconds = limits.SECONDS
        self._ahead = workers * _AHEAD
        self._threads = ThreadPoolExecutor(workers, "convert")
        self._workers: dict[int, _Worker] = {}  # by the thread that talks to each
        self._lock = threading.Lock()
        self._closed = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._closed = True
            for worker in self._workers.values():
                worker.process.kill()
        self._threads.shutdown(cancel_futures=True)
        while self._workers:
            self._workers.popitem()[1].end()

    def convert(self, paths: Iterable[Path]) -> Iterator[Converted]:
        """One result for each path, in order. A bad file gets a status, and raises nothing."""
        pending: deque[Future[Converted]] = deque()
        for path in paths:
            pending.append(self._threads.submit(self._convert, Path(path)))
            if len(pending) > self._ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()

    def cpu_seconds(self) -> float:
        """What the living processes have used."""
        seconds = 0.0
        for worker in self._workers.copy().values():
            with suppress(psutil.Error):
                seconds += sum(psutil.Process(worker.process.pid).cpu_times()[:2])
        return seconds

    def _convert(self, path: Path) -> Converted:
        for _ in range(2):  # a worker may have died through no fault of this file
            worker = self._worker()
            try:
                return worker.convert(path, self.seconds)
            except TimeoutError:
                self._retire()
                return too_large(f"Reading the file took over {self.seconds:g} s").of(format_of(path.name))
            except (EOFError, OSError):
                worker.process.wait()  # its pipe closes a moment before it has a status
                if (status := self._retire()) == _UNCAUGHT_ERROR:
                    remedy = "Its error is shown above. Install Reservoir again if a library is missing."
                    raise ReservoirError(f"A document converter cannot run. {remedy}") from None
        return corrupt(f"it crashed its reader, with status {status}").of(format_of(path.name))

    def _worker(self) -> _Worker:
        with self._lock:
            if self._closed:
                raise ReservoirError("The document converters were stopped before this file was read.")
            if (thread := threading.get_ident()) not in self._workers:
                self._workers[thread] = _Worker()
            return self._workers[thread]

    def _retire(self) -> int:
        with self._lock:
            return self._workers.pop(threading.get_ident()).end()
