"""Calls frozen code in its isolation. Nothing that it says is trusted."""

import os
import subprocess
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from time import monotonic

import pyarrow as pa

from reservoir.bad_records import BadRecords
from reservoir.errors import Forbidden, ReservoirError, Unavailable
from reservoir.project import Project
from reservoir_deploy.sandbox.environment import provision
from reservoir_deploy.sandbox.model import Description
from reservoir_deploy.sandbox.places import ENVIRONMENT, PACKAGES, PYTHON
from reservoir_deploy.sandbox.promotion import exchange
from reservoir_deploy.sandbox.promotion.exchange import Say
from reservoir_deploy.sandbox.promotion.freezing import Frozen
from reservoir_deploy.sandbox.running import run_inside
from reservoir_deploy.sandbox.runtimes import Mount

MOST_LINES, LONGEST_LINE = 1000, 2000  # of output in an hour, and in bytes
LOOK_INTERVAL = 1.0
_FAILURES = {Say.RAISED: BadRecords, Say.FORBIDDEN: Forbidden, Say.UNAVAILABLE: Unavailable}


@dataclass(frozen=True)
class Host:
    project: Project
    description: Description
    process: subprocess.Popen[bytes]
    threads: ThreadPoolExecutor

    def call(self, given: bytes | pa.Buffer, wanted: Say, meanwhile: Callable[[], None]) -> bytes:
        """Raises `BadRecords` if the code fails on these rows. After any other error, call it no more."""
        limit = self.project.settings.sandbox.job_time
        answer, began = self.threads.submit(self._exchange, given), monotonic()
        while not wait([answer], LOOK_INTERVAL).done:
            meanwhile()
            if monotonic() - began > limit:
                raise ReservoirError(
                    f"The code took over {limit:g} s. Mend it, or ask an administrator to raise `sandbox.job_time`."
                )
        say, body = answer.result()
        if say != wanted:
            raise next((kind for key, kind in _FAILURES.items() if key == say), ReservoirError)(_text(body))
        return body

    def _exchange(self, given: bytes | pa.Buffer) -> tuple[int, bytes]:
        assert self.process.stdin and self.process.stdout
        try:
            exchange.send(self.process.stdin, Say.CALL, given)
            return exchange.receive(self.process.stdout, self.project.settings.access.result_size)
        except (EOFError, OSError):
            with suppress(OSError):
                self.process.stdin.close()  # else closing it later would try the write again
            raise ReservoirError(
                "The code's process ended without an answer. `reservoir job logs` has its output. With none, it "
                f"most likely needed more than the sandbox's {self.description.memory >> 20:,} MB of memory."
            ) from None


@contextmanager
def hosted(
    project: Project,
    frozen: Frozen,
    task: tuple[str, str, bool],
    log: Callable[[str], None],
    read: set[str] | None = None,
) -> Iterator[Host]:
    """`task` holds the arguments of `hosting.serve`."""
    command = [PYTHON, "-Pum", f"{__package__}.hosting", task[0], task[1], "input" * task[2]]
    mounts = [
        Mount(ENVIRONMENT, frozen.environment),
        Mount(PACKAGES, frozen.packages),
        Mount(exchange.ARCHIVE, frozen.archive),
    ]
    with frozen.held() as description, ThreadPoolExecutor(2, "promoted") as threads:
        provision(project, description, frozen)
        output, errors = os.pipe()  # not the process's own, which would be closed with its last lines unread
        threads.submit(_relay, output, log)
        inside = partial(run_inside, project, description, command, mounts=mounts, read=read)
        with (
            suppress(BrokenPipeError),  # a call that was cut short is flushed when its pipe is closed
            os.fdopen(errors, "wb") as stderr,
            inside(stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=stderr) as run,
        ):
            yield Host(project, description, run.process, threads)


def _relay(pipe: int, log: Callable[[str], None]) -> None:
    lines, since = 0, monotonic()
    with os.fdopen(pipe, "rb") as output:
        for line in iter(partial(output.readline, LONGEST_LINE), b""):
            if monotonic() - since > 3600:
                lines, since = 0, monotonic()
            if (lines := lines + 1) <= MOST_LINES:
                log(_text(line))
            elif lines == MOST_LINES + 1:
                log(f"The code has printed {MOST_LINES:,} lines. The rest of this hour's are dropped.")


def _text(said: bytes) -> str:
    text = said[:LONGEST_LINE].decode(errors="replace").rstrip()
    return "".join(letter if letter.isprintable() else " " for letter in text)
