"""Keeps one sandbox running for as long as its record says so, and serves its gateway and notebook.

It needs no stack. The sandbox dies with it, however it ends.
"""

import logging
import logging.handlers
import os
import select
import shutil
import socket
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import IO

import msgspec
from filelock import FileLock

from reservoir.durable import replace_file
from reservoir.errors import ReservoirError, Unavailable
from reservoir.log_format import log_to
from reservoir.process import lean_process
from reservoir.project import Project, open_project
from reservoir.roles import Duty, stop_on_signals
from reservoir_deploy.keeper import LOG_LIMIT
from reservoir_deploy.ports import listen, port_of
from reservoir_deploy.sandbox.gateway import warm_up
from reservoir_deploy.sandbox.places import HOME, LIBRARIES, OURS, PYTHON, REPOSITORY, SOCKETS, Place
from reservoir_deploy.sandbox.records import get_sandbox
from reservoir_deploy.sandbox.running import run_inside
from reservoir_deploy.sandbox.runtimes import Mount
from reservoir_deploy.sandbox.wardens import STOP_LIMIT, Warden, is_running, service

INTERVAL = 0.5
LONGEST_PAUSE = 30
# Without the requested packages, so that a broken one cannot take the shell away.
_AGENT = (
    f"import sys; sys.path += {[OURS, LIBRARIES]}; import reservoir_deploy.sandbox.agent as it; it.main()"
)

log = logging.getLogger("sandbox")


class _Watch:
    def __init__(self, project: Project, name: str, stop: threading.Event) -> None:
        self._project, self._name, self._stop = project, name, stop
        self._place = Place(project.state, name)
        self._announced = ExitStack()
        self._has_run = False

    def keep(self) -> None:
        """Gives up only on a sandbox that never came up, so that whoever started it hears why."""
        with FileLock(self._place.folder / "warden.lock", timeout=STOP_LIMIT), self._announced:
            self._place.stop.unlink(missing_ok=True)
            port = self._serve_notebook()
            restarts, pause = 0, 0.0
            while self._wanted(pause):
                began = time.monotonic()
                if (status := self._run(port, restarts)) is None or not self._has_run:
                    return
                log.warning("Sandbox %s ended with status %s. Starting it again", self._name, status)
                restarts += 1
                pause = min(2 * pause + 0.1, LONGEST_PAUSE) if time.monotonic() < began + 10 else 0

    def _run(self, port: int, restarts: int) -> int | None:
        """The exit status; None if we ended it."""
        place, description = self._place, get_sandbox(self._project, self._name).description
        if place.sockets.exists():  # the last run may have left anything there
            place.sockets.chmod(0o700)
            shutil.rmtree(place.sockets, ignore_errors=True)
        folders = {HOME: place.home, REPOSITORY: place.repository, SOCKETS: place.sockets}
        with run_inside(
            self._project,
            description,
            [PYTHON, "-ISc", _AGENT],
            mounts=[Mount(target, source, writable=True) for target, source in folders.items()],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        ) as run:
            (copier := threading.Thread(target=_log_lines, args=(run.process.stdout,), daemon=True)).start()
            facts = msgspec.json.encode(Warden(os.getpid(), port, run.limits, restarts)).decode()
            self._announced.enter_context(self._project.state.announce(service(self._name), facts))
            while run.process.poll() is None:
                if not self._has_run and is_running(self._project.state, self._name):
                    self._has_run = True
                    threading.Thread(target=warm_up, args=(self._project, description), daemon=True).start()
                if not self._wanted(INTERVAL if self._has_run else 0.05):
                    return None
            copier.join(5)
            return run.process.returncode

    def _wanted(self, pause: float) -> bool:
        """Whether the sandbox should still run, after a pause."""
        if self._stop.wait(pause) or self._place.stop.exists() or not self._place.folder.exists():
            return False
        with suppress(Unavailable):  # a busy store costs nobody their work; grants end by themselves
            if (state := get_sandbox(self._project, self._name).state(datetime.now(UTC))) != "approved":
                log.info("Sandbox %s is %s", self._name, state)
                return False
        return True

    def _serve_notebook(self) -> int:
        """Open pages should find it on the same port again, and never find another sandbox there."""
        file = self._place.folder / "port"
        ports = {each: int(each.read_text()) for each in self._place.folder.parent.glob("*/port")}
        listener = listen(ports.pop(file, 0))
        while port_of(listener) in ports.values():
            with listener:
                listener = listen()
        replace_file(file, str(port_of(listener)).encode())
        threading.Thread(target=self._proxy, args=(listener,), daemon=True).start()
        return port_of(listener)

    def _proxy(self, listener: socket.socket) -> None:
        select.select([listener], [], [])  # a sandbox that nobody opens need not load a web server
        from reservoir.web import serve
        from reservoir_deploy.sandbox.notebook import Notebook

        serve(Notebook(self._project, self._name), Duty(listener=listener))


def _log_lines(output: IO[bytes]) -> None:
    with suppress(ValueError):  # it is closed when the run ends
        while line := output.readline(2000):
            log.info("%s", repr(line.rstrip())[2:-1])


def main(root: str, name: str) -> None:
    lean_process()
    project = open_project(Path(root))
    path = Place(project.state, name).log
    handler = logging.handlers.RotatingFileHandler(path, maxBytes=LOG_LIMIT, backupCount=1)
    log_to(handler, project.settings.stack.log_format, "sandboxes")
    _Watch(project, name, stop_on_signals(threading.Event())).keep()


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except (ReservoirError, OSError) as error:
        print(error, flush=True)
    os._exit(0)  # a query or a request that is still being answered must not hold us
