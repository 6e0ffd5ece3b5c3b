"""Starts, finds and stops wardens: the processes that each keep one sandbox running."""

import subprocess
import sys
import threading
import time
from contextlib import suppress

import msgspec
import psutil

from reservoir.errors import Unavailable
from reservoir.project import Project
from reservoir.state import LocalState
from reservoir_deploy.logs import last_words
from reservoir_deploy.sandbox.control_groups import sweep
from reservoir_deploy.sandbox.places import SHELL_SOCKET, Place, connect

START_LIMIT = 120
STOP_LIMIT = 40


class Warden(msgspec.Struct, frozen=True):
    pid: int
    port: int  # JupyterLab's, on loopback
    limits: dict[str, str]
    restarts: int


def service(name: str) -> str:
    return f"sandbox-{name}"


def find_warden(state: LocalState, name: str) -> Warden | None:
    announced = state.address(service(name))
    return msgspec.json.decode(announced, type=Warden) if announced else None


def is_running(state: LocalState, name: str) -> bool:
    if find_warden(state, name) and (shell := connect(Place(state, name).sockets / SHELL_SOCKET)):
        shell.close()
        return True
    return False


def start_warden(project: Project, name: str) -> None:
    """Return when the sandbox takes commands. The warden outlives this process."""
    log, deadline = Place(project.state, name).log, time.monotonic() + START_LIMIT
    process = None
    while not is_running(project.state, name):
        if time.monotonic() > deadline or (process and process.returncode is not None):
            raise Unavailable(f"Sandbox {name} did not start. {last_words(log)}")
        if not process and not find_warden(project.state, name):
            with log.open("ab") as output:
                process = subprocess.Popen(
                    [sys.executable, "-P", "-m", "reservoir_deploy.sandbox.warden", str(project.root), name],
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    cwd=project.root,
                    start_new_session=True,
                )
            threading.Thread(target=process.wait, daemon=True).start()
        time.sleep(0.02)


def stop_wardens(state: LocalState, names: list[str]) -> bool:
    """Return when nothing runs in these sandboxes. False if none was running."""
    processes, far = [], [name for name in names if state.is_elsewhere(service(name))]
    for name in far:
        Place(state, name).stop.touch()
    for warden in filter(None, (find_warden(state, name) for name in names if name not in far)):
        with suppress(psutil.NoSuchProcess):
            processes.append(process := psutil.Process(warden.pid))
            process.terminate()
            process.resume()
    deadline = time.monotonic() + STOP_LIMIT
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                if time.monotonic() > deadline:
                    process.kill()
                time.sleep(0.02)
    for name in far:
        while find_warden(state, name) and Place(state, name).stop.exists():  # a new warden removes it
            if time.monotonic() > deadline:
                raise Unavailable(
                    f"Sandbox {name} runs in another container, and did not stop. Stop it there."
                )
            time.sleep(0.02)
    if names:
        sweep()
    return bool(processes or far)
