"""Start, watch and stop a project's stack from another process."""

import contextlib
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence

import msgspec
import psutil

from reservoir.errors import ReservoirError
from reservoir.project import Project
from reservoir.state import LocalState
from reservoir_deploy.child import Child
from reservoir_deploy.lock import AlreadyUp, claim
from reservoir_deploy.logs import last_words, log_file
from reservoir_deploy.sandbox.wardens import stop_wardens
from reservoir_deploy.status import (
    KAFKA,
    START_LIMIT,
    SUPERVISOR,
    Status,
    forget_dead_copies,
    read_status,
    read_supervised,
)
from reservoir_deploy.worker import check_role

STOP_LIMIT = 150.0  # the supervisor's own limits, one service after another, add up to less

Only = Sequence[str] | None


def status(project: Project) -> Status:
    return read_status(project.state)


def start(project: Project, only: Only = None) -> bool:
    """Start a stack that outlives this process, and return when it is ready. False if it was up already."""

    def launch(command: list[str], pipe: int) -> Callable[[], None]:
        with log_file(project.state, SUPERVISOR).open("ab") as log:
            process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=project.root,
                pass_fds=[pipe],
                start_new_session=True,
            )
        threading.Thread(target=process.wait, daemon=True).start()  # so that it leaves no zombie

        def end() -> None:
            process.terminate()
            process.wait()

        return end

    return _bring_up(project, only, launch) is not None


@contextlib.contextmanager
def running(project: Project, only: Only = None) -> Iterator[None]:
    """A ready stack that ends with the block or with this process. One that was up already is left alone."""

    def launch(command: list[str], pipe: int) -> Callable[[], None]:
        child = Child(command, log_file(project.state, SUPERVISOR), cwd=project.root, inherit=[pipe])

        def end() -> None:
            try:
                child.terminate()
                child.wait(STOP_LIMIT)
            finally:
                child.kill()

        return end

    end = _bring_up(project, only, launch)
    try:
        yield
    finally:
        if end:
            end()


def stop(project: Project) -> bool:
    """Return when no process of `up` is left; copies that run alone go on. False if there was none."""
    return stop_by_state(project.state)


def stop_by_state(state: LocalState) -> bool:
    """Like `stop`, for a project whose settings may be unreadable."""
    if state.is_elsewhere(SUPERVISOR):
        raise ReservoirError(
            "The stack was started in another container or on another machine. Stop it there."
        )
    if pid := read_supervised(state).pid:
        with contextlib.suppress(psutil.NoSuchProcess):
            _end_supervisor(psutil.Process(pid))
    with contextlib.suppress(AlreadyUp), claim(state):
        pass
    forget_dead_copies(state)
    are_kept = any(role.name == "sandboxes" and role.host for role in read_status(state).roles)
    return stop_wardens(state, [] if are_kept else state.names_in("sandboxes")) or pid is not None


def prepare(project: Project, only: Only) -> None:
    """Check the names in `only` and fetch Kafka, here, where the user sees the progress."""
    for name in only or ():
        check_role(name)
    if only is None or KAFKA in only:
        from reservoir_deploy.broker import obstacle

        if reason := obstacle(project):
            raise ReservoirError(reason)


def _bring_up(
    project: Project, only: Only, launch: Callable[[list[str], int], Callable[[], None]]
) -> Callable[[], None] | None:
    """Launch a supervisor and return the way to end it; None if another one is running."""
    while not _is_up(project, only):
        prepare(project, only)
        reading, writing = os.pipe()
        orders = msgspec.json.encode([str(project.root), only, writing]).decode()
        with os.fdopen(reading, "rb") as answers, contextlib.ExitStack() as unless_ready:
            with os.fdopen(writing, "wb"):
                end = launch([sys.executable, "-P", "-m", "reservoir_deploy.supervisor", orders], writing)
            unless_ready.callback(end)
            if not (line := answers.readline()):
                log = log_file(project.state, SUPERVISOR)
                raise ReservoirError(f"The supervisor died before the stack was ready. {last_words(log)}")
            answer = msgspec.json.decode(line, type=str)
            if answer == "ready":
                unless_ready.pop_all()
                return end
            if answer != "taken":
                raise ReservoirError(answer)
    return None


def _is_up(project: Project, only: Only) -> bool:
    """Wait for a stack that is starting or stopping, and refuse one that lacks what is asked for."""
    deadline = time.monotonic() + START_LIMIT + STOP_LIMIT
    while (now := read_supervised(project.state)).state in ("starting", "stopping"):
        if time.monotonic() > deadline:
            raise AlreadyUp(str(now.pid))
        time.sleep(0.05)
    if now.only is not None and (only is None or not set(only) <= set(now.only)):
        raise ReservoirError(
            f"This project is already up with only {', '.join(now.only)}. "
            "To start other roles, run `reservoir down` first."
        )
    return now.state == "running"


def _end_supervisor(process: psutil.Process) -> None:
    deadline = time.monotonic() + STOP_LIMIT
    try:
        process.terminate()
    except psutil.AccessDenied:
        raise ReservoirError(
            f"The stack was started by {process.username()}. Stop it as that user."
        ) from None
    process.resume()
    while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
        if time.monotonic() > deadline:
            process.kill()
        time.sleep(0.02)
