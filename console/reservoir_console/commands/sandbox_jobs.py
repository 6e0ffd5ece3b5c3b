"""`reservoir sandbox`: the commands that turn its code into a job, and take that back."""

from typing import Any

import click

from reservoir.access.principal import OWNER
from reservoir.progress import note
from reservoir.project import Project
from reservoir_console.commands.sandbox import sandbox, split_commas
from reservoir_console.options import json_option, with_project
from reservoir_console.output import print_json
from reservoir_deploy.sandbox.model import Order


@sandbox.command()
@click.argument("name")
@click.argument("code", required=False)
@click.option("--into", metavar="T", help="The table to write. Default: the sandbox's name.")
@click.option("--input", metavar="T", help="The table whose record batches a function takes.")
@click.option("--mode", type=click.Choice(["replace", "append", "merge"]), help="Default: replace.")
@click.option("--key", multiple=True, metavar="COLUMN", callback=split_commas, help="What to merge by.")
@click.option("--cron", "--schedule", metavar="TIMES", help='Run at these times, such as "30 1 * * *".')
@click.option("--timezone", metavar="ZONE", help="For --cron. Default: UTC.")
@click.option(
    "--on-change",
    multiple=True,
    metavar="T",
    callback=split_commas,
    help="Run when this table changes. The default, for its input or else all that it is granted.",
)
@click.option("--streaming", is_flag=True, help="Run a function on its input's records as they arrive.")
@click.option("--job", metavar="NAME", help="The job's name. Default: the sandbox's.")
@click.option(
    "--leave-out", multiple=True, metavar="PATTERN", help="Files in the home that it does not need."
)
@json_option
@with_project
def promote(project: Project, name: str, as_json: bool, **asked: Any) -> None:
    """Turn a sandbox's code into a job with the same packages, grants and isolation.

    CODE is a script, a notebook or FILE:FUNCTION in its home, and is not needed if there is only one.
    A script or notebook leaves its table in the variable `result`, or ends with it.
    """
    from reservoir_deploy.sandbox.promotion import promoting

    done = promoting.promote(project, OWNER, name, Order(**asked))
    if as_json:
        return print_json(done)
    order = done.order
    when = f"at {order.cron}" if order.cron else f"when {' or '.join(order.on_change)} changes"
    source = f" on {order.input}" if order.input else ""
    print(
        f"Job {done.job} runs {order.code}{source} {'as a stream' if order.streaming else when}, into {done.table}."
    )
    return note(f"`reservoir up` runs jobs/{done.job}.yml, and `reservoir job run {done.job}` does so now.")


@sandbox.command()
@click.argument("name")
@click.option("--job", metavar="NAME", help="Only this one.")
@with_project
def withdraw(project: Project, name: str, job: str | None) -> None:
    """Remove a sandbox's promoted jobs. Their tables stay."""
    from reservoir_deploy.sandbox.promotion import promoting

    note(f"Withdrew {', '.join(promoting.withdraw(project, OWNER, name, job))}.")


COMMANDS: list[click.Command] = []
