"""`reservoir table delete`, `rewind` and `recompute`."""

import time

import click

from reservoir.project import Project
from reservoir_console.commands.table import table, table_argument
from reservoir_console.options import json_option, with_project, yes_option
from reservoir_console.output import print_json


@table.command()
@table_argument
@click.option("--where", required=True, metavar="SQL", help="The condition. Rows go if it is true.")
@click.option(
    "--purge", is_flag=True, help="Also erase them from old versions, derived tables, rejects and logs."
)
@yes_option
@json_option
@with_project
def delete(project: Project, name: str, where: str, purge: bool, yes: bool, as_json: bool) -> None:
    """Delete rows from a table's files and its tail, so that no replay brings them back."""
    from reservoir.upkeep.deleting import delete_rows
    from reservoir_console.mending_reports import print_deletion, report

    if purge:
        _purge(project, name, where, yes, as_json)
        return
    deletion = delete_rows(project, name, where, accept=yes)
    report(project, deletion, print_deletion, changes=bool(deletion.rows), done=yes, as_json=as_json)


@table.command()
@table_argument
@click.option(
    "--to",
    required=True,
    metavar="VERSION|TIME|OFFSETS",
    help="Such as 41, 2024-01-31T06:00, or partitions with offsets: 0:120,1:80.",
)
@click.option("--accept-loss", is_flag=True, help="Also remove rows that Kafka no longer holds.")
@yes_option
@json_option
@with_project
def rewind(project: Project, name: str, to: str, accept_loss: bool, yes: bool, as_json: bool) -> None:
    """Move a table's rows and positions back, so that its topic or its files are read again."""
    from reservoir.upkeep import rewinding
    from reservoir_console.mending_reports import print_rewind, report

    result = rewinding.rewind(project, name, to, accept=yes, accept_loss=accept_loss)
    report(project, result, print_rewind, changes=result.changes, done=yes, as_json=as_json)


@table.command()
@table_argument
@json_option
@with_project
def recompute(project: Project, name: str, as_json: bool) -> None:
    """Bring what was made from a table up to date with its deletions and rewinds."""
    from reservoir_console.mending_reports import followed, print_followers

    found = followed(project, project.lake.existing(name).name)
    if as_json:
        print_json(found)
    else:
        print_followers(found) if found else print(f"No stored table is made from {name}.")


@table.command()
@table_argument
@yes_option
@json_option
@with_project
def retain(project: Project, name: str, yes: bool, as_json: bool) -> None:
    """Show what a table's `retain` setting would expire, and confirm it."""
    from reservoir.erasure import expiry
    from reservoir_console.erasure_reports import print_expiry

    (print_json if as_json else print_expiry)(expiry.retain(project, name, time.time(), accept=yes))


def _purge(project: Project, name: str, where: str, yes: bool, as_json: bool) -> None:
    from reservoir.erasure.purging import purge
    from reservoir_console.erasure_reports import print_purge
    from reservoir_console.job_runs import printing_aside

    with printing_aside():
        result = purge(project, name, where, accept=yes)
    (print_json if as_json else print_purge)(result)


COMMANDS: list[click.Command] = []  # they join the `table` group
