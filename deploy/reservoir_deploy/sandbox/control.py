"""What the rest of Reservoir does with a sandbox: run it, enter it, add packages, and measure it."""

import shlex
import socket
import subprocess
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

import msgspec
from filelock import FileLock
from msgspec.structs import replace

from reservoir.access import audit
from reservoir.access.principal import Principal
from reservoir.access.users import principal_named
from reservoir.errors import Forbidden, NotFound, ReservoirError, Unavailable
from reservoir.project import Project
from reservoir_deploy.ports import LOOPBACK
from reservoir_deploy.sandbox.environment import provision
from reservoir_deploy.sandbox.frames import Channel, Kind, Start, frame
from reservoir_deploy.sandbox.model import Description, Sandbox
from reservoir_deploy.sandbox.packages import check_packages, package_name
from reservoir_deploy.sandbox.places import SHELL_SOCKET, Place, connect
from reservoir_deploy.sandbox.records import UnknownSandbox, change_sandbox, get_sandbox
from reservoir_deploy.sandbox.running import check_isolation, spent_seconds
from reservoir_deploy.sandbox.software import TOOLS
from reservoir_deploy.sandbox.terminal import attach, start_of
from reservoir_deploy.sandbox.wardens import find_warden, is_running, start_warden, stop_wardens

LEAST_CPU, MOST_CPU = 0.1, 1024
LEAST_MEMORY, MOST_MEMORY = 256 * 2**20, 2**44


class Status(msgspec.Struct, frozen=True):
    running: bool
    pid: int | None = None  # its warden's
    restarts: int = 0  # since the warden started
    limits: dict[str, str] = {}  # what holds each of cpu, memory and processes


class Usage(msgspec.Struct, frozen=True):
    cpu_seconds: float
    bytes: int


def check_runnable(project: Project, description: Description) -> None:
    """Refuse a sandbox that this machine could not isolate or equip. Nothing is fetched or stored."""
    if not LEAST_CPU <= description.cpu <= MOST_CPU:
        raise ReservoirError(f"A sandbox has {LEAST_CPU} to {MOST_CPU} cores, not {description.cpu:g}.")
    if not LEAST_MEMORY <= description.memory <= MOST_MEMORY:
        raise ReservoirError(
            f"A sandbox has {LEAST_MEMORY >> 20} MB to {MOST_MEMORY >> 30:,} GB of memory, "
            f"not {description.memory:,} bytes. Give a size such as 2GB."
        )
    check_packages(description.packages)
    for tool in description.tools:
        TOOLS[tool]()
    check_isolation(project)


def prepare(project: Project, name: str) -> None:
    """Install all that the sandbox needs, or say why it could not run. Nothing is started."""
    get_sandbox(project, name)  # only a known name may become a path
    with _turn(project, name):
        check_runnable(project, description := get_sandbox(project, name).description)
        provision(project, description)


def settle(project: Project, name: str) -> None:
    """Provision and start the sandbox, or stop it, as its record says. Returns when that is done."""
    get_sandbox(project, name)  # only a known name may become a path
    with _turn(project, name):
        sandbox = get_sandbox(project, name)
        if sandbox.state(datetime.now(UTC)) != "approved":
            stop_wardens(project.state, [name])
        elif not is_running(project.state, name):
            check_isolation(project)
            provision(project, sandbox.description)
            start_warden(project, name)


def status(project: Project, name: str) -> Status:
    get_sandbox(project, name)
    if warden := find_warden(project.state, name):
        return Status(is_running(project.state, name), warden.pid, warden.restarts, warden.limits)
    return Status(running=False)


def home(project: Project, name: str) -> Path:
    """It may not exist yet. The sandbox writes there: follow no link in it, and run nothing of it."""
    get_sandbox(project, name)
    return Place(project.state, name).home


def usage(project: Project, name: str) -> Usage:
    """The CPU time of all its runs, and the disk space of its home, repository and packages."""
    get_sandbox(project, name)
    place = Place(project.state, name)
    # du follows no link, even in a tree that changes under it, and takes any depth.
    folders = [place.home.name, place.repository.name, place.packages.name]
    sizes = subprocess.run(["du", "-sk", *folders], cwd=place.folder, capture_output=True, check=False)
    return Usage(spent_seconds(place), 1024 * sum(map(int, sizes.stdout.split()[::2])))


