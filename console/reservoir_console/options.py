"""Options that many commands share."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from reservoir.project import open_project

engine_option = click.option(
    "--engine",
    type=click.Choice(["duckdb", "spark"]),
    default="duckdb",
    show_default=True,
    help="Where to run it.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
yes_option = click.option("--yes", is_flag=True, help="Go ahead. Without it, only show what would happen.")


def with_project(command: Callable[..., None]) -> Callable[..., None]:
    """Pass the opened project as the first argument. `--project` may stand before or after the command."""

    @click.option("--project", "folder", type=Path, metavar="DIR", help="The project's folder.")
    @functools.wraps(command)
    def run(folder: Path | None, **arguments: Any) -> None:
        command(open_project(folder or click.get_current_context().obj), **arguments)

    return run
