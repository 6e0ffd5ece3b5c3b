"""A SQL editor, with the tables beside it and the result below."""

import json
import math
import re
from functools import partial
from pathlib import Path
from typing import get_args

from nicegui import ui

from reservoir.access.principal import Principal
from reservoir.access.rights import rights_of
from reservoir.project import Project
from reservoir.query.sql import name as quoted
from reservoir.web import Caller
from reservoir_console.web.answers import Answer, Format, answer, as_file
from reservoir_console.web.frame import Nav, page
from reservoir_console.web.parts.charts import Axis, Kind, chart
from reservoir_console.web.parts.controls import button, field, link
from reservoir_console.web.parts.figures import count, duration
from reservoir_console.web.parts.grid import grid
from reservoir_console.web.parts.text import empty, heading, icon, notice, tag
from reservoir_console.web.readings import TABLES
from reservoir_console.web.urls import page_of
from reservoir_console.web.visit import Region, Visit
from reservoir_imp.catalogue.model import Listed

_STYLE = f"<style>{Path(__file__).with_suffix('.css').read_text()}</style>"
_LONGEST_SHARED = 4000  # signs of SQL that a URL can carry
_MOST_LISTED = 40
_VIEWS = {"": "Table", **{kind: f"{kind.title()} chart" for kind in get_args(Kind)}}


@page("/query", "Query", rule=Caller, nav=Nav("Explore", 20, "terminal"))
async def query(visit: Visit) -> None:
    """`?table=NAME` starts with a query of that table. SQL from the URL runs only when the user says so."""
    ui.add_head_html(_STYLE)
    heading("Query", "SQL over tables and views, up to the newest record in their topics.")
    with tag("div", classes="split"):
        with tag("div", classes="stack"):
            editor = _Editor(visit)
        with tag("aside", classes="card stack tables", aria_label="Tables"):
            await _browse_tables(visit, editor)


def _peek(table: str) -> str:
    return f"select *\nfrom {quoted(table)}\nlimit 100"


class _Editor:
    def __init__(self, visit: Visit) -> None:
        self._visit, self._sql = visit, ""
        table = visit.param("table")
        self._code = ui.codemirror(
            visit.param("sql") or (table and _peek(table)),
            language="SQL",
            line_wrapping=True,
            keymap={"Mod-Enter": self.run},
        )
        self._in_editor("view.contentDOM.ariaLabel = 'SQL'")
        with tag("div", classes="line"):
            button("Run", self.run, "primary", "play_arrow")
            tag("span", "Ctrl+Enter runs it. Esc, then Tab, leaves the editor.", "muted small keys")
        with tag("div", classes="stack") as self._welcome:
            if visit.param("sql"):
                notice("This SQL came with the link, and has not run. Read it, then press Run.")
            else:
                empty("No result yet", "Write a query, or pick a table to start from.", "terminal")
        self._result = Region(visit, lambda project, who: answer(project, who, self._sql), self._draw)

    async def run(self) -> None:
        self._sql = self._code.value
        self._visit.remember(sql=self._sql if len(self._sql.encode()) <= _LONGEST_SHARED else None)
        self._welcome.clear()
        await self._result.refresh()

    async def peek(self, table: str) -> None:
        self._code.value = _peek(table)
        await self.run()

    def insert(self, column: str) -> None:
        self._in_editor(
            f"view.dispatch(view.state.replaceSelection({json.dumps(quoted(column))})); view.focus()"
        )

    def _in_editor(self, script: str) -> None:
        ui.run_javascript(f"getElement({self._code.id}).editorPromise.then((view) => {{ {script} }})")

    def _draw(self, found: Answer) -> None:
        for note in found.notes:
            notice(note, "warn")
        with _Views(self._visit, found).controls:
            rows = f"{'The first ' if found.has_more else ''}{count(len(found.rows), 'row')}"
            tag("p", f"{rows} in {duration(found.seconds)}", "muted grow took", role="status")
            with tag("div", classes="line"):
                button("CSV", partial(self._download, found.sql, "csv"), picture="download")
                button("Parquet", partial(self._download, found.sql, "parquet"), picture="download")

    async def _download(self, sql: str, kind: Format) -> None:
        ui.download.content(await self._visit.call(as_file, sql, kind), f"result.{kind}")


