"""From a table and intents to workflows."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import isfinite

from reservoir.access.principal import OWNER, Principal, require_admin
from reservoir.catalog import view_files
from reservoir.errors import ReservoirError
from reservoir.jobs.when import read_when
from reservoir.naming import is_table_name
from reservoir.project import Project, at_home
from reservoir.words import ModelError, Word
from reservoir.yaml_nodes import Node
from reservoir_datavault.files import model_files
from reservoir_planner.intents import sampling
from reservoir_planner.intents.columns import Column, column_named, typed_columns
from reservoir_planner.intents.detection import Sample
from reservoir_planner.intents.domain import declared, load_domain
from reservoir_planner.intents.fields import Fields
from reservoir_planner.intents.goals import Goals, merge, named, require_agreement
from reservoir_planner.intents.grounding import Ground, ground
from reservoir_planner.intents.model import (
    LOADED,
    MODELLED,
    SOURCED,
    TABLE,
    Domain,
    Intent,
    Names,
)
from reservoir_planner.intents.obstacles import Obstacles
from reservoir_planner.intents.request import Request
from reservoir_planner.intents.searching import search
from reservoir_planner.intents.settings import Settings, settle
from reservoir_planner.intents.surroundings import (
    LakeColumns,
    require_references,
    require_writable,
    vault_may_read,
)
from reservoir_planner.intents.workflow import Narrator, Workflow
from reservoir_planner.search.distinct import choices
from reservoir_planner.search.portfolio import solve
from reservoir_planner.solvers import Solver
from reservoir_planner.task import NoPlan, Task


@dataclass(frozen=True)
class Answer:
    request: Request
    intents: Sequence[Intent]
    columns: Sequence[Column]
    workflows: Sequence[Workflow]  # cheapest first
    choices: Sequence[Sequence[str]]  # each is a list of alternatives, of which a workflow takes one
    complete: bool  # it is proven that there is no other workflow
    assumed: Sequence[str]
    task: Task
    tombstones: bool = False  # the table is a topic's
    vault_follows: bool = False  # in a job of its own, since it reads this one's result
    picked: int = 0  # the workflow that the job is made from

    @property
    def best(self) -> Workflow:
        return self.workflows[self.picked]

    @property
    def notes(self) -> list[str]:
        """What was ambiguous or left out, and how to decide otherwise."""
        return [*self.assumed, *self.best.doubts]

    @property
    def makes_table(self) -> bool:
        """A job that only loads, or only builds the vault, has no result of its own unless one is named."""
        on_columns = any(wish.types != (TABLE,) for intent in self.intents for wish in intent.wishes)
        on_rows = any(not step.operator.platform_step for step in self.best.steps)
        return bool(self.request.into) or on_rows or on_columns


def plan(
    project: Project, request: Request, *, solver: Solver = solve, principal: Principal = OWNER
) -> Answer:
    """Reads a sample of the table, and writes nothing. Raises `NoPlan` with what is missing."""
    request = replace(request, table=request.table.lower())
    domain = _domain(project, request)
    wanted_intents(domain, request)  # a misspelt intent shows before any data is read
    require_writable(project, request)
    _require_schedule(request)
    if request.source:
        require_admin(principal, "plan from a file or a database")
        samples = sampling.source_samples(project, request)
    else:
        samples = sampling.table_samples(project, request.table, principal)
    facts = frozenset([MODELLED] if model_files(project) else [])
    answer = plan_columns(domain, samples, request, facts, partial(LakeColumns, project), solver)
    for step in answer.best.steps:
        require_references(project, step.operator, step.options, principal)
    return _in_project(project, answer)


def _in_project(project: Project, answer: Answer) -> Answer:
    request, notes = answer.request, list(answer.assumed)
    head = project.lake.table(request.table).snapshot() if is_table_name(request.table) else None
    if request.streaming and (not head.facts.topic if head else request.table in view_files(project)):
        what = (
            f"table {request.table} is written by {head.facts.writer}"
            if head
            else f"{request.table} is a view"
        )
        raise ReservoirError(
            f"A streaming job reads a topic, but {what}. Run the job with `--when-changed` or `--cron`."
        )
    if request.source and not request.on_change:
        notes.append(
            "A later run fails if a file or table that it has loaded has changed since. To follow such changes, "
            "plan with `--on-change replace`, or `append` to keep the earlier rows too."
        )
    builds = answer.makes_table and any(step.operator.platform_step == "vault" for step in answer.best.steps)
    if follows := builds and vault_may_read(project, request.target):
        notes.append(
            f"The vault reads {request.target}, which is published when the job ends. So a second job, in the file "
            "that ends in _vault, builds it whenever that table changes. Without `reservoir up`, run both."
        )
    tombstones = bool(head.facts.topic) if head else request.streaming
    return replace(answer, assumed=notes, tombstones=tombstones, vault_follows=follows)


def plan_columns(
    domain: Domain,
    samples: Sequence[Sample],
    request: Request,
    facts: Names = frozenset(),
    tables: Callable[[], Mapping[str, Sequence[str]]] = dict,
    solver: Solver = solve,
) -> Answer:
    """`plan`, with no project: `facts` are the table's attributes, and `tables` gives others' columns."""
    _require_numbers(request)
    intents = wanted_intents(domain, request)
    wishes = [wish for intent in intents for wish in intent.wishes]
    require_agreement(wishes)
    columns, notes = typed(domain, samples, request)
    settings = settle(domain, request, wishes, tables)
    facts |= {SOURCED if request.source else LOADED}
    preferred = [column_named(Word(name), samples) for name in request.prefer]
    fields = Fields(domain, columns, facts, preferred)
    grounds = ground(settings.usable, fields, request.weights)
    if request.streaming:
        batch, fields = fields, Fields(domain, columns, facts, preferred)
        whole = [one for one in grounds if not one.atom.operator.streams]
        grounds = ground([atom for atom in settings.usable if atom.operator.streams], fields, request.weights)
        _require_streaming(merge(wishes, batch), merge(wishes, fields), whole)
    goals = merge(wishes, fields)
    obstacles = Obstacles(fields, settings.atoms, settings.barred)
    if goals.unmet:
        raise NoPlan(f"There is no plan for {request.table}.\n{obstacles.message(goals.unmet)}", [], [])
    notes += [*goals.notes, *(obstacles.left_out(wish, group) for wish, group in goals.skipped)]
    narrator = _narrator(request, fields, grounds, goals, settings)
    plans, complete = search(narrator, request, solver)
    separating = [
        [" and ".join(map(narrator.describe, actions)) or "no such step" for actions in choice.options]
        for choice in choices(plans)
    ]
    workflows = [narrator.workflow(found) for found in plans]
    return Answer(
        request, intents, columns, workflows, separating, complete, list(dict.fromkeys(notes)), narrator.task
    )


def content_types(project: Project, request: Request) -> tuple[list[Column], list[str]]:
    """The table's columns as a plan would see them, and what had to be assumed."""
    request = replace(request, table=request.table.lower())
    return typed(_domain(project, request), sampling.table_samples(project, request.table, OWNER), request)


