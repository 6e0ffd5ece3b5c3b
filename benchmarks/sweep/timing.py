"""Runs a site's cases at each size, and checks every answer."""

import resource
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import count

import psutil

from benchmarks.clients import require, timed
from benchmarks.scratch import stopped_project
from benchmarks.sweep.model import Case, Given, Input, Interface, Way
from reservoir.progress import note
from reservoir.project import Project
from reservoir_deploy import stack

GROWTH = 10
_numbers = count()


@dataclass(frozen=True)
class Timing:
    case: str
    interface: Interface
    size: int
    seconds: float
    cpu_seconds: float


def sizes(given: Input) -> tuple[int, ...]:
    """The first is not timed: it pays for the imports of this process and of the servers."""
    return given.small - 1, given.small, given.usual, given.usual * GROWTH


def timings(roles: Sequence[str], cases: Sequence[Case], turns: range) -> Iterator[Timing]:
    """All cases at one size, then all at the next, for these places among `sizes`."""
    with stopped_project(None) as project, stack.running(project, only=roles):
        for turn in turns:
            made: dict[Input, Given] = {}
            for case in cases:
                size = sizes(case.input)[turn]
                for way in (way for way in case.ways if turn or way.interface != "CLI"):
                    if case.input.used_up or case.input not in made:
                        made[case.input] = Given(project, size, _name(), _name())
                        case.input.make(made[case.input])
                    timing = _timed(case, way, replace(made[case.input], new=_name()))
                    if turn:
                        spent = f"{timing.seconds:.3f} s, {timing.cpu_seconds:.3f} s of CPU"
                        note(f"{case.name}, {size:,}, {way.interface}: {spent}")
                        yield timing


def _name() -> str:
    return f"n{next(_numbers)}"


def _timed(case: Case, way: Way, given: Given) -> Timing:
    servers = way.interface in ("HTTP", "SQL port")
    before, own = _helpers_cpu(given.project, servers), _own_cpu()
    seconds, answer = timed(lambda: way.run(given))
    spent = _own_cpu() - own
    spent += sum(now - before.get(pid, 0) for pid, now in _helpers_cpu(given.project, servers).items())
    asked = f"The answer to `{way.command}` at {given.size:,} {case.input.unit}"
    require(*case.check(given, way.parse(answer)), asked)
    return Timing(case.name, way.interface, given.size, seconds, spent)


def _own_cpu() -> float:
    """With that of the children that have ended."""
    ended = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + ended.ru_utime + ended.ru_stime


def _helpers_cpu(project: Project, servers: bool) -> dict[int, float]:
    """By process: of the stack's roles, or else of our other children."""
    supervisor, spent = stack.status(project).pid, {}
    roles = psutil.Process(supervisor).children(recursive=True)
    for process in roles if servers else set(psutil.Process().children(recursive=True)).difference(roles):
        with suppress(psutil.NoSuchProcess, OSError):
            if process.pid != supervisor and process.name() != "java":
                # Linux's clock of that process: psutil counts in steps of 10 ms.
                spent[process.pid] = time.clock_gettime(~process.pid << 3 | 2)
    return spent
