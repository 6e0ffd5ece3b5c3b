"""The cube flows: what each does, in business words and as job steps, and what is wrong with it."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from urllib.parse import quote

from reservoir.web import Caller
from reservoir_console.web.frame import page
from reservoir_console.web.pages.vault import vault_heading
from reservoir_console.web.parts.controls import tabs
from reservoir_console.web.parts.figures import count
from reservoir_console.web.parts.graph import Box, graph
from reservoir_console.web.parts.grid import Link, grid
from reservoir_console.web.parts.text import Badge, code, empty, heading, notice, problem, section, tag
from reservoir_console.web.urls import page_of, url
from reservoir_console.web.visit import Visit
from reservoir_datavault.flows.overview import FlowSummary, describe_flow, list_flows
from reservoir_datavault.flows.plan import Plan
from reservoir_datavault.flows.reports import diagram
from reservoir_datavault.flows.reports.explanation import explanation, title_of
from reservoir_datavault.flows.reports.lineage import lineage_of
from reservoir_datavault.flows.reports.wording import Part

_VIEWS = {"": "Business view", "logical": "Logical view", "lineage": "Lineage"}


@page("/flows", "Flows", rule=Caller, nav="/vault")
async def flows(visit: Visit) -> None:
    def draw(found: list[FlowSummary]) -> None:
        if not found and visit.who.admin:
            advice = "Describe one in a file of `flows/`, and try it with `reservoir flow check NAME`."
            empty("No flows yet", advice, "view_in_ar")
        elif not found:
            advice = "A flow shows here once you may read all the tables that it reads. Ask their owners."
            empty("No flows that you may see", advice, "view_in_ar")
        else:
            _draw_all(found)

    vault_heading("Flows")
    check = False  # the list shows first, since checking each flow takes a while
    region = await visit.show(lambda project, who: list_flows(project, who, check=check), draw)
    check = True
    await region.refresh()


def _state(flow: FlowSummary) -> Badge:
    if flow.mistakes:
        return Badge(count(len(flow.mistakes), "mistake"), "bad")
    return Badge("sound", "good") if flow.plan else Badge("checking", "busy")


def _draw_all(found: list[FlowSummary]) -> None:
    rows = [
        (
            Link(one.name, page_of("flow", one.name)),
            _state(one),
            one.description,
            ", ".join(one.writes),
        )
        for one in found
    ]
    grid("Flows", ["Name", "State", "Description", "Loads"], rows).classes("stacked")
    for one in found:
        for text in one.mistakes[:1]:
            problem(text, one.name, page_of("flow", one.name))


@page("/flows/{name:path}", "Flow", rule=Caller, nav="/vault")
async def flow(visit: Visit, name: str) -> None:
    found = await visit.call(describe_flow, name)
    heading(
        name,
        " ".join(
            filter(None, [found.description and f"{found.description.rstrip('.')}.", f"In `{found.file}`."])
        ),
    )
    for text in found.mistakes:
        problem(text)
    if not found.plan:
        notice("Its diagram shows once the mistakes are mended.")
        _draw_parts(found.parts)
        return
    view = visit.param("view") if visit.param("view") in _VIEWS else ""
    tabs("Views", {title: url("/flows", name, view=key) for key, title in _VIEWS.items()}, _VIEWS[view])
    if view == "lineage":
        _draw_lineage(found.plan)
    elif view == "logical":
        _draw_logical(found.plan)
    else:
        _draw_graph(
            "Cubes are extracted, transformed, and loaded into tables.", diagram.business_boxes(found.plan)
        )
        _draw_parts(found.parts)


def _draw_graph(lead: str, boxes: Sequence[diagram.Box]) -> None:
    """A box leads to its words below, or to its table."""
    drawn = []
    for box in boxes:
        kind, _, label = (
            box.id.partition(" ") if box.id.startswith(("table ", "load ")) else (box.kind, "", box.id)
        )
        drawn.append(Box(box.id, label, kind, href=page_of(kind, label) or f"#{quote(box.id)}"))
    with section("Diagram", lead):
        graph("The flow", drawn, [(source, box.id) for box in boxes for source in box.inputs])


def _draw_parts(parts: list[Part]) -> None:
    for kind, some in groupby(parts, lambda part: part.section):
        with section(title_of(kind)), tag("div", classes="columns"):
            for part in some:
                with tag("div", id=f"load {part.name}" if kind == "load" else str(part.name)):
                    tag("h3", part.name)
                    with tag("ul", classes="muted").style("margin: 2px 0 0; padding-left: 18px"):
                        for sentence in part.sentences:
                            tag("li", sentence)


def _draw_logical(plan: Plan) -> None:
    logical = explanation(plan).logical
    kinds = {"bands": "check", "transform": "step"}  # the picture's kinds only pick its colours
    boxes = [replace(box, kind=kinds.get(box.kind, box.kind)) for box in diagram.logical_boxes(plan)]
    _draw_graph("The steps of the job that a run would use now.", boxes)
    _draw_parts(logical.mappings)
    with section("Job steps"):
        for step in logical.steps:
            with tag("details", id=step.name):
                with tag("summary", step.name):
                    tag("span", f": {step.does.replace('`', '')}", "muted").style("font-weight: 400")
                code(step.sql)


def _draw_lineage(plan: Plan) -> None:
    rows = [
        (
            Link(one.table, page_of("table", one.table)),
            one.column,
            ", ".join(one.sources),
            ", ".join(one.chosen_by),
        )
        for one in lineage_of(plan)
    ]
    grid("Lineage", ["Table", "Column", "Made of", "Chosen by"], rows).classes("stacked")
