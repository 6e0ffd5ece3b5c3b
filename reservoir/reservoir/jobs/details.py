"""One job in full: what each step reads, writes and checks, and how one run went."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from reservoir.access.jobs import job_allows, require_job
from reservoir.access.principal import Principal
from reservoir.errors import NotFound, ReservoirError
from reservoir.jobs.diagram import target_of
from reservoir.jobs.history import store
from reservoir.jobs.history.reports import LogLine, RunReport
from reservoir.jobs.model import Check, Job, Step
from reservoir.jobs.overview import JobSummary, job_file, job_name, sound_job, summary
from reservoir.jobs.runs import StepRun
from reservoir.jobs.work import Action, Sql
from reservoir.project import Project

RUNS, LINES = 200, 500  # the newest so many are told
Verdict = Literal["passed", "failed", "not run"]


@dataclass(frozen=True)
class StepDetails:
    name: str
    kind: str
    description: str | None
    sql: str | None
    after: list[str]  # the steps whose rows it reads
    reads: list[str]  # tables and views
    writes: list[str]  # tables, or `topic NAME`
    checks: dict[str, Verdict]


@dataclass(frozen=True)
class JobDetails:
    summary: JobSummary
    runnable: bool  # by hand, and by whoever asked
    steps: list[StepDetails]  # as the file has them now
    run: RunReport | None
    lines: list[LogLine]


def job_details(project: Project, principal: Principal, name: str, number: int | None = None) -> JobDetails:
    """With run `number` and its lines; or with the newest run, and the scheduler's lines too."""
    require_job(project, principal, "see", name)
    found = summary(project, name := job_name(project, name), RUNS)
    runs = found.runs if number is None else store.runs_of(project, name, 1, number)
    if number is not None and not runs:
        raise NotFound(
            f"The history of job {name} has no run {number}. It keeps the last {store.KEPT_RUNS:,}."
        )
    run = runs[0] if runs else None
    lines = store.lines_of(project, name, LINES, number)
    lines = [line for line in lines if not run or line.run == run.number or line.time >= run.started]
    if found.state == "broken" or not (path := job_file(project, name)):
        return JobDetails(found, False, [], run, lines)
    job, states = sound_job(project, path), {step.name: step for step in run.steps} if run else {}
    steps = [_step(project, job, step, states.get(step.name)) for step in job.steps.values()]
    runnable = not job.when.streaming and job_allows(project, principal, "run", name)
    return JobDetails(found, runnable, steps, run, lines)


def _step(project: Project, job: Job, step: Step, state: StepRun | None) -> StepDetails:
    after = [str(other.name) for other in job.inputs(step)]
    reads = [name for name in step.reads if name not in after]
    writes = list(filter(None, [target_of(step)]))
    if isinstance(step.work, Action):
        with suppress(ReservoirError):  # a mistake in a flow's file, which its run will tell
            reads += step.work.reads(project)
            writes += step.work.writes(project)
    return StepDetails(
        str(step.name),
        step.kind,
        step.description,
        str(step.work.select) if isinstance(step.work, Sql) else None,
        after,
        list(map(str, reads)),
        list(map(str, writes)),
        _verdicts(step.checks, state),
    )


def _verdicts(checks: tuple[Check, ...], state: StepRun | None) -> dict[str, Verdict]:
    """Checks run in order, and the first that fails ends the step and is named in its error."""
    error = (state and state.error) or ""
    failed = next((at for at, check in enumerate(checks) if f"The check `{check}` at " in error), None)
    passed = len(checks) if state and state.state == "succeeded" else failed or 0
    return {
        str(check): "passed" if at < passed else "failed" if at == failed else "not run"
        for at, check in enumerate(checks)
    }
