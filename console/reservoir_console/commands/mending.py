"""`reservoir table delete` and `reservoir table rewind`."""

import click

from reservoir.project import Project
from reservoir_console.commands.table import table, table_argument
from reservoir_console.options import json_option, with_project, yes_option
from reservoir_console.output import print_json


@table.command()
@table_argument
@click.option("--where", required=True, metavar="SQL", help="The condition. Rows go if it is true.")
@yes_option
@json_option
@with_project
def delete(project: Project, name: str, where: str, yes: bool, as_json: bool) -> None:
    """Delete rows from a table's files and its tail, so that no replay brings them back."""
    from reservoir.upkeep.deleting import delete_rows
    from reservoir_console.mending_reports import print_deletion

    (print_json if as_json else print_deletion)(delete_rows(project, name, where, accept=yes))


COMMANDS: list[click.Command] = []  # they join the `table` group
