"""The processes that run jobs for the scheduler, so that a job's code can end only its own."""

import logging
import os
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path

import msgspec

from reservoir.errors import ReservoirError
from reservoir.jobs.runs import Occasion, Run, StepRun
from reservoir.log_format import LogFormat, log_to
from reservoir.process import lean_process
from reservoir.project import Project, open_project
from reservoir.roles import stop_on_signals


class Orders(msgspec.Struct, frozen=True):
    root: str
    path: str
    occasion: Occasion | None  # None for a streaming job
    answer: int  # file descriptors
    lifeline: int  # a pipe that closes when the scheduler's process ends
    log_format: LogFormat


class Outcome(msgspec.Struct, frozen=True):
    error: str | None = None
    told: bool = False  # the history and the webhook know of the error
    died: bool = False  # the process ended before its work did


class _Outages:
    """Keeps what a worker is waiting out in the file of its answer, as a JSON string."""

    def __init__(self, answer: int) -> None:
        self._answer = answer

    def changed(self, run: Run, step: StepRun | None) -> None:
        if step is None:
            _answer(self._answer, (run.state == "running" and run.error) or "")

    def logged(self, run: Run, step: StepRun | None, line: str) -> None:
        pass


def _answer(file: int, answer: Outcome | str) -> None:
    os.ftruncate(file, 0)
    os.pwrite(file, msgspec.json.encode(answer), 0)


@cache
def _lifeline() -> int:
    return os.pipe()[0]  # the other end stays open, and is never written to


def _end_with_scheduler(lifeline: int) -> None:
    """Left running, a streaming worker would vie with those of the next scheduler for ever."""
    os.read(lifeline, 1)
    os.killpg(0, signal.SIGKILL)


class Child:
    def __init__(self, project: Project, path: Path, occasion: Occasion | None) -> None:
        self._answer = tempfile.TemporaryFile()  # noqa: SIM115 (it lasts until the process ends)
        form = project.settings.stack.log_format
        orders = Orders(str(project.root), str(path), occasion, self._answer.fileno(), _lifeline(), form)
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-u", "-m", __name__, msgspec.json.encode(orders, enc_hook=str).decode()],
            stdin=subprocess.DEVNULL,
            cwd=project.root,
            pass_fds=[orders.answer, orders.lifeline],
            process_group=0,
        )
        self.pid = self._process.pid

    def outcome(self, stop: threading.Event, grace: float, on_outage: Callable[[str], None]) -> Outcome:
        """Wait for its end. Once `stop` is set it is asked to finish, and killed after `grace` seconds.

        `on_outage` is told again and again what a worker is waiting out, which is mostly nothing.
        """
        while self._process.poll() is None and not stop.wait(0.1):
            with suppress(msgspec.DecodeError):
                on_outage(msgspec.json.decode(self._answered(), type=str))
        self._process.terminate()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(grace)
        self._process.kill()
        status = self._process.wait()
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.pid, signal.SIGKILL)  # what it started, which might hold the job's lock
        with self._answer, suppress(msgspec.DecodeError):
            return msgspec.json.decode(self._answered(), type=Outcome)
        how = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
        return Outcome(f"Its process {how}. See `reservoir logs jobs`.", died=True)

    def _answered(self) -> bytes:
        return os.pread(file := self._answer.fileno(), os.fstat(file).st_size, 0)


def _work(orders: Orders) -> Outcome:
    from reservoir.jobs.launch import launch, launch_stream
    from reservoir.jobs.loader import read_job

    try:
        project, job = open_project(orders.root), read_job(Path(orders.path))
        if orders.occasion is None:
            stop, outages = stop_on_signals(threading.Event()), _Outages(orders.answer)
            launch_stream(project, job, stop, progress=False, webhook=False, also=[outages])
            return Outcome()
        return Outcome(launch(project, job, orders.occasion, progress=False).error, told=True)
    except (ReservoirError, OSError) as error:
        return Outcome(str(error))


def _name_after(job: str, record: logging.LogRecord) -> bool:
    record.name = job
    return True


def _main(orders: Orders) -> None:
    lean_process()
    (handler := logging.StreamHandler()).addFilter(partial(_name_after, Path(orders.path).stem))
    log_to(handler, orders.log_format, "jobs")
    logging.getLogger().setLevel(logging.WARNING)
    threading.Thread(target=_end_with_scheduler, args=[orders.lifeline], daemon=True).start()
    os.set_inheritable(orders.answer, False)
    _answer(orders.answer, _work(orders))
    last_resort = threading.Timer(5, os._exit, [0])  # for a thread that a step left running
    last_resort.daemon = True
    last_resort.start()


if __name__ == "__main__":
    _main(msgspec.json.decode(sys.argv[1], type=Orders))
