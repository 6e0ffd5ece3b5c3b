"""What each of a stack's own processes holds and has used. The broker is not ours, but its keeper is."""

import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from reservoir.errors import ReservoirError
from reservoir.project import Project
from reservoir_deploy.status import KAFKA, SUPERVISOR, read_status

KEEPERS = "keepers"
MB = 10**6


@dataclass(frozen=True)
class Footprint:
    rss_mb: float
    pss_mb: float
    cpu_seconds: float  # with those of the children that have ended
    threads: int
    handles: int
    private_mb: float  # resident or swapped out. Unlike a library's pages, the kernel cannot drop it
    own_threads: int  # without deltalake's pool, whose idle threads end by themselves


@dataclass(frozen=True)
class Reading:
    role: str
    pid: int
    footprint: Footprint


@dataclass(frozen=True)
class Sample:
    at: float  # on the monotonic clock
    processes: list[Reading]
    distinct_mb: float  # resident, with each shared file counted once, whoever else on the machine maps it

    def total(self, role: str | None = None) -> Footprint:
        return summed([one.footprint for one in self.processes if role in (None, one.role)])


def summed(parts: list[Footprint]) -> Footprint:
    return Footprint(*(sum(getattr(one, name) for one in parts) for name in Footprint.__annotations__))


def sample(project: Project) -> Sample:
    """Raises if a process was restarted, which would hide a leak."""
    readings, anonymous, mapped = [], 0, dict[str, int]()
    for process, role in _roles(project).items():
        with suppress(psutil.NoSuchProcess):
            maps, times, threads = process.memory_maps(), process.cpu_times(), list(_thread_names(process))
            footprint = Footprint(
                rss_mb=sum(one.rss for one in maps) / MB,
                pss_mb=sum(one.pss for one in maps) / MB,
                cpu_seconds=times.user + times.system + times.children_user + times.children_system,
                threads=len(threads),
                handles=process.num_fds(),
                private_mb=sum(one.anonymous + one.swap for one in maps) / MB,
                own_threads=sum(not name.startswith("tokio") for name in threads),
            )
            readings.append(Reading(role, process.pid, footprint))
            anonymous += sum(one.anonymous for one in maps)
            mapped |= {one.path: max(mapped.get(one.path, 0), one.rss - one.anonymous) for one in maps}
    return Sample(time.monotonic(), readings, (anonymous + sum(mapped.values())) / MB)


def roles_in(samples: Iterable[Sample]) -> list[str]:
    return sorted({one.role for each in samples for one in each.processes})


def _thread_names(process: psutil.Process) -> Iterator[str]:
    for thread in process.threads():
        with suppress(OSError):
            yield Path(f"/proc/{process.pid}/task/{thread.id}/comm").read_text()


def _roles(project: Project) -> dict[psutil.Process, str]:
    status = read_status(project.state)
    if status.pid is None:
        raise ReservoirError("The stack has stopped.")
    supervisor = psutil.Process(status.pid)
    roles = {supervisor: SUPERVISOR} | dict.fromkeys(supervisor.children(recursive=True), KEEPERS)
    for role in status.roles:
        if role.restarts:
            raise ReservoirError(f"{role.name} was restarted. Run again with --keep, and read its log.")
        with suppress(psutil.NoSuchProcess):
            if role.pid:
                first = psutil.Process(role.pid)
                roles |= dict.fromkeys([first, *first.children(recursive=True)], role.name)
    return {process: role for process, role in roles.items() if role != KAFKA}
