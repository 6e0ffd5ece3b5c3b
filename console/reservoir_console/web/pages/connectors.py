"""The list of connectors, and each one's status."""

from functools import partial

from nicegui import ui

from reservoir.naming import table_of
from reservoir.web import Admin
from reservoir_connectors.cluster import managing
from reservoir_connectors.cluster.entries import Target
from reservoir_connectors.cluster.managing import Connectors, Described
from reservoir_connectors.cluster.overview import Status
from reservoir_console.web.frame import Nav, page
from reservoir_console.web.parts.controls import button, confirm, link, tabs
from reservoir_console.web.parts.figures import ago, moment, number
from reservoir_console.web.parts.grid import Link, grid
from reservoir_console.web.parts.text import (
    Badge,
    empty,
    facts,
    heading,
    notice,
    problem,
    section,
    stats,
    tag,
)
from reservoir_console.web.readings import CONNECTORS
from reservoir_console.web.urls import page_of, url
from reservoir_console.web.visit import Visit


def connectors_heading(tab: str) -> None:
    with heading("Connectors", "Sources fill topics, and sinks deliver them to other systems."):
        link("Add a connector", "/add-connector", "primary")
    tabs("Views", {"Connectors": "/connectors", "Rejects": "/rejects"}, tab)


def short_class(kind: str) -> str:
    return kind.rpartition(".")[2].removesuffix("Connector")


@page("/connectors", "Connectors", rule=Admin, nav=Nav("Build", 10, "cable"))
async def connectors(visit: Visit) -> None:
    connectors_heading("Connectors")
    await visit.show(lambda project, _: CONNECTORS(project), _draw_all, every=2)


def _draw_all(found: Connectors) -> None:
    if not found.by_name:
        empty(
            "No connectors yet",
            "Add one to read a folder, a database or a search index into a topic.",
            "cable",
        )
        return
    if found.outage:
        notice(f"This is what this host last saw. {found.outage}", "warn")
    for name, one in found.by_name.items():
        for text in one.status.problems[:1]:
            problem(text, name, page_of("connector", name))
    rows = [
        (
            Link(name, page_of("connector", name)),
            Badge(one.status.state),
            short_class(one.kind),
            one.status.topic or ", ".join(one.status.topics),
            one.status.rows_sent,
            one.status.lag,
            one.status.last_success,
        )
        for name, one in found.by_name.items()
    ]
    grid("Connectors", ["Name", "State", "Class", "Topics", "Rows sent", "Lag", "Last success"], rows)


@page("/connectors/{name:path}", "Connector", rule=Admin, nav="/connectors")
async def connector(visit: Visit, name: str) -> None:
    async def aim(target: Target) -> None:
        await visit.call(managing.aim_connector, name, target)
        CONNECTORS.forget()
        await region.refresh()

    async def remove() -> None:
        await visit.call(managing.remove_connector, name)
        CONNECTORS.forget()
        ui.navigate.to("/connectors")

    async def ask_to_remove() -> None:
        confirm(
            f"Remove {name}?", await visit.call(managing.removal_of, name), "Remove the connector", remove
        )

    def draw(one: Described) -> None:
        lead = f"A {'sink' if one.is_sink else 'source'} of the class {short_class(one.kind)}."
        with heading(name, lead if one.kind else "Its file is not valid."):
            if one.status.target == "running":
                button("Pause", partial(aim, "paused"), picture="pause")
            else:
                button("Resume", partial(aim, "running"), "primary", "play_arrow")
            button("Remove", ask_to_remove, picture="delete")
        _draw_status(one.status)
        if one.keys:
            _draw_tasks(one.status)
            _draw_topics(visit, one)
            with section(
                "Settings", "Secrets are hidden. Settings are edited in the file, in `connectors/`."
            ):
                grid("Settings", ["Key", "Value"], one.keys.items())

    region = await visit.show(lambda project, _: CONNECTORS(project).named(name), draw, every=2)


def _draw_status(status: Status) -> None:
    for text in status.problems:
        problem(text)
    stats(
        {
            "State": Badge(status.state),
            "Rows sent": number(status.rows_sent),
            "Lag": None if status.lag is None else number(status.lag),
            "Last success": ago(status.last_success) if status.last_success else "never",
        }
    )


def _draw_tasks(status: Status) -> None:
    with section("Tasks"):
        tasks = [(f"Task {task.id}", Badge(task.state), task.worker, task.rows_sent) for task in status.tasks]
        grid("Tasks", ["Task", "State", "Worker", "Rows sent"], tasks)
        if status.figures:
            facts({name: number(figure) for name, figure in status.figures.items()})
        if status.last_error and status.last_error_at and not status.problems:
            tag("p", f"The last error, at {moment(status.last_error_at)}: {status.last_error}", "muted")


def _draw_topics(visit: Visit, one: Described) -> None:
    topics = sorted({*one.status.topics, *filter(None, [one.status.topic])})
    if topics and not one.is_sink:
        tables = {topic: table_of(visit.project.settings, topic) for topic in topics}
        rows = [
            (topic, Link(table, page_of("table", table)), Link("Inspect", url("/rejects", table)))
            for topic, table in tables.items()
        ]
        with section("Topics"):
            grid("Topics", ["Topic", "Table", "Rejects"], rows)
