"""One table or view: its columns, profile, lineage and history, and the people and documents around it."""

from collections.abc import Sequence
from pathlib import PurePath

from nicegui import ui

from reservoir.lineage import Edge, Node
from reservoir.web import Caller
from reservoir_console.web.frame import page
from reservoir_console.web.pages.entry_parts import STYLE, comments, document_list, owner_list
from reservoir_console.web.pages.table_profile import draw_profile
from reservoir_console.web.parts.bars import Bar, bars
from reservoir_console.web.parts.controls import link, tabs
from reservoir_console.web.parts.figures import ago, count, number
from reservoir_console.web.parts.graph import Box, graph
from reservoir_console.web.parts.grid import Cell, grid
from reservoir_console.web.parts.text import Badge, empty, heading, section, stats, tag
from reservoir_console.web.urls import page_of, url
from reservoir_console.web.visit import Visit
from reservoir_imp.catalogue.model import SchemaVersion
from reservoir_imp.catalogue.tables import TablePage, describe_table

_VIEWS = {"": "Overview", "profile": "Profile", "lineage": "Lineage", "history": "Schema history"}
_MOST_EDGES = 60
_CENTRE_ON_TABLE = """const own = document.querySelector(".box[aria-current=true]"), view = own?.closest(".graph");
view?.scrollTo(own.offsetLeft + (own.offsetWidth - view.offsetWidth) / 2, 0)"""


@page("/tables/{name:path}", "Table", rule=Caller, nav="/marketplace")
async def table(visit: Visit, name: str) -> None:
    found = await visit.call(describe_table, name)
    view = visit.param("view") if visit.param("view") in _VIEWS else ""
    ui.add_head_html(STYLE)
    _draw_top(found)
    links = {title: url("/tables", found.name, view=key) for key, title in _VIEWS.items()}
    tabs("Views", links, _VIEWS[view])
    if view == "profile":
        await draw_profile(visit, found)
    elif view == "lineage":
        _draw_lineage(found, visit.who.admin)
    elif view == "history":
        _draw_history(found)
    else:
        await _draw_overview(visit, found)


def _draw_top(found: TablePage) -> None:
    request = url("/request-sandbox", table=found.name)
    with heading(found.name, found.description):
        if found.readable:
            link("Query it", url("/query", table=found.name), "primary")
            link("Plan a job", url("/planner", table=found.name), "plain")
        link(
            *(
                ("Request a sandbox", request, "plain")
                if found.readable
                else ("Request access", request, "primary")
            )
        )
    stats(
        {
            "Kind": None if found.kind == "table" else found.kind.title(),
            "Stored rows": None if found.rows is None else number(found.rows),
            "Columns": number(len(found.columns)),
            "Changed": ago(found.updated) if found.updated else None,
            "Your access": Badge("may query", "good") if found.readable else Badge("none"),
        }
    )


async def _draw_overview(visit: Visit, found: TablePage) -> None:
    with tag("div", classes="split sided"):
        with tag("div", classes="stack"):
            fields = [*found.columns, *found.nested]
            width = 3 if any(one.description for one in fields) else 2
            rows = [(one.name, one.type.lower(), one.description)[:width] for one in fields]
            grid("Columns", ["Column", "Type", "Description"][:width], rows)
            with section("Documents", "" if found.documents else "None that you may read is about it."):
                more = url("/marketplace", source=found.name, kind="document")
                document_list(found.documents, found.document_count, more)
            await comments(visit, found.id)
        with tag("aside", classes="stack", aria_label="Owners"):
            _draw_owners(found)


def _draw_owners(found: TablePage) -> None:
    with section("Who grants access"):
        tag("p", ", ".join(found.owners))
    lead = (
        "Who has written most about it."
        if found.knowledge_owners
        else "They come from its documents' authors."
    )
    with section("Knowledge owners", lead):
        owner_list(found.knowledge_owners)
    if found.departments:
        with section("Departments", "By their documents about it."):
            rows = [
                Bar(name, amount, number(amount), url("/marketplace", source=found.name, department=name))
                for name, amount in ((one.name, one.documents) for one in found.departments[:10])
            ]
            bars("Departments", rows)


def _draw_lineage(found: TablePage, for_admin: bool) -> None:
    def is_own(node: Node) -> bool:
        return node.name == found.name and node.kind == found.kind

    def is_direct(edge: Edge) -> bool:
        return is_own(edge.source) or is_own(edge.target)

    def box(node: Node) -> Box:
        label = PurePath(node.name).name if node.kind == "file" else node.name
        href = page_of(node.kind, node.name) if for_admin or node.kind in ("table", "view") else None
        return Box(node, label, node.kind, href=href, current=is_own(node))

    edges = list(dict.fromkeys([*found.upstream, *found.downstream]))
    if not edges:
        empty("No lineage to show", "Views and jobs that read it will appear here.", "account_tree")
        return
    lead = "Where its rows come from, and where they go."
    if len(edges) > _MOST_EDGES:
        lead = f"Only its neighbours, of {count(len(edges), 'connection')}. Open one to go further."
        edges = list(filter(is_direct, edges))[:_MOST_EDGES]
    nodes = dict.fromkeys(node for edge in edges for node in (edge.source, edge.target))
    with section("Lineage", lead):
        graph("Lineage", list(map(box, nodes)), [(edge.source, edge.target) for edge in edges])
    ui.run_javascript(_CENTRE_ON_TABLE)


def _draw_history(found: TablePage) -> None:
    def draw(title: str, third: str, versions: Sequence[SchemaVersion]) -> None:
        rows: list[Sequence[Cell]] = [
            (
                f"Version {one.version}",
                one.at or str(one.schema_id or ""),
                "; ".join(one.changes).replace("`", ""),
            )
            for one in reversed(versions)
        ]
        if rows:
            with section(title):
                grid(title, ["Version", third, "Changes"], rows).classes("stacked")

    draw("The table's columns", "Time", found.history)
    draw("The topic's schemas in the registry", "Schema id", found.registry)
    if not (found.history or found.registry):
        empty(
            "No schema history",
            "Only stored tables and topics keep one. See those in its lineage.",
            "history",
        )
