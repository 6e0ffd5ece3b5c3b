"""From demands to numbers of workers: quick to add, slow to remove, and within the budget.

It sees no clock, file or process.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

from reservoir_deploy.scaling.demand import BUSY, Demand

Seen = Mapping[int, float]  # when each number was last asked for


@dataclass(frozen=True)
class Rules:
    budget: float  # busy workers, of all roles together
    window: float  # seconds that a reading looks back
    cool_down: float


@dataclass(frozen=True)
class Crew:
    """A role's workers, and what is remembered of its demands."""

    minimum: int
    workers: int
    settled_at: float  # since when all its workers have been at work
    busy: int = 0  # how many of the minimum count against the budget
    wanted_seen: Seen = field(default_factory=dict)
    busy_seen: Seen = field(default_factory=dict)


def decide(
    crews: Mapping[str, Crew],
    demands: Collection[Demand],
    unsettled: Collection[str],
    now: float,
    rules: Rules,
) -> dict[str, Crew]:
    """The crews from now on. A role is `unsettled` while one of its workers starts or stops."""
    heard = {one.role: _hear(crews[one.role], one, one.role in unsettled, now, rules) for one in demands}
    goals = {role: _goal(crew, now, rules) for role, crew in heard.items()}
    return {
        role: heard[role]
        if count == heard[role].workers
        else replace(heard[role], workers=count, settled_at=now)
        for role, count in _ration(heard, goals, rules.budget).items()
    }


def _hear(crew: Crew, demand: Demand, is_unsettled: bool, now: float, rules: Rules) -> Crew:
    # A worker begins to count above BUSY, and ceases to at half of that.
    busy = max(int(demand.need + 1 - BUSY), min(crew.busy, int(demand.need + 1 - BUSY / 2)))
    busy_seen = {**crew.busy_seen, min(busy, crew.minimum): now}
    return replace(
        crew,
        settled_at=now if is_unsettled else crew.settled_at,
        busy=_follow(crew.busy, busy_seen, now, rules),
        wanted_seen={**crew.wanted_seen, demand.wanted: now},
        busy_seen=busy_seen,
    )


def _goal(crew: Crew, now: float, rules: Rules) -> int:
    """No more are added until the readings show what the last change did."""
    goal = _follow(crew.workers, crew.wanted_seen, now, rules)
    return goal if now - crew.settled_at >= rules.window else min(goal, crew.workers)


def _follow(present: int, seen: Seen, now: float, rules: Rules) -> int:
    """Rise to the least that was asked for in half a window, and fall to the most in a whole cool-down."""
    least = min(count for count, at in seen.items() if now - at <= rules.window / 2)
    most = max(count for count, at in seen.items() if now - at <= rules.cool_down)
    return max(least, min(present, most))


def _ration(crews: Mapping[str, Crew], goals: Mapping[str, int], budget: float) -> dict[str, int]:
    """Each further worker goes to the role that has taken least. Of two alike, one that has it keeps it."""
    workers = {role: crew.minimum for role, crew in crews.items()}
    taken = {role: crew.busy for role, crew in crews.items()}
    while hopeful := [
        role
        for role in crews
        if workers[role] < goals[role] and sum(taken.values()) - taken[role] + workers[role] + 1 <= budget
    ]:
        role = min(hopeful, key=lambda role: (workers[role], workers[role] >= crews[role].workers))
        workers[role] = taken[role] = workers[role] + 1
    return workers
