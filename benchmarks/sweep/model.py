"""What a case of the sweep is made of."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import pyarrow as pa

from reservoir.project import Project

Interface = Literal["CLI", "Python", "HTTP", "SQL port"]


@dataclass
class Given:
    """An input, at one size. Commands name its fields, as in `{table}`."""

    project: Project
    size: int
    table: str  # the input's own name: of its table, topic, file or job
    new: str = ""  # a name that nothing has yet
    path: str = ""
    rows: pa.Table = None
    token: str = ""  # of a user; otherwise requests are the owner's


@dataclass(frozen=True)
class Input:
    unit: str  # what grows
    small: int
    usual: int
    make: Callable[[Given], None]
    used_up: bool = False  # a run changes it, so each run gets its own


@dataclass(frozen=True)
class Way:
    interface: Interface
    command: str
    run: Callable[[Given], Any]  # only this is timed
    parse: Callable[[Any], Any]  # into the form that all ways of its case share


Check = Callable[[Given, Any], tuple[object, object]]  # of a parsed answer: what it says, and what it should


@dataclass(frozen=True)
class Case:
    feature: str
    input: Input
    ways: Sequence[Way]
    check: Check
    flat: bool = False  # its job does not grow with the input

    @property
    def name(self) -> str:
        return f"{self.feature} by {self.input.unit}"


@dataclass(frozen=True)
class Site:
    """A project with these roles running, and the cases that share it."""

    roles: Sequence[str]
    cases: Sequence[Case]
