"""A plan in the user's terms: steps with their columns, options and reasons."""

import heapq
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

from reservoir_planner.intents.detection import words
from reservoir_planner.intents.fields import Field, Fields
from reservoir_planner.intents.goals import Claims, named
from reservoir_planner.intents.grounding import Ground
from reservoir_planner.intents.model import Cost, Operator, Wish, unused
from reservoir_planner.operators.catalog import OPERATORS
from reservoir_planner.search.order import predecessors, waves
from reservoir_planner.task import Action, Facts, Goal, Plan, Task


@dataclass(frozen=True)
class Step:
    name: str
    operator: Operator
    reads: Mapping[str, str | list[str]]  # field: column
    writes: Mapping[str, str]
    options: Mapping[str, str]
    reason: str
    after: Sequence[str]  # the steps that it waits for
    columns: Sequence[str]  # all that its input is known to have
    cost: float

    @property
    def call(self) -> str:
        """Its operator, with its columns and options."""
        columns = [
            read if isinstance(read, str) else f"{len(read)} column(s)" for read in self.reads.values()
        ]
        return (
            f"{self.operator.name}({', '.join([*columns, *(f'{k}={v}' for k, v in self.options.items())])})"
        )


@dataclass(frozen=True)
class Workflow:
    steps: Sequence[Step]
    parallel: Sequence[Sequence[str]]  # stages; the steps of one do not depend on each other
    cost: float
    lower_bound: float
    optimal: bool
    totals: Cost
    columns: Mapping[str, set[str]]  # those of the result, with their attributes
    doubts: Sequence[str]  # about its mappings

    @property
    def operators(self) -> list[str]:
        return [str(step.operator.name) for step in self.steps]


