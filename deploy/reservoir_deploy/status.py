"""What the supervisor publishes about the stack, for other processes to read."""

from typing import Literal

import msgspec

from reservoir.durable import replace_file
from reservoir.state import LocalState

SUPERVISOR = "supervisor"  # announced like a service, with its pid for an address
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


def read_status(state: LocalState) -> Status:
    """What a dead supervisor published does not count."""
    if not (pid := state.address(SUPERVISOR)):
        return Status("stopped")
    try:
        status = msgspec.json.decode((state.folder("run") / "status.json").read_bytes(), type=Status)
    except FileNotFoundError:
        status = Status("stopped")
    return status if status.pid == int(pid) else Status("starting", int(pid))
