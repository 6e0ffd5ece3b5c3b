"""Workers measure their own load, and leave it in `data/run/meters/` for whoever decides their number.

A worker locks a file for as long as it lives, so its reading counts no longer than that, in any container.
"""

import secrets
import threading
import time
from collections import deque
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from reservoir.locks import held, is_held
from reservoir.project import Project
from reservoir.settings import ScalingSettings

_SAMPLES, _MOST_SAMPLES = 5, 30  # to a window
_STALE = 60.0  # seconds past its window after which a reading is of a suspended worker


class Progress(NamedTuple):
    """Where one part of a worker's work stands: a partition, a task or a queue."""

    done: int  # records, counted from any start
    waiting: int  # records that are known to be unread
    is_pressed: bool = False  # more are waiting, but their number is not known
    width: int = 1  # the workers that could share it


class Part(msgspec.Struct, frozen=True, array_like=True):
    arrival_rate: float
    lag: int
    is_pressed: bool = False
    width: int = 1


class Reading(msgspec.Struct, frozen=True):
    """One worker's means over the last window."""

    at: float
    cpu: float  # cores in use
    queued: float  # cores that it waited for, on a crowded machine or at a container's limit
    rate: float  # records handled in a second
    parts: list[Part]  # those with any work


class Sample(NamedTuple):
    """Seconds since any start, and the progress then."""

    clock: float
    cpu: float
    queued: float
    parts: Mapping[Any, Progress]


def window(settings: ScalingSettings) -> float:
    """The seconds over which a worker takes its means."""
    return max(settings.drain_time / 3, 0.5)


def interval(settings: ScalingSettings) -> float:
    """The seconds between two readings."""
    return window(settings) / _SAMPLES


@contextmanager
def metered(
    project: Project,
    role: str,
    progress: Callable[[], Mapping[Any, Progress]],
    cpu_seconds: Callable[[], float] = time.process_time,
) -> Iterator[None]:
    """Count as a worker of `role` during the block. Another thread calls both functions, until it ends.

    `progress` leaves out what is stuck or paused, since no number of workers would help there.
    """
    stop, pause = threading.Event(), interval(project.settings.scaling)
    folder = project.state.folder("run", "meters")

    def measure() -> None:
        meter = Meter()
        while not stop.is_set():
            with suppress(OSError), _own_file(folder, role) as path:  # on a full disk the work goes on
                while not stop.is_set():
                    sample = Sample(time.monotonic(), cpu_seconds(), _queued_seconds(), progress())
                    (draft := path.with_suffix(".draft")).write_bytes(msgspec.json.encode(meter.read(sample)))
                    draft.replace(path)
                    stop.wait(pause)
            stop.wait(pause)

    thread = threading.Thread(target=measure, name="meter", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def readings(project: Project, role: str) -> list[Reading]:
    """One for each worker of a role that is at work, wherever it runs."""
    found, oldest = [], time.time() - window(project.settings.scaling) - _STALE
    for path in (project.root / "data" / "run" / "meters").glob(f"{role}.*.json"):
        with suppress(OSError, msgspec.DecodeError):  # it has just left, or is of another version
            if _is_alive(path):
                found.append(msgspec.json.decode(path.read_bytes(), type=Reading))
    return [reading for reading in found if reading.at > oldest]


class Meter:
    """Turns samples into readings. A part that comes or goes, as in a rebalance, adds nothing to a rate."""

    def __init__(self) -> None:
        self._last: Sample | None = None
        self._steps: deque[_Step] = deque()

    def read(self, sample: Sample) -> Reading:
        if self._last:
            self._steps.append(_step(self._last, sample))
        self._last, steps = sample, self._steps
        # A batch may take longer than a window. The last one stays in sight then, so that the cost is known.
        is_waiting = any(part.waiting for part in sample.parts.values())
        while len(steps) > _SAMPLES:
            is_last = steps[0].handled and not any(step.handled for step in islice(steps, 1, None))
            if is_waiting and is_last and len(steps) <= _MOST_SAMPLES:
                break
            steps.popleft()
        seconds = sum(step.seconds for step in steps) or 1.0
        arrived = _arrivals(steps)
        parts = [
            Part(max(arrived.get(key, 0), 0) / seconds, now.waiting, now.is_pressed, now.width)
            for key, now in sample.parts.items()
            if now.waiting or key in arrived
        ]
        return Reading(
            at=time.time(),
            cpu=sum(step.cpu for step in steps) / seconds,
            queued=sum(step.queued for step in steps) / seconds,
            rate=sum(step.handled for step in steps) / seconds,
            parts=parts,
        )


class _Step(NamedTuple):
    seconds: float
    cpu: float
    queued: float
    handled: int
    arrived: dict[Hashable, int]  # for the parts that moved


def _step(before: Sample, after: Sample) -> _Step:
    handled, arrived = 0, {}
    for key, now in after.parts.items():
        if (then := before.parts.get(key, now)) != now and now.done >= then.done:
            handled += now.done - then.done
            arrived[key] = now.done + now.waiting - then.done - then.waiting
    # A thread or a helping process that has ended takes its seconds with it.
    cpu, queued = max(after.cpu - before.cpu, 0), max(after.queued - before.queued, 0)
    return _Step(after.clock - before.clock, cpu, queued, handled, arrived)


def _arrivals(steps: Sequence[_Step]) -> dict[Hashable, int]:
    total: dict[Hashable, int] = {}
    for step in steps:
        for key, count in step.arrived.items():
            total[key] = total.get(key, 0) + count
    return total


def _queued_seconds() -> float:
    """How long this process's threads have waited for a core. Only Linux tells."""
    nanoseconds = 0
    for thread in Path("/proc/self/task").glob("*"):
        with suppress(OSError):
            nanoseconds += int((thread / "schedstat").read_bytes().split()[1])
    return nanoseconds / 1e9


@contextmanager
def _own_file(folder: Path, role: str) -> Iterator[Path]:
    """A reading is written only once its lock is held, so one with a free lock is a dead worker's."""
    for other in folder.glob(f"{role}.*.json"):
        if not _is_alive(other):
            _remove(other)
    path = folder / f"{role}.{secrets.token_hex(8)}.json"
    with held(path.with_suffix(".lock")):
        try:
            yield path
        finally:
            _remove(path)


def _is_alive(path: Path) -> bool:
    return is_held(path.with_suffix(".lock"))


def _remove(path: Path) -> None:
    for suffix in (".draft", ".lock", ".json"):
        path.with_suffix(suffix).unlink(missing_ok=True)
