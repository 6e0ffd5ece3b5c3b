"""`reservoir sandbox`: requests, their answers, and the project report."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, get_args

import click

from reservoir.access.principal import OWNER
from reservoir.access.terms import Terms
from reservoir.progress import note
from reservoir.project import Project
from reservoir.units import Bytes, Seconds
from reservoir_console.commands.grant_options import with_terms
from reservoir_console.options import json_option, with_project
from reservoir_console.output import print_json
from reservoir_deploy.sandbox.model import Description, Stage, Tool

if TYPE_CHECKING:
    from reservoir_deploy.sandbox.requests import Outcome


def split_commas(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(part.strip() for one in given for part in one.split(","))


def _tables_option(help: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    return click.option("--table", "tables", multiple=True, metavar="T", callback=split_commas, help=help)


@click.group()
def sandbox() -> None:
    """Request, approve and use isolated environments on granted data."""


@sandbox.command()
@click.argument("name")
@click.argument("more", metavar="[T]...", nargs=-1)
@click.option("--user", default=OWNER.name, help="Who will work in it. Default: you.")
@_tables_option("A table or view that it needs. May be repeated.")
@click.option("--purpose", default="", help="What the data project is for.")
@click.option(
    "--with", "collaborators", multiple=True, metavar="USER", callback=split_commas, help="A collaborator."
)
@click.option("--duration", "--for", type=Seconds.parse, metavar="DURATION", help="Default: 30d.")
@click.option("--cpu", type=float, help="Cores. Default: 1.")
@click.option("--memory", type=lambda size: int(Bytes.parse(size)), metavar="SIZE", help="Default: 2GB.")
@click.option(
    "--package", "packages", multiple=True, help="A Python package, as pip takes it. May be repeated."
)
@click.option("--tool", "tools", multiple=True, type=click.Choice(get_args(Tool)), help="More software.")
@json_option
@with_project
def request(
    project: Project, tables: tuple[str, ...], more: tuple[str, ...], as_json: bool, **asked: Any
) -> None:
    """Ask the tables' owners for a sandbox on their data."""
    from reservoir_deploy.sandbox.requests import request_sandbox

    if not tables:
        raise click.UsageError("Name the data that it needs, with --table.")
    description = Description(
        tables=tables + more, **{key: one for key, one in asked.items() if one is not None}
    )
    _tell(project, request_sandbox(project, OWNER, description), as_json)
    note(f"An owner answers with `reservoir sandbox approve {description.name}`, or in the console.")


@sandbox.command()
@click.argument("name")
@_tables_option("Approve only this table. Default: all that wait for an answer.")
@with_terms
@json_option
@with_project
def approve(project: Project, name: str, tables: tuple[str, ...], terms: Terms, as_json: bool) -> None:
    """Grant all or part of what a sandbox asks for, and start it."""
    from reservoir_deploy.sandbox import requests

    answers, waiting = requests.answers_from(project, OWNER, name, [each.lower() for each in tables], terms)
    note(f"Preparing sandbox {name}.")
    _tell(project, requests.approve(project, OWNER, name, answers), as_json)
    for reason in waiting:
        note(reason)
    note(f"Open it with `reservoir sandbox open {name}`.")


@sandbox.command()
@click.argument("name")
@_tables_option("Deny only this table. Default: all, the approved ones too.")
@click.option("--reason", default="", help="For those who asked.")
@json_option
@with_project
def deny(project: Project, name: str, tables: tuple[str, ...], reason: str, as_json: bool) -> None:
    """Refuse what a sandbox asks for, or take it back at once."""
    from reservoir_deploy.sandbox import requests

    chosen = [table.lower() for table in tables] or requests.find_sandbox(
        project, OWNER, name
    ).description.tables
    _tell(project, requests.deny(project, OWNER, name, chosen, reason), as_json)


@sandbox.command()
@click.argument("name")
@with_project
def stop(project: Project, name: str) -> None:
    """Stop a sandbox. Its home and its grants stay."""
    from reservoir_deploy.sandbox.requests import set_stopped

    set_stopped(project, OWNER, name, True)
    note(f"Stopped {name}. `reservoir sandbox start {name}` starts it again.")


@sandbox.command()
@click.argument("name")
@with_project
def start(project: Project, name: str) -> None:
    """Start a sandbox that was stopped."""
    from reservoir_deploy.sandbox.requests import set_stopped

    set_stopped(project, OWNER, name, False)
    note(f"Started {name}.")


@sandbox.command()
@click.argument("name")
@click.option(
    "--add", multiple=True, metavar="USER", callback=split_commas, help="They see all that it was granted."
)
@click.option(
    "--remove", multiple=True, metavar="USER", callback=split_commas, help="They are shut out at once."
)
@with_project
def share(project: Project, name: str, add: tuple[str, ...], remove: tuple[str, ...]) -> None:
    """Add or remove collaborators."""
    from reservoir_deploy.sandbox import requests

    members = requests.share(project, OWNER, name, add, remove).description.members
    note(f"The members of {name} are {', '.join(members)}.")


@sandbox.command()
@click.argument("name")
@click.argument("stage", type=click.Choice([stage.replace(" ", "-") for stage in get_args(Stage)]))
@with_project
def stage(project: Project, name: str, stage: Any) -> None:
    """Say which stage a data project has reached, for the report."""
    from reservoir_deploy.sandbox.requests import set_stage

    note(f"{name} is at {set_stage(project, OWNER, name, stage.replace('-', ' ')).stage}.")


@sandbox.command("list")
@json_option
@with_project
def list_(project: Project, as_json: bool) -> None:
    """List the sandboxes and the requests that wait."""
    from reservoir_console.sandbox_reports import print_sandboxes

    _print_all(project, as_json, print_sandboxes)


@sandbox.command()
@json_option
@with_project
def report(project: Project, as_json: bool) -> None:
    """Show each data project's stage, data, cost and results."""
    from reservoir_console.sandbox_reports import print_report

    _print_all(project, as_json, print_report)


@sandbox.command()
@click.argument("name")
@json_option
@with_project
def show(project: Project, name: str, as_json: bool) -> None:
    """Show what a sandbox asks for, and the answers."""
    _print_one(project, name, as_json)


def _print_all(project: Project, as_json: bool, show: Any) -> None:
    from reservoir_deploy.sandbox.report import project_reports

    if (reports := project_reports(project, OWNER)) or as_json:
        (print_json if as_json else show)(reports)
    else:
        note("There are no sandboxes. Ask for one with `reservoir sandbox request NAME --table T`.")


def _print_one(project: Project, name: str, as_json: bool) -> None:
    from reservoir_console.sandbox_reports import print_sandbox
    from reservoir_deploy.sandbox.report import project_report

    (print_json if as_json else print_sandbox)(project_report(project, OWNER, name))


def _tell(project: Project, outcome: "Outcome", as_json: bool) -> None:
    _print_one(project, outcome.sandbox.description.name, as_json)
    for warning in outcome.warnings:
        note(f"Warning: {warning}")


COMMANDS = [sandbox]
