"""The rule by which a soak is flat."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import median

from benchmarks.operations.footprint import Footprint, Sample

# What a level may rise by: the greater of an amount, and a share of the earlier level.
ALLOWED = {"private_mb": (10.0, 0.05), "handles": (4.0, 0.02), "own_threads": (4.0, 0.02)}
TOTAL = "total"


@dataclass(frozen=True)
class Trend:
    process: str
    figure: str
    before: float
    after: float

    @property
    def is_flat(self) -> bool:
        amount, share = ALLOWED[self.figure]
        return self.after - self.before <= max(amount, share * self.before)


def trends(samples: Sequence[Sample]) -> Iterator[Trend]:
    """The median of the last third against that of the middle third. The first is warm-up.

    Each process that lives through both is judged. Those that come and go count in the total.
    """
    judged = [_by_process(one) for one in samples[len(samples) // 3 :]]
    halves = judged[: len(judged) // 2], judged[len(judged) // 2 :]
    for process in sorted(set.intersection(*map(set, judged)), key=lambda name: (name == TOTAL, name)):
        for figure in ALLOWED:
            before, after = (median(getattr(one[process], figure) for one in half) for half in halves)
            yield Trend(process, figure, before, after)


def _by_process(sample: Sample) -> Mapping[str, Footprint]:
    return {f"{one.role} {one.pid}": one.footprint for one in sample.processes} | {TOTAL: sample.total()}
