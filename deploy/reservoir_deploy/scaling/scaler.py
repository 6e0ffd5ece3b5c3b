"""The supervisor's side of scaling: it reads the demands now and then, and logs what follows from them."""

import logging
import os
import time
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path

from reservoir.meters import interval, window
from reservoir.project import Project
from reservoir_deploy.scaling.demand import SCALED, demand_of
from reservoir_deploy.scaling.policy import Crew, Rules, decide

log = logging.getLogger("reservoir.scaling")


class Scaler:
    def __init__(self, project: Project, minimums: Mapping[str, int]) -> None:
        """`minimums` has the copies with which each role of the stack began."""
        self._project, settings = project, project.settings.scaling
        self._rules = Rules(settings.cpus or usable_cores(), window(settings), settings.cool_down)
        self._due = now = time.monotonic()
        scaled = [role for role in SCALED if minimums.get(role) and settings.enabled]
        self._crews = {role: Crew(minimums[role], minimums[role], now) for role in scaled}

    def changes(self, unsettled: Collection[str]) -> dict[str, int]:
        """The roles that are to have another number of workers. Call it often: it keeps its own pace."""
        if (now := time.monotonic()) < self._due:
            return {}
        self._due, before = now + interval(self._project.settings.scaling), self._crews
        demands = [demand_of(self._project, role, crew.minimum) for role, crew in before.items()]
        self._crews = after = decide(before, demands, unsettled, now, self._rules)
        changed = [demand for demand in demands if after[demand.role].workers != before[demand.role].workers]
        for demand in changed:
            log.info(
                "Scaling %s from %d to %d workers: %s records arrive a second and %s wait, at %s µs each. "
                "That needs %.2f cores and asks for %d; the budget of all roles is %g.",
                demand.role,
                before[demand.role].workers,
                after[demand.role].workers,
                f"{demand.arrival_rate:,.0f}",
                f"{demand.lag:,}",
                f"{demand.cost * 1e6:,.1f}",
                demand.need,
                demand.wanted,
                self._rules.budget,
            )
        return {demand.role: after[demand.role].workers for demand in changed}


def usable_cores(limit: Path = Path("/sys/fs/cgroup/cpu.max")) -> float:
    """Those that this process may run on, or its container's limit if that is lower."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with suppress(OSError, ValueError):  # no limit is written as `max`
        quota, period = map(int, limit.read_text().split())
        return min(cores, quota / period)
    return cores
