"""The `burst` benchmark: do workers come for ten times the usual load, and go again?"""

import os
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

import click

from benchmarks.burst_loads import LOADS, Load
from benchmarks.clients import require
from benchmarks.options import output_option, save, size_option
from benchmarks.scratch import stopped_project
from reservoir.errors import ReservoirError
from reservoir.progress import note
from reservoir.project import Project
from reservoir_deploy.scaling.demand import demand_of
from reservoir_deploy.stack import running, status

FACTOR = 10
STEADY_SECONDS, LINE_SECONDS, PATIENCE = 8, 2, 600
_LINE = "{:>6} {:>15} {:>12} {:>13} {:>14} {:>9}"
_SETTINGS = {
    "RESERVOIR_SCALING_DRAIN_TIME": "10s",
    "RESERVOIR_SCALING_COOL_DOWN": "10s",
    "RESERVOIR_IMP_SEMANTIC": "false",
}


@dataclass(frozen=True)
class Moment:
    second: float
    sent_per_second: float
    lag: int
    cost_us: float
    cores_needed: float
    workers: int


@click.command()
@click.option("--role", "roles", type=click.Choice(list(LOADS)), multiple=True, help="Only this role.")
@click.option("--load", type=click.FloatRange(min=0.01), default=1.0, help="Multiplies both rates.")
@size_option("--seconds", 20, "How long the burst lasts.")
@output_option
def burst(roles: Sequence[str], load: float, seconds: int, output: Path | None) -> None:
    """Send a steady rate, then ten times that, then the steady rate until the added workers have gone."""
    timelines = {}
    for role in roles or LOADS:
        note(f"A burst for the role {role}")
        with patch.dict(os.environ, _SETTINGS), stopped_project(None) as stopped:
            work = LOADS[role](stopped)
            with running(work.project, only=["kafka", "registry", role]):
                work.start()
                timelines[role] = timeline = _drive(work, role, work.rate * load, seconds)
                print(f"{work.check()}\n", flush=True)
        save(timelines, output)
        if max(moment.workers for moment in timeline) == 1:
            note(f"No {role} worker was added: one was enough, or there was no core to spare.")


def _drive(work: Load, role: str, rate: float, seconds: int) -> list[Moment]:
    """A sender that cannot keep the pace sends less, and the timeline says how much."""
    timeline: list[Moment] = []
    began = noted = time.monotonic()
    sent = work.sent
    print(_LINE.format("second", "sent a second", "lag", "CPU µs each", "cores needed", "workers"))
    while (now := time.monotonic()) < began + PATIENCE:
        is_burst = 0 <= now - began - STEADY_SECONDS < seconds
        work.send(max(round(rate * work.tick * (FACTOR if is_burst else 1)), 1))
        time.sleep(max(now + work.tick - time.monotonic(), 0))
        if (span := time.monotonic() - noted) >= LINE_SECONDS:
            noted += span
            timeline.append(last := _observe(work.project, role, noted - began, (work.sent - sent) / span))
            sent = work.sent
            _print(last)
            if last.second > STEADY_SECONDS + seconds and last.workers == 1 and last.lag < rate * FACTOR:
                return timeline
    raise ReservoirError(f"After {PATIENCE} s, {role} still had a backlog or added workers. Lower `--load`.")


def _observe(project: Project, role: str, second: float, rate: float) -> Moment:
    found, stack = demand_of(project, role, 1), status(project)
    require(stack.problems, [], "The list of problems")
    workers = sum(copy.name == role for copy in stack.roles)
    return Moment(second, rate, found.lag, found.cost * 1e6, found.need, workers)


def _print(one: Moment) -> None:
    figures = f"{one.sent_per_second:,.0f}", f"{one.lag:,}", f"{one.cost_us:,.1f}", f"{one.cores_needed:.2f}"
    print(_LINE.format(round(one.second), *figures, one.workers), flush=True)