class _Views:
    """A result as a grid or as a chart."""

    def __init__(self, visit: Visit, found: Answer) -> None:
        self._visit, self._found = visit, found
        numbers = [found.columns[place] for place in found.numbers]
        x = visit.param("x") if visit.param("x") in found.columns else found.columns[0]
        y = [name for name in visit.params("y") if name in numbers] or [n for n in numbers if n != x][:1]
        view = visit.param("chart") if visit.param("chart") in _VIEWS else ""
        with tag("div", classes="line views") as self.controls:
            self._view = ui.select(_VIEWS, label="Show as", value=view, on_change=self._change)
            self._x = ui.select(found.columns, label="Along", value=x, on_change=self._change)
            self._y = ui.select(numbers, label="Values", value=y, multiple=True, on_change=self._change)
        self._box = tag(
            "div", classes="stack", key=str(self._view.id)
        )  # a new result is not sorted as the last
        self._draw()

    def _change(self) -> None:
        kind = self._view.value
        self._visit.remember(chart=kind, x=kind and self._x.value, y=kind and self._y.value)
        self._draw()

    def _draw(self) -> None:
        found, kind = self._found, self._view.value
        self._x.visible = self._y.visible = bool(kind)
        with self._box.clear():
            if not kind:
                grid("Result", found.columns, found.rows, numeric=found.numbers, verbatim=True)
            elif not self._y.value:
                empty("Nothing to draw", "Under Values, pick a column of numbers.", "bar_chart")
            else:
                with tag("div", classes="card"):
                    _chart(found, kind, self._x.value, self._y.value)


def _chart(found: Answer, kind: Kind, along: str, values: list[str]) -> None:
    place = found.columns.index(along)
    axis: Axis = "time" if place in found.times else "value" if place in found.numbers else "category"
    axis = "category" if kind == "bar" else axis
    read = {"category": lambda cell: "null" if cell is None else cell, "value": _finite, "time": _time}[axis]
    points = [(x, row) for row in found.rows if (x := read(row[place])) is not None]
    if axis != "category":
        points.sort(key=lambda point: point[0])
    series = {name: [_finite(row[found.columns.index(name)]) for _, row in points] for name in values}
    chart(f"{', '.join(values)} by {along}", kind, [x for x, _ in points], series, axis=axis, height=380)


def _finite(cell: str | None) -> float | None:
    return number if cell is not None and math.isfinite(number := float(cell)) else None


def _time(cell: str | None) -> str | None:
    """The browser would take a time without a zone for one of its own."""
    if not cell or not re.match(r"\d{4}-", cell):
        return None
    return f"{cell.removesuffix('Z')}{'' if 'T' in cell else 'T00:00:00'}Z"


async def _browse_tables(visit: Visit, editor: _Editor) -> None:
    def load(project: Project, who: Principal) -> tuple[list[Listed], bool]:
        wanted, chosen, rights = finder.value.strip().lower(), visit.param("table"), rights_of(project, who)
        found = [one for one in TABLES(project) if wanted in one.name]
        found.sort(key=lambda one: one.name not in rights.granted)
        # The open one stays in sight.
        found[:0] = [one for one in found[_MOST_LISTED:] if one.name == chosen]
        return found, any(one.name == chosen for one in found) and rights.reads(chosen)

    def draw(loaded: tuple[list[Listed], bool]) -> None:
        found, may_read = loaded
        with tag("div", classes="names"):
            for one in found[:_MOST_LISTED]:
                is_open = one.name == visit.param("table")
                with tag("button", type="button", aria_expanded=str(is_open).lower(), key=one.name) as entry:
                    icon("expand_more" if is_open else "chevron_right")
                    tag("span", one.name, title=one.name)
                entry.on("click", partial(choose, None if is_open else one.name), [])
                if is_open:
                    _draw_table(one, may_read, editor)
        if not found:
            tag("p", "No table has such a name." if finder.value else "There are no tables yet.", "muted")
        elif len(found) > _MOST_LISTED:
            tag("p", f"And {len(found) - _MOST_LISTED:,} more. Type to find them.", "muted small")

    async def choose(table: str | None) -> None:
        visit.remember(table=table)
        await region.refresh()

    finder: ui.input = field("Find a table")
    region: Region[tuple[list[Listed], bool]] = Region(visit, load, draw, every=5)
    finder.on_value_change(region.refresh)
    await region.refresh()


def _draw_table(table: Listed, may_read: bool, editor: _Editor) -> None:
    with tag("div", classes="opened"):
        with tag("div", classes="line"):
            if may_read:
                button("Show rows", partial(editor.peek, table.name))
            link("About" if may_read else "Request access", page_of("table", table.name), "plain")
        for column in table.columns:
            with tag("button", type="button", title=f"Insert {column.name} ({column.type})") as entry:
                tag("span", column.name)
                tag("span", column.type.lower(), "muted small")
            entry.on("click", partial(editor.insert, column.name), [])
