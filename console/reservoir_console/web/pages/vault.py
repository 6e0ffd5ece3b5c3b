"""The Data Vault's model, what is wrong with it, and each of its entities."""

from collections.abc import Collection, Iterator, Mapping
from functools import partial

from nicegui import ui

from reservoir.access.principal import Principal
from reservoir.errors import NotFound, suggestion
from reservoir.project import Project
from reservoir.web import Caller
from reservoir_console.web.frame import Nav, page
from reservoir_console.web.parts.controls import field, form, link, tabs
from reservoir_console.web.parts.graph import Box, graph
from reservoir_console.web.parts.grid import Link, grid
from reservoir_console.web.parts.text import Tone, empty, facts, heading, notice, section, tag
from reservoir_console.web.urls import page_of, url
from reservoir_console.web.visit import Visit
from reservoir_datavault.api.keys import part_names
from reservoir_datavault.api.story import Key, some_keys
from reservoir_datavault.checks.findings import Finding
from reservoir_datavault.checks.run import check
from reservoir_datavault.diagram.graph import boxes
from reservoir_datavault.diagram.meanings import kind_of, meaning
from reservoir_datavault.loader import load_model
from reservoir_datavault.model import Entity, Hub, Keyed, Model, Raw, Reference
from reservoir_datavault.names import views
from reservoir_datavault.outlines import outlines

_MOST_BOXES = 150


def vault_heading(tab: str) -> None:
    heading("Vault and flows", "The vault keeps every key's history. Flows build star schemas.")
    tabs("Views", {"Vault": "/vault", "Flows": "/flows"}, tab)


def history_url(view: str, key: Key) -> str:
    return url(url("/vault", view) + "/history", key=key)


def entity_named(model: Model, view: str) -> Entity:
    if view not in model.entities:
        hint = suggestion(view, model.entities) or " Its page lists those that there are."
        raise NotFound(f"The vault has no entity {view}.{hint}")
    return model.entities[view]


@page("/vault", "Vault and flows", rule=Caller, nav=Nav("Build", 30, "hub"))
async def vault(visit: Visit) -> None:
    vault_heading("Vault")
    if not (model := await visit.work(load_model, visit.project)).entities:
        advice = "Draft one from your tables with `reservoir vault suggest > vault/model.yml`."
        empty("No model yet", advice, "hub")
        return
    with section(
        "Model", "Hubs hold business keys, links join them, and satellites describe them over time."
    ):
        if len(model.entities) <= _MOST_BOXES:
            _draw_graph(model, model.entities)
        else:
            notice("The model is too large for one picture. Each entity's page shows its neighbours.")
    checks = tag("div", classes="stack")
    rows = [
        (Link(view, url("/vault", view)), meaning(one), "table" if one.materialize else "view")
        for view, one in model.entities.items()
    ]
    with section("Entities"):
        grid("Entities", ["Entity", "What it holds", "Kept as"], rows).classes("stacked")
    if visit.who.admin:
        data = visit.param("check") == "data"
        with checks, section("Checks").props("id=checks"):
            waiting = tag("p", "Checking…", "muted", role="status")
            await visit.show(partial(check, data=data), partial(_draw_findings, data))
            waiting.delete()


def _draw_findings(data: bool, found: tuple[list[Finding], list[str]]) -> None:
    findings, notes = found
    if not findings:
        rows = (
            "Their rows have no orphans, overlaps or collisions."
            if data
            else "Their rows are not checked yet."
        )
        notice(f"The model fits its tables. {rows}", "good")
    tones: Mapping[str, Tone] = {"error": "bad", "warning": "warn"}
    for one in findings:
        place = f" (`{one.file}:{one.line}`)" if one.file else ""
        examples = f"\nSuch as: {'; '.join(one.examples)}" if one.examples else ""
        with notice(one.message + place + examples, tones[one.severity]):
            if one.entity:
                link(one.entity, url("/vault", one.entity))
    for note in notes if data else ():
        notice(note)
    if not (data or findings):
        link("Check the rows too", "/vault?check=data#checks", "plain")


def _draw_graph(model: Model, shown: Collection[str], current: str = "") -> None:
    drawn = [
        Box(view, view, kind_of(entity), href=url("/vault", view), current=view == current)
        for view, entity in model.entities.items()
        if view in shown
    ]
    graph("The model", drawn, _edges(model))


def _edges(model: Model) -> Iterator[tuple[str, str]]:
    for box in boxes(model):
        yield from ((other, box.view) for other in (*box.ends, box.parent) if other)


@page("/vault/{view}", "Entity", rule=Caller, nav="/vault")
async def entity_page(visit: Visit, view: str) -> None:
    entity = entity_named(model := await visit.work(load_model, visit.project), view)
    with heading(view, meaning(entity)):
        link("Query it", url("/query", table=view), "plain")
    keyed = entity if isinstance(entity, Keyed) else entity.parent
    shortcut = " Or follow it from the history of one of its hubs' keys." * (
        not isinstance(keyed, Hub | Reference)
    )
    with section("One key's history", f"Give a key of `{keyed.view}`.{shortcut}"):
        key_form(model, keyed, [])
        examples = tag("div", classes="stack")
    with section("Definition", f"In `{entity.name.place}`."):
        _draw_definition(model, entity)
    with section("Views", "Each can be queried like a table."):
        own = [name for name, one in views(model).items() if one.entity is entity]
        told = outlines(model)
        rows = [(Link(name, page_of("view", name)), told[name].description) for name in own if name in told]
        grid("Views", ["View", "What it shows"], rows)
    if isinstance(keyed, Hub | Reference):
        with examples:
            await visit.show(partial(_some_keys, keyed), partial(_draw_keys, keyed.view))


def _some_keys(entity: Hub | Reference, project: Project, who: Principal) -> list[Key]:
    return some_keys(project, who, entity)


def _draw_keys(view: str, keys: list[Key]) -> None:
    with tag("div", classes="line").style("gap: 4px 14px"):
        tag("span", "For example:" if keys else "It holds no key yet.", "muted")
        for key in keys:
            link(", ".join(key), history_url(view, key))


def key_form(model: Model, entity: Keyed, given: Key) -> None:
    def look_up() -> None:
        ui.navigate.to(history_url(entity.view, [one.value for one in fields]))

    labels = part_names(model, entity)
    with form("Show its history", look_up), tag("div", classes="line"):
        fields = [
            field(label, value) for label, value in zip(labels, [*given, *[""] * len(labels)], strict=False)
        ]


def _draw_definition(model: Model, entity: Entity) -> None:
    near = {view for edge in _edges(model) if entity.view in edge for view in edge}
    if 1 < len(near) <= _MOST_BOXES:
        _draw_graph(model, near, entity.view)
    columns = getattr(entity, "columns", {})
    facts(
        {
            "Kind": kind_of(entity),
            "Kept as": "a table" if entity.materialize else "a view",
            "Business key": ", ".join(part_names(model, entity)) if isinstance(entity, Keyed) else None,
            "Columns": ", ".join(columns) or None,
        }
    )
    if isinstance(entity, Raw):
        rows = [(Link(one.table, page_of("table", one.table)), ", ".join(one.keys)) for one in entity.sources]
        grid("Sources", ["Source table", "Its key columns"], rows)
