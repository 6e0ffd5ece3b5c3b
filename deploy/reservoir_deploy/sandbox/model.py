"""A data project: the one description that its sandbox is made from, and where its request stands."""

from datetime import datetime
from typing import Literal

import msgspec

Tool = Literal["r", "spark"]
State = Literal["requested", "approved", "denied", "stopped", "expired"]
Stage = Literal[
    "business understanding",
    "data understanding",
    "data preparation",
    "modelling",
    "evaluation",
    "deployment",
]


class Description(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    name: str
    user: str
    tables: tuple[str, ...]
    purpose: str = ""
    collaborators: tuple[str, ...] = ()
    duration: float = 30 * 86400  # seconds from the first approval
    cpu: float = 1
    memory: int = 2 * 2**30
    packages: tuple[str, ...] = ()  # each a name with an optional version, as pip takes them
    tools: tuple[Tool, ...] = ()

    @property
    def members(self) -> tuple[str, ...]:
        return (self.user, *self.collaborators)


class Decision(msgspec.Struct, frozen=True):
    table: str
    approved: bool
    by: str
    time: datetime
    reason: str = ""
    until: datetime | None = None  # of an approval


class Order(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """What to promote, and how. What it leaves out stays as it was for that job, or else is worked out."""

    code: str | None = None  # FILE or FILE:NAME, within the home
    job: str | None = None
    input: str | None = None
    into: str | None = None
    mode: Literal["replace", "append", "merge"] | None = None
    key: tuple[str, ...] = ()
    cron: str | None = None
    timezone: str | None = None
    on_change: tuple[str, ...] = ()
    streaming: bool = False
    leave_out: tuple[str, ...] = ()  # patterns of files in the home


class Promotion(msgspec.Struct, frozen=True):
    job: str
    table: str
    order: Order  # with nothing left out
    frozen: str | None  # names its copy of the code and packages; None once it is withdrawn


class Sandbox(msgspec.Struct, frozen=True, kw_only=True):
    description: Description
    requested: datetime
    decisions: tuple[Decision, ...] = ()  # the latest for each table
    until: datetime | None = None  # when its last approval ends
    stopped: bool = False  # by hand; its home and grants stay
    stage: Stage | None = None  # as its members say; if None, the report tells it from what has happened
    promotions: tuple[Promotion, ...] = ()  # the latest for each table

    @property
    def pending(self) -> list[str]:
        decided = {decision.table for decision in self.decisions}
        return [table for table in self.description.tables if table not in decided]

    def state(self, now: datetime) -> State:
        """It should be running exactly while this is "approved"."""
        if self.until is None:
            return "requested" if self.pending else "denied"
        if now >= self.until:
            return "expired"
        return "stopped" if self.stopped else "approved"
