"""Runs a command in a fresh copy of a sandbox's environment, with its limits and a gateway of its own."""

import fcntl
import os
import secrets
import subprocess
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO

import psutil

from reservoir.durable import replace_file
from reservoir.errors import ReservoirError
from reservoir.inside import GATEWAY
from reservoir.project import Project
from reservoir_deploy.sandbox.control_groups import ControlGroups
from reservoir_deploy.sandbox.environment import specify
from reservoir_deploy.sandbox.gateway import gateway
from reservoir_deploy.sandbox.model import Description
from reservoir_deploy.sandbox.places import HOME, Place
from reservoir_deploy.sandbox.runtimes import (
    PROCESSES,
    Mount,
    Specification,
    account,
    bubblewrap_command,
    docker_command,
    program,
)
from reservoir_deploy.sandbox.software import INTERPRETER, python, system

Stream = int | IO[bytes] | None
METER_INTERVAL = 1.0


@dataclass(frozen=True)
class Run:
    process: subprocess.Popen[bytes]  # it ends with the command, and has its exit status
    limits: dict[str, str]  # what holds each of cpu, memory and processes
    cpu_seconds: Callable[[], float]


@contextmanager
def run_inside(
    project: Project,
    description: Description,
    command: Sequence[str],
    *,
    mounts: Sequence[Mount] = (),
    variables: Mapping[str, str] | None = None,
    stdin: Stream = subprocess.DEVNULL,
    stdout: Stream = None,
    stderr: Stream = None,
    read: set[str] | None = None,
) -> Iterator[Run]:
    """Call `provision` first. Whatever still runs inside is killed when the block or this thread ends.

    The home is empty and in memory, unless `mounts` holds one. The folder of a writable mount is made and
    handed to the sandbox's account. It may leave links there, and it can open again any file that it gets
    as a stream, so prefer pipes. CPU time is added to the sandbox's, and the tables that it queries to `read`.
    """
    place = Place(project.state, description.name)
    for mount in mounts:
        if mount.writable and mount.source:
            mount.source.mkdir(exist_ok=True)
            os.chown(mount.source, *account())
            mount.source.chmod(0o700)  # an earlier run may have locked itself out
    with ExitStack() as held:
        folder = Path(held.enter_context(tempfile.TemporaryDirectory(prefix="gateway-", dir=place.folder)))
        held.enter_context(
            gateway(project, description, folder / GATEWAY.name, set() if read is None else read)
        )
        mounts = [*mounts, Mount(str(GATEWAY.parent), folder)]
        spec = specify(project, description, command, mounts, variables or {})
        run = held.enter_context(isolated(project, spec, stdin, stdout, stderr))
        held.enter_context(_metered(place, run))
        yield run


def check_isolation(project: Project) -> dict[str, str]:
    """Run Python in isolation, and return the limits that were in force."""
    mounts = [*system().mounts, *python().mounts, Mount(HOME, writable=True)]
    spec = Specification("trial", mounts, {}, [str(INTERPRETER), "-ISc", ""], 1, 2**30)
    with isolated(project, spec, subprocess.DEVNULL, subprocess.DEVNULL, subprocess.PIPE) as run:
        complaint = " ".join(run.process.communicate()[1].decode(errors="replace").split())
    if run.process.returncode:
        remedy = "Check that the Docker engine runs, and that you may use it"
        if project.settings.sandbox.runtime == "bubblewrap":
            remedy = "It needs bubblewrap 0.8 or newer, and user namespaces for ordinary users"
        raise ReservoirError(
            f"A sandbox never runs without isolation, and {project.settings.sandbox.runtime} fails here: "
            f"{complaint.rstrip('.') or f'status {run.process.returncode}'}. {remedy}."
        )
    return run.limits


@contextmanager
def isolated(
    project: Project, spec: Specification, stdin: Stream, stdout: Stream, stderr: Stream
) -> Iterator[Run]:
    def start(command: list[str], variables: Mapping[str, str]) -> subprocess.Popen[bytes]:
        return subprocess.Popen(
            command, env=variables, stdin=stdin, stdout=stdout, stderr=stderr, start_new_session=True
        )

    settings = project.settings.sandbox
    with (
        _on_docker(spec, settings.image, start)
        if settings.runtime == "docker"
        else _on_bubblewrap(spec, start) as run
    ):
        yield run


_Start = Callable[[list[str], Mapping[str, str]], subprocess.Popen[bytes]]


@contextmanager
def _on_bubblewrap(spec: Specification, start: _Start) -> Iterator[Run]:
    groups = ControlGroups(spec.cpu, spec.memory)
    limits = {"cpu": "none", "memory": "each process", "processes": "resource limit"}
    limits |= dict.fromkeys(groups.limited, "control group")
    # Set inside, the number of processes is counted for this sandbox alone.
    bounds = [f"--nproc={PROCESSES}", "--core=0"] + [f"--data={spec.memory}"] * (
        "memory" not in groups.limited
    )
    spec = replace(spec, command=["prlimit", *bounds, "--", *spec.command])

    def cpu_seconds() -> float:
        return groups.cpu_seconds() or _family_seconds(process.pid)

    try:
        with start(bubblewrap_command(spec, groups.folders), spec.variables) as process:
            try:
                yield Run(process, limits, cpu_seconds)
            finally:
                _kill(process)
    finally:
        groups.remove()


@contextmanager
def _on_docker(spec: Specification, image: str, start: _Start) -> Iterator[Run]:
    container = f"reservoir-{spec.hostname}-{secrets.token_hex(4)}"

    def docker(*arguments: str) -> bytes:
        return subprocess.run(
            [program("docker"), *arguments, container], capture_output=True, check=False
        ).stdout

    def cpu_seconds() -> float:
        pid = int(docker("inspect", "--format", "{{.State.Pid}}").strip() or 0)
        return _family_seconds(pid) if pid else 0

    with start(docker_command(spec, container, image), os.environ) as process:
        try:
            yield Run(process, dict.fromkeys(("cpu", "memory", "processes"), "docker"), cpu_seconds)
        finally:
            docker("rm", "--force")
            process.kill()


def _kill(process: subprocess.Popen[bytes]) -> None:
    """bubblewrap's child is the first process inside, and the kernel lets it go only after all others."""
    if process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            for first in psutil.Process(process.pid).children():
                first.kill()
                with suppress(subprocess.TimeoutExpired):
                    process.wait(30)
        process.kill()


def _family_seconds(pid: int) -> float:
    """Of a process and its descendants, living or waited for."""
    seconds = 0.0
    with suppress(psutil.Error):
        for member in (root := psutil.Process(pid), *root.children(recursive=True)):
            with suppress(psutil.Error):
                seconds += sum(member.cpu_times()[:4])
    return seconds


def spent_seconds(place: Place) -> float:
    return float(place.cpu_seconds.read_text()) if place.cpu_seconds.exists() else 0.0


@contextmanager
def _metered(place: Place, run: Run) -> Iterator[None]:
    """Books CPU time as it is spent, so that a crash loses little of it."""
    done = threading.Event()

    def meter() -> None:
        booked, last = 0.0, False
        while not last:
            last = done.wait(METER_INTERVAL)
            if (fresh := run.cpu_seconds() - booked) > (0 if last else 0.05):
                with suppress(OSError), (place.folder / "cpu.lock").open("w") as lock:
                    fcntl.flock(lock, fcntl.LOCK_EX)
                    replace_file(place.cpu_seconds, str(spent_seconds(place) + fresh).encode())
                    booked += fresh

    (thread := threading.Thread(target=meter, daemon=True)).start()
    try:
        yield
    finally:
        done.set()
        thread.join()
