"""`reservoir imp search`, `show` and `comment`."""

from collections.abc import Callable
from typing import Any

import click

from reservoir.access.principal import OWNER
from reservoir.errors import ReservoirError
from reservoir.progress import note
from reservoir.project import Project
from reservoir_console.commands.imp import imp
from reservoir_console.options import json_option, with_project, yes_option
from reservoir_console.output import print_json

FILTERS = {
    "kind": "document, table, person or project",
    "author": "by this author",
    "date": "of this year, month or day, such as 2024-05",
    "format": "files of this format",
    "department": "from this department",
    "source": "about this table",
    "topic": "on this topic",
    "status": "with this status, such as scanned",
}


def _filter_options(command: Callable[..., Any]) -> Callable[..., Any]:
    for facet, meaning in reversed(FILTERS.items()):
        command = click.option(f"--{facet}", multiple=True, help=f"Only {meaning}. May be repeated.")(command)
    return command


@imp.command()
@click.argument("text", nargs=-1)
@click.option("--limit", type=click.IntRange(min=0), default=10, show_default=True, help="Hits to print.")
@click.option("--offset", type=click.IntRange(min=0), default=0, help="Hits to skip.")
@_filter_options
@json_option
@with_project
def search(
    project: Project,
    text: tuple[str, ...],
    limit: int,
    offset: int,
    as_json: bool,
    **filters: tuple[str, ...],
) -> None:
    """Find documents, tables, people and projects. With no TEXT, list the newest."""
    from reservoir_console.search_reports import print_results
    from reservoir_imp.search.searching import search as find

    results = find(project, OWNER, " ".join(text), filters=filters, limit=limit, offset=offset)
    (print_json if as_json else print_results)(results)


@imp.command()
@click.argument("id")
@json_option
@with_project
def show(project: Project, id: str, as_json: bool) -> None:
    """Show a document, table, person or project, with its related documents and comments."""
    from reservoir_console.search_reports import print_shown
    from reservoir_imp.showing import show as shown

    (print_json if as_json else print_shown)(shown(project, OWNER, id))


@imp.command()
@click.argument("id")
@click.argument("text", required=False)
@click.option("--delete", metavar="COMMENT", help="Delete the comment with this id.")
@yes_option
@json_option
@with_project
def comment(
    project: Project, id: str, text: str | None, delete: str | None, yes: bool, as_json: bool
) -> None:
    """Add a comment to ID. With no TEXT, list its comments."""
    from reservoir_console.search_reports import print_comments
    from reservoir_imp import comments

    if delete and text is not None:
        raise click.UsageError("Give TEXT or --delete, not both.")
    if text is not None:
        added = comments.add_comment(project, OWNER, id, text)
        print_json(added) if as_json else print_comments([added])
        return
    listed = [one for one in comments.list_comments(project, OWNER, id) if delete in (None, one.id)]
    if delete and (yes or not listed):
        comments.delete_comment(project, OWNER, id, delete)
    (print_json if as_json else print_comments)(listed)
    if delete and not yes:
        raise ReservoirError("Nothing was deleted. To delete this comment, add --yes.")
    if delete:
        note("Deleted.")


COMMANDS: list[click.Command] = []  # they join the group `imp`
