"""The list of sandboxes, and the form that asks for one."""

import re
from contextlib import nullcontext
from datetime import UTC, datetime
from typing import get_args

from nicegui import ui

from reservoir.access.principal import Principal
from reservoir.errors import ReservoirError
from reservoir.project import Project
from reservoir.web import Caller
from reservoir_console.web.frame import Nav, page
from reservoir_console.web.pages.sandbox_parts import STYLE, no_sandboxes
from reservoir_console.web.parts.controls import dialog, field, form, link
from reservoir_console.web.parts.grid import Cell, Link, grid
from reservoir_console.web.parts.text import Badge, empty, heading, notice, section, tag
from reservoir_console.web.readings import TABLES
from reservoir_console.web.urls import url
from reservoir_console.web.visit import Visit
from reservoir_deploy.sandbox.model import Description, Sandbox, State, Tool
from reservoir_deploy.sandbox.requests import list_sandboxes, request_sandbox, waiting_for

_LONGEST_PURPOSE = 200
Listing = tuple[list[Sandbox], list[tuple[Sandbox, State]]]


def _count_waiting(project: Project, who: Principal) -> int:
    return len(waiting_for(project, who))


@page("/sandboxes", "Sandboxes", rule=Caller, nav=Nav("Govern", 10, "science", _count_waiting))
async def sandboxes(visit: Visit) -> None:
    def load(project: Project, who: Principal) -> Listing:
        now = datetime.now(UTC)
        return waiting_for(project, who), [(one, one.state(now)) for one in list_sandboxes(project, who)]

    with heading("Sandboxes", "Those that you work in, and those that ask for your tables."):
        link("Request a sandbox", "/request-sandbox", "primary")
    await visit.show(load, _draw, every=3)


def _draw(listing: Listing) -> None:
    def cells(one: Sandbox) -> list[Cell]:
        asked = one.description
        return [
            Link(asked.name, url("/sandboxes", asked.name)),
            ", ".join(asked.members),
            ", ".join(asked.tables),
        ]

    waiting, every = listing
    if waiting:
        with section("Waiting for your answer"):
            rows = [
                [*cells(one), one.description.purpose[:_LONGEST_PURPOSE], one.requested] for one in waiting
            ]
            grid("Requests", ["Sandbox", "For", "Tables", "Purpose", "Asked"], rows).classes("stacked")
    if rows := [[*cells(one), Badge(state), one.until] for one, state in every if one not in waiting]:
        with section("The others") if waiting else nullcontext():
            grid("Sandboxes", ["Sandbox", "Members", "Tables", "State", "Until"], rows).classes("stacked")
    if not every:
        no_sandboxes("No sandboxes yet")


@page("/request-sandbox", "Request a sandbox", rule=Caller, nav="/sandboxes")
async def request(visit: Visit) -> None:
    """`?table=NAME`, which may be repeated, fills the form in."""
    ui.add_head_html(STYLE)
    heading("Request a sandbox", "The owners of the tables are asked. It starts when the first one approves.")
    names = [one.name for one in await visit.work(TABLES, visit.project)]
    if not (names or visit.param("table")):
        empty("No tables to ask for", "Add a connector, or load a file with `reservoir load`.", "science")
        return
    with tag("div", classes="card narrow"):
        _Request(visit, names)


class _Request:
    def __init__(self, visit: Visit, names: list[str]) -> None:
        self._visit = visit
        tables = list(dict.fromkeys(table.lower() for table in visit.params("table")))
        name = re.sub(r"[^\w-]", "-", f"{visit.who.name}-{tables[0]}", flags=re.ASCII)[:40] if tables else ""
        with form("Send the request", self._send):
            # The list of tables may be a moment behind the page that led here.
            options = list(dict.fromkeys([*names, *tables]))
            self._tables = ui.select(options, label="Tables", value=tables, multiple=True, with_input=True)
            self._tables.props("use-chips").on_value_change(lambda event: visit.remember(table=event.value))
            self._purpose = ui.textarea("Purpose").props("rows=3")
            self._purpose.props["hint"] = "What you want to find out. The owners decide by it."
            self._name = field("Name", name, "Letters, digits, _ and -.")
            self._user = field("For the user", visit.who.name)
            self._user.visible = visit.who.admin
            self._others = field("Collaborators", hint="Optional. User names, parted by commas.")
            with tag("div", classes="trio"):
                self._days = ui.number("Days", value=30)
                self._cpu = ui.number("Cores", value=1)
                self._memory = ui.number("Memory, GB", value=2)
            self._packages = field("Python packages", hint="Optional, as scikit-learn xgboost==3.0.")
            with tag("div", classes="line").style("gap: 20px"):
                self._tools = {tool: ui.checkbox(f"With {tool.title()}") for tool in get_args(Tool)}

    def _description(self) -> Description:
        for amount in (self._days, self._cpu, self._memory):
            if not 0 < (amount.value or 0) < 1e9:
                raise ReservoirError(f"Give a number above 0 for {amount.label}.")
        return Description(
            name=self._name.value.strip(),
            user=self._user.value.strip(),
            tables=tuple(self._tables.value),
            purpose=self._purpose.value.strip(),
            collaborators=tuple(self._others.value.replace(",", " ").split()),
            duration=(self._days.value or 0) * 86400,
            cpu=self._cpu.value or 0,
            memory=int((self._memory.value or 0) * 2**30),
            packages=tuple(one.strip(",") for one in self._packages.value.split()),
            tools=tuple(tool for tool, box in self._tools.items() if box.value),
        )

    async def _send(self) -> None:
        outcome = await self._visit.call(request_sandbox, self._description())
        address = url("/sandboxes", outcome.sandbox.description.name)
        if not outcome.warnings:
            ui.navigate.to(address)
            return
        with dialog("The request is stored"):
            for warning in outcome.warnings:
                notice(warning, "warn")
            link("Go to the request", address, "primary")
