"""What `table verify` found. It stays small however much is wrong."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from reservoir.lake.facts import Gap
from reservoir.lake.periods import Numbers

Fault = Literal["missing", "doubled", "unknown", "beyond", "revived", "file"]
MOST_PROBLEMS = 100
_WORDS = {
    "missing": "missing from the table",
    "doubled": "stored more than once",
    "unknown": "stored, but not in Kafka's committed log",
    "beyond": "stored beyond what the table's log accounts for",
    "revived": "stored, although it was deleted on purpose",
}


@dataclass(frozen=True)
class Problem:
    kind: Fault
    detail: str


@dataclass(frozen=True)
class Unchecked:
    """Offsets from `start` up to, and without, `stop`, which could not be compared with Kafka."""

    epoch: int
    partition: int
    start: int
    stop: int
    reason: str


@dataclass
class Verdict:
    table: str
    version: int
    ok: bool = True
    files: int = 0
    rows: int = 0
    rejects: int = 0
    deleted: int = 0  # on purpose
    records_compared: int = 0  # with Kafka
    faults: dict[Fault, int] = field(default_factory=dict)  # all offsets and files at fault, by kind
    problems: list[Problem] = field(default_factory=list)  # the first few of each kind
    unchecked: list[Unchecked] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)
    left_out: list[Gap] = field(default_factory=list)  # by the table's `start`

    def blame(self, kind: Fault, detail: str, count: int = 1) -> None:
        self.ok = False
        self.faults[kind] = self.faults.get(kind, 0) + count
        if sum(problem.kind == kind for problem in self.problems) < MOST_PROBLEMS:
            self.problems.append(Problem(kind, detail))

    def blame_offsets(self, kind: Fault, epoch: int, partition: int, offsets: Numbers) -> None:
        """`offsets` ascend, and may repeat."""
        if len(offsets := np.unique(offsets)):
            breaks = np.flatnonzero(np.diff(offsets) > 1)
            starts, lasts = offsets[np.append(0, breaks + 1)], offsets[np.append(breaks, -1)]
            self.blame_ranges(kind, epoch, partition, starts, lasts + 1)

    def blame_ranges(self, kind: Fault, epoch: int, partition: int, starts: Numbers, stops: Numbers) -> None:
        if len(starts):
            named = ", ".join(map(span, starts[:5].tolist(), stops[:5].tolist()))
            more = f" and {len(starts) - 5:,} more ranges" if len(starts) > 5 else ""
            detail = f"epoch {epoch}, partition {partition}, offsets {named}{more}: {_WORDS[kind]}"
            self.blame(kind, detail, int((stops - starts).sum()))


def span(start: int, stop: int) -> str:
    return str(start) if stop == start + 1 else f"{start}-{stop - 1}"
