"""The rule and the policy together, on simulated workers with the default settings."""

import random
from collections import deque
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean

import pytest

from reservoir.meters import Part, Reading
from reservoir_deploy.scaling.demand import demand
from reservoir_deploy.scaling.policy import Crew, Rules, decide
from reservoir_deploy.scaling.scaler import usable_cores

DRAIN, COOL_DOWN, WINDOW, TICK, START_UP = 30, 120, 10, 2, 4
COST = 1e-5


@dataclass
class Role:
    """`load` gives the cores that arriving records would take, by the second."""

    load: object
    parts: int = 16
    minimum: int = 1
    most_busy: float = 1.0  # the share of a core that a worker can use; it waits for the rest of the time
    backlog: float = 0.0  # in CPU seconds


def simulate(roles, budget, seconds, seed=0, noise=0.0):
    """Each role's number of workers, tick by tick."""
    chance, rules = random.Random(seed), Rules(budget, WINDOW, COOL_DOWN)
    crews = {name: Crew(role.minimum, role.minimum, 0) for name, role in roles.items()}
    working = {name: deque([role.minimum] * (START_UP // TICK)) for name, role in roles.items()}
    recent = {name: deque(maxlen=WINDOW // TICK) for name in roles}
    history = {name: [] for name in roles}
    for now in range(0, seconds, TICK):
        demands, unsettled = [], set()
        for name, role in roles.items():
            working[name].append(crews[name].workers)
            count = min(working[name].popleft(), crews[name].workers)
            unsettled |= {name} if count != crews[name].workers else set()
            arrived = role.load(now) * chance.uniform(1 - noise, 1 + noise)
            used = min(arrived + role.backlog / TICK, min(count, role.parts) * role.most_busy)
            role.backlog += (arrived - used) * TICK
            recent[name].append((arrived, used))
            arrived, used = map(fmean, zip(*recent[name], strict=True))
            part = Part(arrived / COST / role.parts, round(role.backlog / COST / role.parts))
            cpu = used / count * chance.uniform(1 - noise / 4, 1 + noise / 4) + 0.01
            workers = [
                Reading(now, cpu, 0, used / COST / count, [part] * len(range(index, role.parts, count)))
                for index in range(count)
            ]
            demands.append(demand(name, workers, role.minimum, DRAIN))
        crews = decide(crews, demands, unsettled, now, rules)
        for name, crew in crews.items():
            history[name].append(crew.workers)
    return history


def steady(cores):
    return lambda now: cores


def turns(counts):
    """How often the number changed its direction."""
    rises = [after > before for before, after in pairwise(counts) if after != before]
    return sum(one != other for one, other in pairwise(rises))


def test_a_tenfold_burst_adds_workers_within_half_a_minute_and_they_go_after_the_cool_down():
    role = Role(lambda now: 4.0 if 100 <= now < 400 else 0.4)

    counts = simulate({"a": role}, budget=8, seconds=700, noise=0.2)["a"]

    assert set(counts[: 100 // TICK]) == {1}
    assert counts[130 // TICK] > 1
    assert min(counts[300 // TICK : (400 + COOL_DOWN) // TICK]) >= 4
    assert (counts[-1], turns(counts)) == (1, 1)
    assert role.backlog < 1e-6


@pytest.mark.parametrize("seed", range(20))
def test_a_noisy_steady_load_does_not_flap(seed):
    role = Role(steady(random.Random(seed).choice([0.5, 0.6, 0.9, 1, 1.1, 1.2, 1.8, 2, 2.1, 3, 4.1])))

    counts = simulate({"a": role}, budget=16, seconds=1800, seed=seed, noise=0.5)["a"]

    assert turns(counts) <= 1  # it may give back what drained the first backlog
    assert role.backlog < DRAIN


@pytest.mark.parametrize("load", [0.3, 0.45, 0.6, 0.7])
def test_a_noisy_neighbour_does_not_make_a_starved_role_flap(load):
    roles = {"a": Role(steady(5)), "b": Role(steady(load))}

    assert turns(simulate(roles, budget=4, seconds=1800, noise=0.5)["a"]) <= 1


@pytest.mark.parametrize("seed", range(20))
def test_the_budget_the_minimum_and_the_number_of_parts_always_hold(seed):
    chance = random.Random(seed)
    budget, roles = chance.choice([0.5, 1, 2, 2.5, 4, 9]), {}
    for name in "abc":
        loads = [chance.choice([0, 0.1, 1, 3, 20]) for _ in range(10)]
        roles[name] = Role(
            lambda now, loads=loads: loads[now // 60], chance.choice([1, 3, 16]), chance.choice([1, 1, 2])
        )

    history = simulate(roles, budget, seconds=600, seed=seed, noise=0.3)

    for counts in zip(*history.values(), strict=True):
        pairs = list(zip(counts, roles.values(), strict=True))
        assert all(role.minimum <= count <= max(role.parts, role.minimum) for count, role in pairs)
        assert sum(count for count, role in pairs if count > role.minimum) <= budget


@pytest.mark.parametrize(
    ("budget", "loads", "expected"),
    [
        (2, [9, 0, 0.1], [2, 1, 1]),  # idle workers take nothing from the budget
        (2, [9, 0.9, 0], [1, 1, 1]),
        (8, [9, 9, 0], [4, 4, 1]),
        (8, [9, 1.5, 0.9], [5, 2, 1]),
        (7, [9, 9, 0], [4, 3, 1]),
    ],
)
def test_a_role_that_comes_later_gets_its_share_of_the_budget(budget, loads, expected):
    roles = {
        name: Role(lambda now, name=name, load=load: load if name == "a" or now > 200 else 0)
        for name, load in zip("abc", loads, strict=True)
    }

    history = simulate(roles, budget, seconds=600)

    assert history["a"][200 // TICK] == budget
    assert [counts[-1] for counts in history.values()] == expected


@pytest.mark.parametrize("most_busy", [0.001, 0.2, 0.55])
def test_a_backlog_that_waits_for_something_else_adds_no_worker(most_busy):
    role = Role(steady(2), most_busy=most_busy, backlog=10_000)

    assert set(simulate({"a": role}, budget=16, seconds=600)["a"]) == {1}


def test_one_hot_partition_among_many_quiet_ones_gets_one_worker():
    parts = [Part(100_000, 10**8), *[Part(1, 0)] * 800]

    assert demand("a", [Reading(0, 1.0, 0, 100_000, parts)], 1, DRAIN).wanted == 1


def test_the_rule_is_arrivals_and_lag_over_drain_time_times_cost():
    workers = [Reading(0, 1.0, 0, 1000, [Part(500, 6000), Part(500, 6000)])] * 2

    found = demand("a", workers, 1, DRAIN)

    assert (found.workers, found.lag, found.arrival_rate, found.cost) == (2, 24_000, 2000, 0.001)
    assert (found.need, found.wanted) == (pytest.approx((2000 + 24_000 / 30) * 0.001), 3)


@pytest.mark.parametrize(("cpu", "wanted"), [(1.0, 2), (0.01, 1)])
def test_workers_that_finish_nothing_are_kept_while_busy_and_never_joined_by_more(cpu, wanted):
    assert demand("a", [Reading(0, cpu, 0, 0, [Part(1000, 10**6)] * 4)] * 2, 1, DRAIN).wanted == wanted


def test_a_worker_held_to_half_a_core_counts_as_busy():
    assert demand("a", [Reading(0, 0.5, 0.5, 1000, [Part(1000, 10**6)] * 4)], 1, DRAIN).wanted == 2


@pytest.mark.parametrize(("tasks", "cpu", "wanted"), [(1, 1.0, 1), (2, 1.0, 2), (2, 0.1, 1)])
def test_sources_that_never_rest_ask_for_a_worker_each_if_they_are_short_of_cores(tasks, cpu, wanted):
    reading = Reading(0, cpu, 0, 1000, [Part(1000 / tasks, 0, is_pressed=True)] * tasks)

    assert demand("a", [reading], 1, DRAIN).wanted == wanted


def test_a_containers_limit_lowers_the_budget(tmp_path):
    (limit := tmp_path / "cpu.max").write_text("50000 100000\n")
    assert usable_cores(limit) == 0.5
    limit.write_text("max 100000\n")
    assert usable_cores(limit) == usable_cores(tmp_path / "absent") >= 1
