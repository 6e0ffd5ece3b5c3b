"""All jobs, and one job with its steps, runs and log."""

import re
from collections.abc import Iterator
from functools import partial

from nicegui import ui

from reservoir.errors import NotFound
from reservoir.jobs.details import LINES, JobDetails, StepDetails, job_details
from reservoir.jobs.history.reports import LogLine, RunReport
from reservoir.jobs.overview import JobSummary, summaries
from reservoir.jobs.starting import start_run
from reservoir.web import Caller
from reservoir_console.web.frame import Nav, page
from reservoir_console.web.parts.controls import button, link
from reservoir_console.web.parts.figures import ago, count, duration, moment, number
from reservoir_console.web.parts.graph import Box, pipeline
from reservoir_console.web.parts.grid import Cell, Figure, Link, grid
from reservoir_console.web.parts.layout import Edge
from reservoir_console.web.parts.text import (
    Badge,
    Tone,
    code,
    empty,
    facts,
    heading,
    notice,
    problem,
    section,
    stats,
    tag,
    tone_of,
)
from reservoir_console.web.urls import page_of, url
from reservoir_console.web.visit import Visit

_TONES: dict[str, Tone] = {"running": "busy", "waiting": "plain", "passed": "good"}
_MOST_BOXES = 150
# In reverse, the log stays scrolled to its end.
_STYLE = "<style>.log { display: flex; flex-direction: column-reverse; max-height: 320px; }</style>"


@page("/jobs", "Jobs", rule=Caller, nav=Nav("Build", 50, "schedule"))
async def jobs(visit: Visit) -> None:
    with heading("Jobs", "What runs by hand, on a schedule or all the time, and how it last went."):
        link("Plan a job", "/planner", "primary")
    await visit.show(summaries, partial(_draw_all, visit), every=2)


def _draw_all(visit: Visit, found: list[JobSummary]) -> None:
    if not found and not visit.who.admin:
        advice = (
            "A job of SQL steps shows here once you may read all the tables that it reads. Ask their owners."
        )
        empty("No jobs that you may see", advice, "schedule")
        return
    if not found:
        advice = "Let the planner make one from what you want of a table, or write a file in `jobs/`."
        empty("No jobs yet", advice, "schedule")
        return
    columns = ["Name", "State", "When", "Next run", "Last run", "Took", "Rows"]
    grid("Jobs", columns, map(_job_row, found)).classes("stacked")
    for job in found:
        if text := job.problem or (job.runs and job.runs[0].error):
            problem(text.splitlines()[0], job.name, page_of("job", job.name))


def _job_row(job: JobSummary) -> list[Cell]:
    last = _figures(job.runs[0]) if job.runs else [None] * 3
    return [Link(job.name, page_of("job", job.name)), _badge(job.state), job.when, job.next_run, *last]


def _figures(run: RunReport) -> list[Cell]:
    return [run.started, Figure(duration(run.seconds), run.seconds), run.rows]


def _badge(state: str) -> Badge:
    return Badge(state, _TONES.get(state))


@page("/jobs/{name:path}", "Job", rule=Caller, nav="/jobs")
async def job(visit: Visit, name: str) -> None:
    async def run_now() -> None:
        await visit.call(start_run, name)
        visit.remember(run=None)
        await region.refresh()

    def draw(found: JobDetails) -> None:
        with heading(found.summary.name, found.summary.description or ""):
            if found.runnable:
                button("Run now", run_now, "primary", "play_arrow")
        _draw_summary(found.summary)
        _draw_run(found)
        _draw_log(found.lines)
        _draw_runs(found.summary)
        _draw_sql(found.steps)

    ui.add_head_html(_STYLE)
    region = await visit.show(
        lambda project, who: job_details(project, who, name, _asked(visit)), draw, every=1
    )


def _asked(visit: Visit) -> int | None:
    if (given := visit.param("run")) and not re.fullmatch("[0-9]{1,15}", given):
        raise NotFound(f"There is no run {given}. Runs go by their numbers.")
    return int(given) if given else None