@dataclass(frozen=True)
class Narrator:
    task: Task
    fields: Fields
    grounds: Mapping[str, Ground]  # by their actions' names, in the domain's order
    claims: Mapping[Goal, Claims]
    values: Mapping[str, Mapping[str, str]]  # each operator's options that are no settings
    taken: frozenset[str]  # names that no step may have, as they are tables'

    def workflow(self, found: Plan) -> Workflow:
        plan, taken = self._in_domain_order(found), set(self.taken)
        grounds = [self.grounds[action.name] for action in plan.actions]
        names = [unused("_".join(words(one.atom.operator.name)) or "step", taken) for one in grounds]
        states = list(
            accumulate(plan.actions, lambda state, one: one.applied(state), initial=self.task.initial)
        )
        last = [at for at, one in enumerate(grounds) if _is_last(one)]
        waits = [
            frozenset(range(at)) if at in last else some
            for at, some in enumerate(predecessors(self.task, plan))
        ]
        stages = [[at for at in wave if at not in last] for wave in waves(self.task, plan)] + [last]
        steps, doubts = [], []
        for at, ground in enumerate(grounds):
            gained, lost = states[at + 1] - states[at], states[at] - states[at + 1]
            served = self._served(gained, lost, states[-1])
            later = zip(names[at + 1 :], plan.actions[at + 1 :], strict=True)
            fed = [name for name, one in later if gained & one.before.needs or lost & one.before.forbids]
            after = [names[other] for other in _direct(at, waits)]
            steps.append(self._step(names[at], ground, states[at], _reason(served, fed), after))
            doubts += self._doubts(ground, grounds, served)
        return Workflow(
            steps,
            [[names[at] for at in stage] for stage in stages if stage],
            round(plan.cost, 6),
            round(plan.lower_bound, 6),
            plan.optimal,
            sum((one.atom.clause.cost for one in grounds), Cost()),
            {
                one.name: {name for name in one.may if one.fact(name) in states[-1]}
                for one in self._there(states[-1])
            },
            doubts,
        )

    def describe(self, action: Action) -> str:
        ground = self.grounds[action.name]
        settings = [f"{option}={setting}" for option, setting in ground.atom.settings.items()]
        return f"{ground.atom.operator.name}({', '.join([*(one.name for one in _reads(ground).values()), *settings])})"

    def _in_domain_order(self, plan: Plan) -> Plan:
        """Of the valid orders, the one nearest to that in which the domain lists its operators."""
        places = {name: at for at, name in enumerate(self.grounds)}
        ranks = [
            (_is_last(self.grounds[one.name]), places[one.name], at) for at, one in enumerate(plan.actions)
        ]
        waits = [set(before) for before in predecessors(self.task, plan)]
        ready, order = sorted(ranks[at] for at, before in enumerate(waits) if not before), []
        while ready:
            order.append(done := heapq.heappop(ready)[-1])
            for at, before in enumerate(waits):
                if before == {done}:
                    heapq.heappush(ready, ranks[at])
                before.discard(done)
        return replace(plan, actions=[plan.actions[at] for at in order])

    def _there(self, state: Facts) -> list[Field]:
        return [one for one in self.fields.columns if one.fact() in state]

    def _step(self, name: str, ground: Ground, state: Facts, reason: str, after: list[str]) -> Step:
        atom = ground.atom
        reads: dict[str, str | list[str]] = {field: one.name for field, one in _reads(ground).items()}
        for field, swept in ground.sweeps.items():
            reads[str(field)] = [one.name for one in swept if one.fact() in state]
        altered = (
            (atom.clause.gives[field], one)
            for field, one in ground.reads.items()
            if field in atom.clause.gives
        )
        writes = {str(given.through): one.name for given, one in altered if given.through}
        writes |= {str(field): one.name for field, one in ground.makes.items()}
        options = {
            str(key): str(value)
            for key, value in {**atom.settings, **self.values[atom.operator.name]}.items()
        }
        columns = [one.name for one in self._there(state)]
        return Step(name, atom.operator, reads, writes, options, reason, after, columns, ground.action.cost)

    def _served(self, gained: Facts, lost: Facts, final: Facts) -> list[Wish]:
        served = []
        for goal, claims in self.claims.items():
            way = next(way for way in goal.ways if way.holds(final))
            if helped := gained & way.needs | lost & way.forbids:
                served += [wish for wish, facts in claims.items() if facts & helped]
        return served

    def _doubts(self, ground: Ground, plan: Sequence[Ground], served: Sequence[Wish]) -> list[str]:
        """A note if other columns of the table would fit the step, and no step of its kind takes them."""
        domain = self.fields.domain
        alike = [other for other in plan if other.atom.operator is ground.atom.operator]
        used = {source for other in alike for one in other.reads.values() for source in (one, *one.sources)}
        noted = {domain.family(wish.types[0]) for wish in served if wish.scope == "first"}
        families = {domain.family(ground.atom.clause.inputs[name].type) for name in ground.reads}
        # A step that only prepares another's input, or has a note already, had no choice of its own.
        open_to = families - noted if served and (len(families) > 1 or not noted) else set()
        fitting = {
            root
            for name, one in ground.reads.items()
            for other in self.fields.fitting(ground.atom.clause.inputs[name])
            for root in ((other,) if other.group == one.group else (other, *other.sources))
            if root.own and (domain.family(root.own.type) in open_to or (one.own and root.group == one.group))
        }
        each = any(wish.scope == "each" for wish in served) and len(families) == 1
        rivals = [
            f"`{one.name}`" for one in self.fields.columns if one in fitting and one not in used and not each
        ]
        note = (
            f"The mapping of {self.describe(ground.action)} is ambiguous: {', '.join(rivals[:8])} would fit "
            "too. Choose with `--prefer COLUMN`, or rule one out with `--type COLUMN=none`."
        )
        return [note] if rivals else []


def _is_last(ground: Ground) -> bool:
    return ground.atom.operator.platform_step == "vault"


def _direct(step: int, waits: Sequence[frozenset[int]]) -> list[int]:
    return sorted(waits[step].difference(*(waits[other] for other in waits[step])))


def _reads(ground: Ground) -> dict[str, Field]:
    """A shipped operator's fields come in the order of its manual."""
    code = ground.atom.operator.code
    order = OPERATORS[code.text].inputs if code and code.kind == "operator" else ground.reads
    return {str(field): ground.reads[field] for field in order if field in ground.reads}


def _reason(served: Sequence[Wish], fed: Sequence[str]) -> str:
    reasons = [served and f"meets {named(served)}", fed and f"prepares the input of {', '.join(fed)}"]
    return f"It {', and '.join(map(str, filter(None, reasons))) or 'is in the plan that the solver gave'}."
