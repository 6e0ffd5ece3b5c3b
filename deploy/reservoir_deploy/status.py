"""What the supervisor and the copies that run alone publish, for other processes to read."""

from contextlib import suppress
from pathlib import Path
from typing import Literal

import msgspec
from msgspec.structs import replace

from reservoir.durable import replace_file
from reservoir.state import LocalState

SUPERVISOR = "supervisor"  # announced like a service, with its pid for an address
COPY = "copy"  # likewise each copy that runs alone, with its label
KAFKA = "kafka"
START_LIMIT = 300.0  # seconds for a stack to get ready

RoleState = Literal["starting", "running", "restarting", "stopping", "stopped"]


class RoleStatus(msgspec.Struct, frozen=True):
    """One process. Copies of a role share its name."""

    name: str
    state: RoleState
    pid: int | None
    index: int
    restarts: int
    address: str | None
    # Only of a copy that runs alone:
    host: str | None = None  # where `pid` means something
    health: str | None = None  # the address of its probes
    standby: bool = False  # whether another copy leads

    @property
    def label(self) -> str:
        return f"{self.name}.{self.index}"


class Problem(msgspec.Struct, frozen=True):
    role: str
    part: str | None  # a topic or a connector, say; None if it is the role as a whole
    problem: str


class Status(msgspec.Struct, frozen=True):
    state: Literal["starting", "running", "stopping", "stopped"]
    pid: int | None = None  # the supervisor's
    only: list[str] | None = None
    roles: list[RoleStatus] = []
    problems: list[Problem] = []


def publish(state: LocalState, status: Status) -> None:
    replace_file(state.folder("run") / "status.json", msgspec.json.encode(status))


def publish_copy(state: LocalState, status: Status) -> None:
    """Of one copy that runs alone. It counts as living for as long as it announces itself."""
    replace_file(_copy_file(state, status.roles[0].label), msgspec.json.encode(status))


def withdraw_copy(state: LocalState, label: str) -> None:
    """For a copy that has stopped as it was told to. Any other counts as dead."""
    _copy_file(state, label).unlink(missing_ok=True)


def forget_dead_copies(state: LocalState, role: str | None = None) -> None:
    known = {label for label, copy in _copies(state).items() if role in (None, copy.roles[0].name)}
    for label in known - set(state.addresses(COPY)):
        withdraw_copy(state, label)


def read_status(state: LocalState) -> Status:
    """Of all that `up` or `run` has started. While anything runs, a role whose last copy has died shows too."""
    status, labels, copies = read_supervised(state), state.addresses(COPY), _copies(state)
    # One that starts just now is not dead. Nor is it shown, since the file may be that of the one before it.
    starting = {label.rpartition(".")[0] for label in state.addresses(COPY)}
    shown = [copy for label, copy in copies.items() if label in labels]
    states = {copy.roles[0].state for copy in shown}
    if not status.pid:
        if not shown:
            return status
        status = Status(
            "running" if "running" in states else "starting" if "starting" in states else "stopping"
        )
    living = starting | {role.name for each in (status, *shown) for role in each.roles}
    last = {copy.roles[0].name: copy.roles[0] for copy in copies.values()}
    shown += [_dead(role) for name, role in last.items() if name not in living and status.state == "running"]
    roles = [role for each in (status, *shown) for role in each.roles]
    problems = [problem for each in (status, *shown) for problem in each.problems]
    return replace(status, roles=roles, problems=problems)


def _dead(role: RoleStatus) -> Status:
    why = (
        f"Its last copy, on {role.host}, has died. Start one with `reservoir run {role.name}`; "
        "if none is wanted, `reservoir down` forgets it."
    )
    gone = RoleStatus(role.name, "stopped", None, role.index, 0, None, role.host)
    return Status("stopped", roles=[gone], problems=[Problem(role.name, None, why)])


def _copies(state: LocalState) -> dict[str, Status]:
    """By label, living or not."""
    copies = []
    for name in state.names_in("run/copies"):
        with suppress(FileNotFoundError):
            if name.endswith(".json"):
                file = _copy_file(state, name.removesuffix(".json"))
                copies.append(msgspec.json.decode(file.read_bytes(), type=Status))
    copies.sort(key=lambda copy: (copy.roles[0].name, copy.roles[0].index))
    return {copy.roles[0].label: copy for copy in copies}


def _copy_file(state: LocalState, label: str) -> Path:
    return state.folder("run", "copies") / f"{label}.json"


def read_supervised(state: LocalState) -> Status:
    """What a dead supervisor published does not count."""
    if not (pid := state.address(SUPERVISOR)):
        return Status("stopped")
    try:
        status = msgspec.json.decode((state.folder("run") / "status.json").read_bytes(), type=Status)
    except FileNotFoundError:
        status = Status("stopped")
    return status if status.pid == int(pid) else Status("starting", int(pid))
