"""`reservoir link`."""

import click

from reservoir.errors import StackStopped
from reservoir.project import Project
from reservoir_console.options import with_project


@click.command()
@with_project
def link(project: Project) -> None:
    """Print a link that opens the console, signed in as the owner."""
    from reservoir_deploy.environment import console_link

    if not (found := console_link(project)):
        raise StackStopped("console")
    print(found)


COMMANDS: list[click.Command] = [link]
