"""A table's profile, with a chart for each column."""

import re

from reservoir.access.principal import Principal
from reservoir.project import Project
from reservoir_console.web.parts.bars import Bar, bars
from reservoir_console.web.parts.controls import field, link
from reservoir_console.web.parts.figures import count, number
from reservoir_console.web.parts.text import empty, notice, tag
from reservoir_console.web.urls import url
from reservoir_console.web.visit import Region, Visit
from reservoir_imp.catalogue.model import ColumnProfile, Profile, Value
from reservoir_imp.catalogue.tables import TablePage, describe_table

_MOST_CHARTS, _MOST_VALUES, _LONGEST_VALUE = 24, 5, 80


async def draw_profile(visit: Visit, table: TablePage) -> None:
    def load(project: Project, who: Principal) -> Profile | None:
        return (fresh.pop() if fresh else describe_table(project, who, table.name)).profile

    async def find() -> None:
        visit.remember(column=finder.value.strip())
        await region.refresh()

    if not table.profile:
        _draw_none(table)
        return
    fresh = [table]  # a later search must meet the grants of its own time
    finder = field("Find a column", visit.param("column")).props("debounce=200").on_value_change(find)
    finder.style("max-width: 320px")
    region = Region(
        visit, load, lambda found: _draw(found, visit.param("column")) if found else _draw_none(table)
    )
    await region.refresh()


def _draw_none(table: TablePage) -> None:
    if not table.readable:
        with empty("A profile shows values", "You need a grant on this table to see it.", "lock"):
            link("Ask its owners", url("/request-sandbox", table=table.name), "plain")
    elif table.kind != "table":
        empty("No profile", "Only stored tables have one. See those in its lineage.", "bar_chart")
    elif table.rows is None:
        empty("No profile for you", "It needs a grant with no row filter. Ask an owner for one.", "lock")
    else:
        empty("No profile yet", "A large table is profiled in the background. Come back soon.", "bar_chart")


def _draw(profile: Profile, wanted: str) -> None:
    columns = [one for one in profile.columns if wanted.lower() in one.name.lower()]
    if profile.stale:
        notice(f"The table has changed since these {count(profile.rows, 'row')} were profiled.", "warn")
    with tag("div", classes="profiles"):
        for column in columns[:_MOST_CHARTS]:
            _draw_column(column)
    if not columns:
        empty("No column has such a name", "Try a shorter part of the name.", "search_off")
    elif len(columns) > _MOST_CHARTS:
        tag("p", f"And {len(columns) - _MOST_CHARTS:,} more. Find them by name.", "muted")


def _draw_column(column: ColumnProfile) -> None:
    share = column.nulls / max(column.count + column.nulls, 1)
    figures = [
        None
        if column.distinct is None
        else f"{'' if column.exact else 'about '}{column.distinct:,} distinct",
        f"{count(column.nulls, 'null')} ({share:.1%})" if column.nulls else "no nulls",
    ]
    with tag("section", classes="card stack", aria_label=column.name):
        with tag("div"):
            with tag("div", classes="line"):
                tag("h2", column.name)
                tag("span", column.type.lower()[:40], "muted small")
            tag("p", " · ".join(filter(None, figures)), "muted small")
        if column.top and (column.measure == "length" or len(column.histogram) <= _MOST_VALUES):
            top = [
                Bar(_written(one.value), one.count, number(one.count)) for one in column.top[:_MOST_VALUES]
            ]
            bars(f"The commonest values of {column.name}", top)
        elif column.histogram:
            _draw_histogram(column)


def _draw_histogram(column: ColumnProfile) -> None:
    most, of = max(one.count for one in column.histogram), "length " * (column.measure == "length")
    with tag("div", classes="histogram", role="img", aria_label=f"The distribution of {column.name}"):
        for one in column.histogram:
            about = f"{of}{_written(one.low)} to {_written(one.high)}: {one.count:,}"
            # A rare value must still show.
            tag("span", title=about).style(f"--share: {one.count and max(one.count / most, 0.015):.1%}")
    low, high, median = column.histogram[0].low, column.histogram[-1].high, column.quantiles.get("50%")
    with tag("div", classes="line muted small"):
        tag("span", of + _written(low))
        if isinstance(median, int | float):
            tag("span", f"median {_written(median)}")
        tag("span", _written(high))


def _written(value: Value) -> str:
    """Whole numbers get no commas, since they are as often years and keys as amounts."""
    if isinstance(value, float):
        return number(value)
    if isinstance(value, str):
        return re.sub(r"^([\d-]{10})T(\d\d:\d\d):[\d.]+Z?$", r"\1 \2", value[:_LONGEST_VALUE]) or "(empty)"
    return str(value).lower()
