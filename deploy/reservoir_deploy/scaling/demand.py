"""How many workers a role's present load asks for. The supervisor and KEDA both follow this."""

import math
from collections.abc import Sequence

import msgspec

from reservoir.meters import Reading, readings
from reservoir.project import Project
from reservoir_deploy.worker import load_role

SCALED = ("connect", "persister", "marketplace")
BUSY = 0.6  # of a core. Workers are added only above this load, and removed only down to it
_TOLERANCE = 0.1  # of a worker


class Demand(msgspec.Struct, frozen=True):
    role: str
    workers: int  # those at work now
    wanted: int  # at least the role's minimum; no budget is applied yet
    lag: int  # records that wait to be read, leaving out what is stuck or paused
    arrival_rate: float  # records a second
    cost: float  # CPU seconds for a record; 0 while none is handled
    need: float = 0.0  # the cores that would keep up and drain the lag


def demands(project: Project) -> list[Demand]:
    """One for each role that scales. It reads a small file for each worker, and contacts nothing."""
    return [demand_of(project, role, load_role(role).copies(project)) for role in SCALED]


def demand_of(project: Project, role: str, minimum: int) -> Demand:
    settings = project.settings.scaling
    found = demand(role, readings(project, role), minimum, settings.drain_time)
    return found if settings.enabled else msgspec.structs.replace(found, wanted=minimum)


def demand(role: str, workers: Sequence[Reading], minimum: int, drain_time: float) -> Demand:
    """need = (arrival rate + lag / drain time) x cost, within what more workers could really use."""
    parts = [part for worker in workers for part in worker.parts]
    rate = sum(worker.rate for worker in workers)
    cost = sum(worker.cpu for worker in workers) / rate if rate else 0.0
    by_rule = sum(
        part.width
        if part.is_pressed
        else min(part.width, (part.arrival_rate + part.lag / max(drain_time, 1)) * cost)
        for part in parts
    )
    # Workers that mostly wait for a disk or a server are not short of cores, whatever their lag.
    busy = sum(min(worker.cpu + worker.queued, 1) for worker in workers)
    need = min(by_rule, busy / BUSY)
    load = need if rate else busy  # with no cost known, as in a first batch, busy workers are only kept
    kept = min(len(workers), math.ceil(load / BUSY), sum(part.width for part in parts))
    wanted = max(math.ceil(need - _TOLERANCE), kept, minimum)
    lag, arrival_rate = sum(part.lag for part in parts), sum(part.arrival_rate for part in parts)
    return Demand(role, len(workers), wanted, lag, arrival_rate, cost, need)
