"""`reservoir table profile`."""

import click

from reservoir.access.principal import OWNER
from reservoir.project import Project
from reservoir_console.commands.table import table, table_argument
from reservoir_console.options import json_option, with_project
from reservoir_console.output import print_json


@table.command()
@table_argument
@json_option
@with_project
def profile(project: Project, name: str, as_json: bool) -> None:
    """Show each column's nulls, distinct values, range, spread and top values, over the stored rows."""
    from reservoir_console.catalogue_reports import print_profile
    from reservoir_imp.catalogue.profiles import profile_table

    (print_json if as_json else print_profile)(profile_table(project, OWNER, name))


COMMANDS: list[click.Command] = []  # it joins the `table` group
