"""For someone who plans step by step: what a table holds, and keeping the workflow that they chose."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from reservoir.access.audit import record
from reservoir.access.jobs import require_job
from reservoir.access.principal import Principal
from reservoir.errors import ReservoirError
from reservoir.project import Project
from reservoir_planner.intents import sampling
from reservoir_planner.intents.columns import Column
from reservoir_planner.intents.domain import load_domain
from reservoir_planner.intents.job_file import write_job
from reservoir_planner.intents.planning import plan, typed
from reservoir_planner.intents.request import Request
from reservoir_planner.intents.workflow import Workflow

EXAMPLES = 3


@dataclass(frozen=True)
class Preview:
    columns: Sequence[Column]
    examples: Sequence[Sequence[str]]  # a few distinct values of each column
    notes: Sequence[str]


def preview(project: Project, principal: Principal, request: Request) -> Preview:
    """The columns as a plan would see them, which is as this principal's query would."""
    samples = sampling.table_samples(project, request.table, principal)
    columns, notes = typed(load_domain(project), samples, request)
    return Preview(columns, [list(dict.fromkeys(one.values))[:EXAMPLES] for one in samples], notes)


def save_chosen(project: Project, principal: Principal, request: Request, chosen: Workflow) -> Path:
    """Plan afresh, since a name and a schedule have their own rules, and write the job that does as `chosen`."""
    require_job(project, principal, "save", request.target)
    answer = plan(project, request, principal=principal)
    found = [sorted(step.call for step in workflow.steps) for workflow in answer.workflows]
    if (wanted := sorted(step.call for step in chosen.steps)) not in found:
        raise ReservoirError(
            "The plan that is shown is no longer possible, with this schedule or with the table as it is now. "
            "Nothing was saved. Choose another schedule, or plan again."
        )
    record(project, principal, "save job", request.target)
    return write_job(project, replace(answer, picked=found.index(wanted)))
