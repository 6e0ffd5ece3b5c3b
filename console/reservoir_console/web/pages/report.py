"""The project report, for the business side: how far each data project is, what it costs and what it has made."""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from textwrap import shorten

from nicegui import ui

from reservoir.units import in_bytes
from reservoir.web import Caller
from reservoir_console.web.frame import Nav, page
from reservoir_console.web.pages.sandbox_parts import STAGES, STYLE, no_sandboxes, stage_track, state_of
from reservoir_console.web.parts.bars import Bar, bars
from reservoir_console.web.parts.controls import link
from reservoir_console.web.parts.figures import ago, duration, number
from reservoir_console.web.parts.graph import Box, pipeline
from reservoir_console.web.parts.grid import Figure, Link, grid
from reservoir_console.web.parts.text import badge, facts, heading, section, stats, tag, tone_of
from reservoir_console.web.urls import page_of, url
from reservoir_console.web.visit import Visit
from reservoir_deploy.sandbox.report import ProjectReport, project_reports

_MOST_BARS, _MOST_PICTURED, _MOST_BOXES, _LONGEST_PURPOSE = 6, 12, 6, 400


@page("/report", "Project report", rule=Caller, nav=Nav("Govern", 15, "insights"))
async def report(visit: Visit) -> None:
    ui.add_head_html(STYLE)
    heading("Project report", "How far each data project is, what it uses, and what it has made.")
    await visit.show(project_reports, _draw)


def _draw(reports: list[ProjectReport]) -> None:
    if not reports:
        no_sandboxes("No data projects yet")
        return
    stats(
        {
            "Projects": number(len(reports)),
            "Running": number(sum(one.running for one in reports)),
            "Jobs": number(sum(len(one.jobs) for one in reports)),
            "Tables made": number(sum(len(one.tables) for one in reports)),
            "CPU time": duration(sum(one.cpu_seconds for one in reports)),
            "Storage": in_bytes(sum(one.storage_bytes for one in reports)),
        }
    )
    with tag("div", classes="columns"):
        with section("Projects by stage"):
            stages = Counter(one.stage for one in reports)
            bars(
                "Stages", [Bar(stage.capitalize(), stages[stage], number(stages[stage])) for stage in STAGES]
            )
        _draw_greatest("CPU time", reports, lambda one: one.cpu_seconds, duration)
        _draw_greatest("Storage", reports, lambda one: one.storage_bytes, in_bytes)
    ordered = sorted(reports, key=lambda one: (one.running, one.requested), reverse=True)
    for one in ordered[:_MOST_PICTURED]:
        _draw_project(one)
    if rest := ordered[_MOST_PICTURED:]:
        _draw_rest(rest)


def _draw_greatest(
    title: str,
    reports: Sequence[ProjectReport],
    amount: Callable[[ProjectReport], float],
    written: Callable[[float], str],
) -> None:
    greatest = sorted(filter(amount, reports), key=amount, reverse=True)[:_MOST_BARS]
    with section(f"{title} by project", "" if greatest else "None has used any yet."):
        bars(title, [Bar(one.name, amount(one), written(amount(one)), _address(one)) for one in greatest])


def _draw_project(one: ProjectReport) -> None:
    with tag("section", classes="card stack", aria_label=one.name):
        with tag("div"):
            with tag("div", classes="line"):
                with tag("h2"):
                    link(one.name, _address(one))
                badge(state_of(one).state)
            tag("p", shorten(one.description.purpose, _LONGEST_PURPOSE, placeholder=" …"), "muted")
        stage_track(one.stage)
        _draw_flow(one)
        used = {"CPU time": duration(one.cpu_seconds), "Storage": in_bytes(one.storage_bytes)}
        facts(
            {
                "Members": ", ".join(one.description.members),
                **({"End": ago(one.until), **used} if one.until else {}),
            }
        )


def _draw_flow(one: ProjectReport) -> None:
    """From the data that it uses to what it has made."""
    own = Box("project", one.name, "project", href=_address(one), current=True)
    used = _few(
        "table",
        [
            Box(("in", use.table), use.table, "table", use.answer, page_of("table", use.table))
            for use in one.data
            if use.answer != "denied"
        ],
    )
    notebooks = _few(
        "notebook", [Box(("notebook", each.path), each.path, "notebook") for each in one.notebooks]
    )
    jobs = [
        Box(("job", job.name), job.name, "job", f"job · {job.state}", tone=tone_of(job.state))
        for job in one.jobs
    ]
    tables = [
        Box(
            ("out", each.name),
            each.name,
            "table",
            f"table · {in_bytes(each.bytes)}",
            page_of("table", each.name),
        )
        for each in one.tables
    ]
    writers: dict[Hashable, Hashable] = {("out", job.table): ("job", job.name) for job in one.jobs}
    made = [*jobs, *tables, *notebooks]
    edges = [*((box.id, own.id) for box in used), *((writers.get(box.id, own.id), box.id) for box in made)]
    pipeline(f"The data and results of {one.name}", [*used, own, *made], edges)


def _few(kind: str, boxes: list[Box]) -> list[Box]:
    if len(boxes) <= _MOST_BOXES:
        return boxes
    rest = boxes[_MOST_BOXES - 1 :]
    return [*boxes[: _MOST_BOXES - 1], Box(rest[0].id, f"{len(rest):,} more", kind)]


def _draw_rest(reports: Sequence[ProjectReport]) -> None:
    rows = [
        (
            Link(one.name, _address(one)),
            state_of(one),
            one.stage,
            Figure(duration(one.cpu_seconds), one.cpu_seconds),
            Figure(in_bytes(one.storage_bytes), one.storage_bytes),
        )
        for one in reports
    ]
    grid("More projects", ["Project", "State", "Stage", "CPU time", "Storage"], rows)


def _address(one: ProjectReport) -> str:
    return url("/sandboxes", one.name)
