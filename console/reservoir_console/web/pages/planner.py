"""From a table and intents to a job. All that the user has chosen is in the URL."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from nicegui import ui

from reservoir.access.principal import Principal
from reservoir.errors import ReservoirError
from reservoir.project import Project
from reservoir.web import Caller
from reservoir_console.web.frame import Nav, page
from reservoir_console.web.pages.planner_plan import draw_plan, without_flags
from reservoir_console.web.pages.planner_saving import Saving
from reservoir_console.web.parts.controls import dialog, field, form, link
from reservoir_console.web.parts.grid import Action, Cell, grid
from reservoir_console.web.parts.text import empty, heading, notice, section, tag
from reservoir_console.web.readings import TABLES
from reservoir_console.web.urls import page_of, url
from reservoir_console.web.visit import Region, Visit
from reservoir_planner.intents import Answer, Request, plan
from reservoir_planner.intents.choosing import Preview, preview
from reservoir_planner.intents.columns import Column
from reservoir_planner.intents.domain import load_domain
from reservoir_planner.intents.lexicon import load_beforehand
from reservoir_planner.intents.model import PERSONAL, UNKNOWN, Domain, Intent
from reservoir_planner.intents.planning import wanted_intents
from reservoir_planner.intents.report import types_report
from reservoir_planner.task import NoPlan

_WORKFLOWS, _SECONDS = 8, 5
_LONGEST_EXAMPLE = 28
_KNOWN_FROM = {"name": "its name", "values": "its values", "position": "its place", "declared": "the domain"}
_STYLE = f"<style>{Path(__file__).with_suffix('.css').read_text()}</style>"


@page("/planner", "Planner", rule=Caller, nav=Nav("Build", 40, "alt_route"))
async def planner(visit: Visit) -> None:
    ui.add_head_html(_STYLE)
    heading("Planner", "Say what you want of a table, and get the cheapest job that does it.")
    table = visit.param("table").lower()
    names = [one.name for one in await visit.work(TABLES, visit.project)]  # a new table may not be listed yet
    if not (names or table):
        with empty("No tables yet", "Add a connector, or load a file with `reservoir load`.", "alt_route"):
            if visit.who.admin:
                link("Add a connector", "/add-connector", "primary")
        return
    with section("1. Pick a table"), tag("div", classes="line").style("gap: 8px 16px"):
        choice = ui.select(names, label="Table", value=table if table in names else None, with_input=True)
        choice.style("width: min(100%, 400px)")
        choice.on_value_change(lambda event: ui.navigate.to(url("/planner", table=event.value)))
        if table in names:
            link("About this table", page_of("table", table))
    if table:
        await _Planner(visit, await visit.work(load_domain, visit.project)).build()
    else:
        load_beforehand()  # while the user picks one
        advice = "Its columns show here, with what they seem to hold. Then say what you want, such as clean addresses."
        empty("Start with a table", advice, "alt_route")


class _Planner:
    def __init__(self, visit: Visit, domain: Domain) -> None:
        self._visit, self._domain = visit, domain
        self._planning = asyncio.Lock()
        self._asked = 0
        self._readable = False

    async def build(self) -> None:
        with section(
            "2. Confirm its content types", "They are guessed from the columns' names and first values."
        ):
            self._columns = await self._visit.show(self._preview, self._draw_columns)
            if not self._readable:
                if self._visit.params("type"):
                    link("Start afresh", url("/planner", table=self._request().table), "plain")
                return
        with section("3. Tick what you want"):
            self._intents()
            into = field("Result table", self._visit.param("into"))
            into.props.update({"placeholder": self._request().target, "debounce": 400})
            into.style("max-width: 400px").on_value_change(lambda event: self._name(event.value))
            self._more()
        self._plan = Region(self._visit, self._search, self._draw)
        self._saving = Saving(self._visit)
        await self._replan()

    def _request(self) -> Request:
        params = self._visit.params
        return Request(
            self._visit.param("table").lower(),
            params("intent"),
            into=self._visit.param("into") or None,
            types=dict(text.rpartition("=")[::2] for text in params("type")),  # a column's name may hold `=`
            prefer=params("prefer"),
            options=dict(text.partition("=")[::2] for text in params("option")),
            workflows=_WORKFLOWS,
            time_limit=_SECONDS,
        )

    def _preview(self, project: Project, who: Principal) -> Preview:
        return preview(project, who, self._request())

    def _draw_columns(self, found: Preview) -> None:
        self._readable = True
        rows = map(self._column_row, found.columns, found.examples)
        grid("Columns", ["Column", "Content type", "Personal", "Known from", "Examples", ""], rows).classes(
            "stacked"
        )
        for note in found.notes:
            notice(without_flags(note), "warn")

    def _column_row(self, column: Column, examples: Sequence[str]) -> list[Cell]:
        group = f" ({column.group})" if column.group not in ("", column.name) else ""
        return [
            column.name,
            None if column.type == UNKNOWN else column.type + group,
            "yes" if PERSONAL in column.attributes else None,
            "your choice" if column.name in self._request().types else _KNOWN_FROM.get(column.why),
            " · ".join(one[:_LONGEST_EXAMPLE] + "…" * (len(one) > _LONGEST_EXAMPLE) for one in examples),
            Action("Change", partial(self._ask_type, column)),
        ]

    def _ask_type(self, column: Column) -> None:
        async def change() -> None:
            types = {name: said for name, said in self._request().types.items() if name != column.name}
            if kind.value:
                types[column.name] = kind.value + (f"@{group.value}" if group.value.strip() else "")
            self._visit.remember(type=[f"{name}={said}" for name, said in types.items()], pick=None)
            box.close()
            await self._columns.refresh()
            await self._replan()

        kinds = [UNKNOWN, *sorted(str(one["name"]) for one in types_report(self._domain))]
        with dialog(f"What does {column.name} hold?") as box, form("Change the type", change):
            kind = ui.select(kinds, label="Content type", value=column.type, with_input=True, clearable=True)
            kind.props["hint"] = "Clear it to have it guessed again."
            hint = "Columns of one group make up one address or name, such as billing."
            group = field("Group", "" if column.group == column.name else column.group, hint)

    def _intents(self) -> None:
        async def change() -> None:
            self._visit.remember(intent=[name for name, box in boxes.items() if box.value], pick=None)
            await self._replan()

        boxes: dict[str, ui.checkbox] = {}
        ticked: list[Intent] = []
        with suppress(ReservoirError):  # the plan's place tells what is wrong with them
            ticked = wanted_intents(self._domain, self._request())
        loading = self._domain.named_intents("ingest source")  # a page names no file
        with tag("div", classes="intents", role="group", aria_label="Intents"):
            for intent in (one for one in self._domain.intents.values() if one not in loading):
                with ui.checkbox(value=intent in ticked, on_change=change) as boxes[str(intent.name)]:
                    tag("strong", intent.name)
                    tag("span", intent.description, "muted small")
                boxes[intent.name].props["aria-label"] = intent.name

    async def _name(self, into: str) -> None:
        self._visit.remember(into=into.strip())
        await self._replan()

    def _more(self) -> None:
        async def apply() -> None:
            lines = {name: [line.strip() for line in one.value.splitlines()] for name, one in fields.items()}
            self._visit.remember(**lines, pick=None)
            await self._replan()

        labels = {
            "prefer": (
                "Preferred columns",
                "Of several addresses or names, take these columns'. One a line.",
            ),
            "option": (
                "Operators' options",
                "One OPERATOR.OPTION=VALUE a line, such as MaskPII.method=redact.",
            ),
        }
        fields = {}
        with tag("details", open=any(map(self._visit.params, labels))):
            tag("summary", "More options")
            with tag("div", classes="narrow"), form("Apply", apply, "plain"):
                for name, (label, hint) in labels.items():
                    fields[name] = ui.textarea(label, value="\n".join(self._visit.params(name))).props(
                        "autogrow"
                    )
                    fields[name].props["hint"] = hint

    async def _pick(self, number: int) -> None:
        self._visit.remember(pick=number)
        await self._replan()

    async def _replan(self) -> None:
        """One search at a time, and none for a choice that was changed while it waited."""
        asked = self._asked = self._asked + 1
        self._saving.offer(None)
        async with self._planning:
            if asked == self._asked:
                self._saving.offer(None)
                await self._plan.refresh()

    def _search(self, project: Project, who: Principal) -> Answer | NoPlan | None:
        if not (request := self._request()).intents:
            return None
        try:
            answer = plan(project, request, principal=who)
        except NoPlan as why:
            return why
        except ReservoirError as error:
            error.args = (without_flags(str(error)),)
            raise
        numbers = {str(at + 1): at for at in range(len(answer.workflows))}
        return replace(answer, picked=numbers.get(self._visit.param("pick"), 0))

    def _draw(self, found: Answer | NoPlan | None) -> None:
        draw_plan(found, self._pick)
        if isinstance(found, Answer):
            self._saving.offer(found)