def _draw_summary(job: JobSummary) -> None:
    if job.problem:
        problem(job.problem)
    if job.owed:
        notice(f"Waiting for a turn: {count(job.owed, 'run')}.")
    stats(
        {
            "State": _badge(job.state),
            "Last run": ago(job.runs[0].started) if job.runs else "never",
            "Next run": ago(job.next_run) if job.next_run else None,
            "Rows": number(job.runs[0].rows) if job.runs else None,
        }
    )


def _draw_run(found: JobDetails) -> None:
    job, run = found.summary, found.run
    source = f"Defined in `{job.file}`. When it runs: {job.when}." if job.when else ""
    if not (run or found.steps):
        return
    with section(f"Run {run.number}" if run else "Steps", source):
        if run:
            _draw_outcome(run, job)
        if 0 < len(boxes := list(_boxes(found))) <= _MOST_BOXES:
            pipeline("The job's steps", boxes, _edges(found.steps))
        if run and run.steps:
            rows = [
                (
                    one.name,
                    _badge(one.state),
                    one.rows,
                    Figure(duration(one.seconds), one.seconds),
                    one.attempts,
                )
                for one in run.steps
            ]
            grid("Steps", ["Step", "State", "Rows", "Took", "Attempts"], rows)
        checks = [
            (check, one.name, _badge(verdict)) for one in found.steps for check, verdict in one.checks.items()
        ]
        if checks:
            grid("Checks", ["Check", "Step", "Result"], checks)


def _draw_outcome(run: RunReport, job: JobSummary) -> None:
    if job.runs and run.number != job.runs[0].number:
        with notice("This is an earlier run. The graph and the checks are those of today's file."):
            link("Show the latest", page_of("job", job.name))
    if run.error:
        problem(run.error)
    if run.state == "interrupted":
        notice("Its process ended before it did. The next run goes on from where it stopped.", "warn")
    facts(
        {
            "Result": _badge(run.state),
            "Began": moment(run.started),
            "Took": duration(run.seconds),
            "Why": run.why + ", resumed" * run.resumed,
            "Period": run.period and " to ".join(map(moment, run.period)),
        }
    )


def _boxes(found: JobDetails) -> Iterator[Box]:
    states = {step.name: step for step in found.run.steps} if found.run else {}
    for step in found.steps:
        if not (state := states.get(step.name)):
            yield Box(step.name, step.name, step.kind)
        else:
            detail = count(state.rows, "row") if state.state == "succeeded" else state.state
            yield Box(
                step.name, step.name, step.kind, detail, tone=_TONES.get(state.state) or tone_of(state.state)
            )
    for data in dict.fromkeys(name for step in found.steps for name in (*step.reads, *step.writes)):
        kind, name = ("topic", data.removeprefix("topic ")) if data.startswith("topic ") else ("table", data)
        yield Box(("data", data), name, kind, href=page_of(kind, name))


def _edges(steps: list[StepDetails]) -> Iterator[Edge]:
    for step in steps:
        yield from ((earlier, step.name) for earlier in step.after)
        yield from ((("data", name), step.name) for name in step.reads)
        yield from ((step.name, ("data", name)) for name in step.writes)


def _draw_log(lines: list[LogLine]) -> None:
    if lines:
        cut = f"The last {LINES} lines. `reservoir job logs` has more. " * (len(lines) == LINES)
        with section("Log", f"{cut}Times are in UTC."):
            written = (
                f"{one.time:%H:%M:%S}  {f'{one.step}: ' if one.step else ''}{one.text}" for one in lines
            )
            code("\n".join(written)).classes("log prose").props.update({"role": "log", "aria-label": "Log"})


def _draw_runs(job: JobSummary) -> None:
    rows = [
        (
            Link(f"Run {run.number}", url("/jobs", job.name, run=run.number)),
            _badge(run.state),
            run.why,
            *_figures(run),
        )
        for run in job.runs
    ]
    if rows:
        with section("Runs"):
            grid("Runs", ["Run", "Result", "Why", "Began", "Took", "Rows"], rows).classes("stacked")


def _draw_sql(steps: list[StepDetails]) -> None:
    if told := [step for step in steps if step.sql or step.description]:
        with section("What the steps do"):
            for step in told:
                with tag("div", classes="stack").style("gap: 4px"):
                    tag("h3", step.name)
                    if step.description:
                        tag("p", step.description, "muted")
                    if step.sql:
                        code(step.sql).classes("prose")