def admit(project: Project, principal: Principal, name: str) -> Sandbox:
    """Refuse all but those who are members or administrators at this moment, as if there were no sandbox."""
    sandbox = get_sandbox(project, name)
    try:
        now = principal if principal.local else principal_named(project, principal.name)
    except NotFound:
        raise UnknownSandbox(name) from None
    if principal.sandbox or not (now.admin or now.name in sandbox.description.members):
        raise UnknownSandbox(name)
    return sandbox


def open_shell(project: Project, principal: Principal, name: str, start: Start) -> socket.socket:
    """Start a command inside, and return the connection that carries its frames."""
    _require_running(project, principal, name)
    if not (connection := connect(Place(project.state, name).sockets / SHELL_SOCKET)):
        raise Unavailable(f"Sandbox {name} is restarting. Try again.")
    # Arguments may hold secrets, so the log gets only the program.
    audit.record(
        project, principal, "enter sandbox", name, b"".join(start.command[:1]).decode(errors="replace")
    )
    connection.sendall(frame(Kind.START, msgspec.json.encode(replace(start, user=principal.name))))
    return connection


def execute(project: Project, principal: Principal, name: str, command: Sequence[str]) -> int:
    """Run a command, or else a login shell, on this process's standard streams. Returns its exit status."""
    start = start_of(command)
    with open_shell(project, principal, name, start) as connection:
        try:
            return attach(Channel.over(connection), start)
        finally:
            connection.shutdown(socket.SHUT_RDWR)


def notebook_link(project: Project, principal: Principal, name: str, console_host: str | None = None) -> str:
    """It holds no secret: a browser must be signed in to the console, and is sent there if it is not.

    A session counts only under the name by which the browser knows the console, `console_host`.
    """
    _require_running(project, principal, name)
    if not (warden := find_warden(project.state, name)):
        raise Unavailable(f"Sandbox {name} has just stopped. Try again.")
    return f"http://{'localhost' if console_host == 'localhost' else LOOPBACK}:{warden.port}/lab"


def change_packages(
    project: Project, principal: Principal, name: str, add: Sequence[str] = (), remove: Sequence[str] = ()
) -> tuple[str, ...]:
    """Install or uninstall, and return all that is asked for now. A failure leaves the description as it was."""
    admit(project, principal, name)
    with _turn(project, name):
        sandbox = get_sandbox(project, name)
        if add:
            _require_state(sandbox, "requested", "approved", "stopped")
        asked = {package_name(each): each for each in sandbox.description.packages}
        for each in remove:
            if not asked.pop(package_name(each), None):
                raise ReservoirError(
                    f"Sandbox {name} does not ask for {each}. See `reservoir sandbox status`."
                )
        packages = tuple((asked | {package_name(each): each for each in add}).values())
        if sandbox.until:
            provision(project, replace(sandbox.description, packages=packages))
        change_sandbox(
            project, name, lambda old: replace(old, description=replace(old.description, packages=packages))
        )
    audit.record(project, principal, "change packages", name, shlex.join(packages))
    return packages


def _turn(project: Project, name: str) -> FileLock:
    return FileLock(Place(project.state, name).folder / "settle.lock")


def _require_running(project: Project, principal: Principal, name: str) -> None:
    _require_state(admit(project, principal, name), "approved")
    if not is_running(project.state, name):
        settle(project, name)


def _require_state(sandbox: Sandbox, *allowed: str) -> None:
    if (state := sandbox.state(datetime.now(UTC))) not in allowed:
        name = sandbox.description.name
        remedy = f"Start it with `reservoir sandbox start {name}`"
        if state != "stopped":
            remedy = f"An owner of its tables can approve it with `reservoir sandbox approve {name}`"
        raise Forbidden(
            f"Sandbox {name} is {'not approved yet' if state == 'requested' else state}. {remedy}."
        )
