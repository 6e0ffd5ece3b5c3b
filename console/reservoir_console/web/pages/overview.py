"""The first page: how data flows, and what is failing."""

from pathlib import PurePath
from textwrap import shorten

from reservoir.access.principal import Principal
from reservoir.lineage import Node
from reservoir.project import Project
from reservoir.web import Caller
from reservoir_console.web.frame import Nav, page
from reservoir_console.web.parts.controls import field, link
from reservoir_console.web.parts.figures import ago, count, number
from reservoir_console.web.parts.graph import Box, graph
from reservoir_console.web.parts.grid import Link, grid
from reservoir_console.web.parts.text import empty, heading, problem, section, stats, tag, tone_of
from reservoir_console.web.survey import Condition, Survey, survey
from reservoir_console.web.urls import page_of, url
from reservoir_console.web.visit import Region, Visit
from reservoir_deploy.monitoring.alerts import Alert

_MOST_BOXES, _MOST_FAILURES, _LONGEST_REASON = 64, 3, 400
_COUNTED = {"connector": "Connectors", "topic": "Topics", "table": "Tables", "view": "Views", "job": "Jobs"}

_SUBJECTS = {"IdleTable": "table", "RejectRate": "table", "RetainedWal": "connector", "MissedRun": "job"}


@page("/", "Overview", rule=Caller, nav=Nav("", 0, "account_tree"))
async def overview(visit: Visit) -> None:
    def load(project: Project, who: Principal) -> tuple[Survey, list[Box]]:
        """With the boxes, whose times grow older though nothing else changes."""
        found = survey(project, who, visit.param("find"), _MOST_BOXES)
        failing = {one.subject for one in found.failures}
        return found, [_box(node, state, node in failing, who.admin) for node, state in found.nodes.items()]

    async def find() -> None:
        visit.remember(find=finder.value.strip())
        await region.refresh()

    lead = "How data flows through the project, live." if visit.who.admin else "The data that you may read."
    with heading("Overview", lead):
        finder = field("Find by name", visit.param("find")).props("debounce=200").on_value_change(find)
    region = Region(visit, load, lambda loaded: _draw(visit, *loaded), every=2 if visit.who.admin else 5)
    await region.refresh()


def _draw(visit: Visit, found: Survey, boxes: list[Box]) -> None:
    if found.kinds:
        counts = {title: number(found.kinds[kind]) for kind, title in _COUNTED.items()}
        states = [role.state for role in found.roles]
        stats(counts | {"Services running": f"{states.count('running')} of {len(states)}"})
    _draw_problems([(_alerted(one), one.message) for one in found.alerts], "alert")
    _draw_problems(
        [
            (_named(one.subject), shorten(one.why, _LONGEST_REASON, placeholder=" …"))
            for one in found.failures
        ],
        "failure",
    )
    if boxes:
        with section("Data flow", _coverage(visit) if found.is_cut else ""):
            graph("Data flow", boxes, [(edge.source, edge.target) for edge in found.edges])
    elif visit.param("find"):
        empty("Nothing has such a name", "Try a shorter part of the name.", "search_off")
    else:
        _draw_welcome(visit.who.admin)


def _coverage(visit: Visit) -> str:
    if visit.param("find"):
        return "What matches, with what feeds it and what it feeds."
    return f"Only what {'is failing or ' if visit.who.admin else ''}changed last. Find the rest by name."


def _box(node: Node, condition: Condition, is_failing: bool, for_admin: bool) -> Box:
    lag = f"{condition.lag:,} behind" if condition.lag else None
    rate = condition.per_second
    flow = None if rate is None else f"{number(round(rate, 1))} records/s" if rate else "idle"
    when = ago(condition.updated) if condition.updated and not condition.state else None
    state = condition.state or ("failing" if is_failing else flow)
    detail = " · ".join([node.kind, *filter(None, [state, lag or when])][-2:])
    label = PurePath(node.name).name if node.kind == "file" else node.name
    href = _href(node) if for_admin or node.kind != "job" else None
    tone = "bad" if is_failing else "good" if rate else tone_of(condition.state or "")
    return Box(node, label, node.kind, detail, href, tone)


def _href(node: Node) -> str:
    return page_of(node.kind, node.name) or url("/", find=node.name)


def _draw_problems(problems: list[tuple[Link, str]], noun: str) -> None:
    for named, why in problems[:_MOST_FAILURES]:
        problem(why, named.text, named.href)
    if more := problems[_MOST_FAILURES:]:
        with tag("details"):
            tag("summary", count(len(more), f"more {noun}"))
            grid(f"More {noun}s", ["What", "Why"], more)


def _alerted(alert: Alert) -> Link:
    return Link(f"Alert {alert.name}: {alert.subject}", page_of(_SUBJECTS.get(alert.name, ""), alert.subject))


def _named(subject: Node | str) -> Link:
    if isinstance(subject, Node):
        return Link(f"{subject.kind.title()} {subject.name}", _href(subject))
    return Link(f"Service {subject}", None)


def _draw_welcome(for_admin: bool) -> None:
    if for_admin:
        advice = "Add a connector to stream data in, or load a file with `reservoir load FILE --table NAME`."
        with empty("No data yet", advice, "water_drop"):
            link("Add a connector", "/add-connector", "primary")
    else:
        with empty(
            "Nothing is granted to you yet", "Find a table in the marketplace, and request access.", "key"
        ):
            link("Search the marketplace", "/marketplace", "primary")