def _domain(project: Project, request: Request) -> Domain:
    return load_domain(project, [at_home(file) for file in request.domains])


def typed(domain: Domain, samples: Sequence[Sample], request: Request) -> tuple[list[Column], list[str]]:
    said = {Word(name): declared(Word(text), domain.types) for name, text in request.types.items()}
    return typed_columns(samples, domain, {**domain.tables.get(request.table, {}), **said})


def wanted_intents(domain: Domain, request: Request) -> list[Intent]:
    phrases = [request.intents] if isinstance(request.intents, str) else request.intents
    phrases = ["ingest source"] * bool(request.source) + list(phrases)
    if not (found := [intent for phrase in phrases for intent in domain.named_intents(phrase)]):
        raise ReservoirError("Name at least one intent. `reservoir plan --list intents` shows them.")
    return list(dict.fromkeys(found))


def _narrator(
    request: Request, fields: Fields, grounds: Sequence[Ground], goals: Goals, settings: Settings
) -> Narrator:
    task = Task(fields.initial, [one.action for one in grounds], list(goals.claims))
    references = (value.lower() for values in settings.values.values() for value in values.values())
    taken = frozenset([request.table, request.target, *references])
    return Narrator(
        task, fields, {one.action.name: one for one in grounds}, goals.claims, settings.values, taken
    )


def _require_streaming(batch: Goals, stream: Goals, whole: Sequence[Ground]) -> None:
    """`whole` are the steps that a stream cannot have."""
    if lost := [wish for wish in stream.unmet if wish not in batch.unmet]:
        facts = frozenset().union(
            *(claims.get(wish, ()) for claims in batch.claims.values() for wish in lost)
        )
        operators = list({one.atom.operator.name: None for one in whole if one.action.adds & facts})
        raise ReservoirError(
            f"{named(lost)} cannot stream, since {' and '.join(operators) or 'an earlier step'} "
            "must have a whole table at once. Run the job with `--when-changed` or `--cron`, or drop that."
        )


def _require_schedule(request: Request) -> None:
    try:
        read_when(Node.parse(json.dumps(request.when or "").encode(), "when"))
    except ModelError as error:
        raise ReservoirError(error.problem) from None  # no file has that line yet


def _require_numbers(request: Request) -> None:
    numbers = {f"The weight of {name}": value for name, value in vars(request.weights).items()}
    for name, value in (numbers | {"The time limit": request.time_limit}).items():
        if not isfinite(value) or not 0 <= value <= 1e6:
            raise ReservoirError(f"{name} is {value}. Give a number from 0 to 1,000,000.")
    if request.workflows < 1:
        raise ReservoirError(f"Ask for at least one workflow, not {request.workflows}.")
