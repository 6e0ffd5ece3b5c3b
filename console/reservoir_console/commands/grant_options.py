"""The options that state a grant's terms."""

import functools
from collections.abc import Callable
from typing import Any

import click

from reservoir.access.terms import Terms, column_names, end_of
from reservoir.errors import ReservoirError


def with_terms(command: Callable[..., None]) -> Callable[..., None]:
    """Pass `--columns`, `--where`, `--mask` and `--until` as `terms`."""

    @click.option("--columns", multiple=True, metavar="A,B", help="Only these. Default: all that it has now.")
    @click.option("--where", multiple=True, metavar="SQL", help="Only the rows that meet this condition.")
    @click.option(
        "--mask", "masks", multiple=True, metavar="COLUMN", help="Hide its values. May be repeated."
    )
    @click.option("--until", metavar="DATE", help="The last day in UTC, or a time. Default: no end.")
    @functools.wraps(command)
    def run(
        *leading: Any,
        columns: tuple[str, ...],
        where: tuple[str, ...],
        masks: tuple[str, ...],
        until: str | None,
        **arguments: Any,
    ) -> None:
        if len(where) > 1:
            raise click.UsageError("Give one --where, and join its conditions with AND or OR.")
        try:
            end = None if until is None else end_of(until)
        except ReservoirError as error:
            raise click.BadParameter(str(error), param_hint="--until") from None
        terms = Terms(
            column_names(columns) if columns else None, where[0] if where else None, column_names(masks), end
        )
        command(*leading, terms=terms, **arguments)

    return run
