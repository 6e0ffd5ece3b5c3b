"""Records that could not be decoded, and their replay."""

from reservoir.access.principal import Principal
from reservoir.project import Project
from reservoir.upkeep.rejects import list_rejects, replay, tables_with_rejects
from reservoir.web import Admin
from reservoir_console.web.frame import page
from reservoir_console.web.pages.connectors import connectors_heading
from reservoir_console.web.parts.controls import button, link
from reservoir_console.web.parts.figures import count
from reservoir_console.web.parts.grid import Cell, Link, grid
from reservoir_console.web.parts.text import empty, heading, notice, tag
from reservoir_console.web.urls import page_of, url
from reservoir_console.web.visit import Visit

_MOST, _LONGEST = 500, 300
# A value that is text is shown as text, and any other with its bytes escaped.
_VALUE = r"CASE WHEN NOT regexp_matches(try(decode(value)), '[\x00-\x08]') THEN decode(value) ELSE value::VARCHAR END"
_COLUMNS = f"""reason, left({_VALUE}, {_LONGEST}) || if(length({_VALUE}) > {_LONGEST}, '…', ''),
    strftime(_timestamp, '%Y-%m-%d %H:%M:%S UTC'), _partition, _offset, _epoch"""


@page("/rejects", "Rejects", rule=Admin, nav="/connectors")
async def all_rejects(visit: Visit) -> None:
    def draw(tables: list[str]) -> None:
        if tables:
            rows = [[Link(table, url("/rejects", table))] for table in tables]
            grid("Tables with rejects", ["Tables that have stored rejects"], rows)
        else:
            empty(
                "No rejects are stored",
                "A record that cannot be decoded is kept, and listed here.",
                "task_alt",
            )

    connectors_heading("Rejects")
    await visit.show(lambda project, _: tables_with_rejects(project), draw, every=10)


@page("/rejects/{table}", "Rejects", rule=Admin, nav="/connectors")
async def rejects(visit: Visit, table: str) -> None:
    def load(project: Project, _: Principal) -> list[tuple[Cell, ...]]:
        with list_rejects(project, table, _MOST) as result:
            return result.relation.select(_COLUMNS).fetchall()

    def draw(rows: list[tuple[Cell, ...]]) -> None:
        if not rows:
            empty("No rejects", f"Every record of {table} was decoded.", "task_alt")
            return
        if len(rows) == _MOST:
            notice(f"These are the first {_MOST}. Query `{table}__rejects` for all of them.")
        grid("Rejects", ["Reason", "Value", "Time", "Partition", "Offset", "Epoch"], rows).classes("stacked")

    async def replay_all() -> None:
        done = await visit.work(replay, visit.project, table)
        with outcome.clear():
            notice(f"Stored {count(done.stored, 'former reject')}. Still rejected: {done.still_rejected:,}.")
        await region.refresh()

    with heading(f"Rejects of {table}", "Once the cause is mended, a replay stores those that now decode."):
        link("About this table", page_of("table", table), "plain")
        button("Replay", replay_all, "primary", "replay")
    outcome = tag("div", classes="stack")
    region = await visit.show(load, draw)
