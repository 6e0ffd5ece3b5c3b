"""`reservoir sandbox`: the commands that enter a sandbox."""

import functools
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from reservoir.errors import ReservoirError
from reservoir.project import SETTINGS_FILE, Project, open_project
from reservoir_console.commands.sandbox import sandbox
from reservoir_console.options import json_option, with_project
from reservoir_console.output import print_json

if TYPE_CHECKING:
    from reservoir_deploy.sandbox.doors import ByConsole, ByFolder

    Door = ByFolder | ByConsole


def with_door(command: Callable[..., None]) -> Callable[..., None]:
    """Pass the way to sandbox NAME: by the console if one is named and no project is at hand."""

    @click.option("--project", "folder", type=Path, metavar="DIR", help="The project's folder.")
    @click.option("--url", metavar="URL", help="Go through this console, with the token in RESERVOIR_TOKEN.")
    @functools.wraps(command)
    def run(name: str, folder: Path | None, url: str | None, **arguments: Any) -> None:
        from reservoir_deploy.sandbox.doors import ByConsole, ByFolder

        folder = folder or click.get_current_context().obj
        if folder == Path() and not os.access(SETTINGS_FILE, os.F_OK):
            url = url or os.environ.get("RESERVOIR_CONSOLE_URL")
        if not url:
            return command(ByFolder(open_project(folder), name), **arguments)
        if not (token := os.environ.get("RESERVOIR_TOKEN", "").strip()):
            raise ReservoirError(f"The console at {url} needs your token. Put it in RESERVOIR_TOKEN.")
        return command(ByConsole(url.rstrip("/"), token, name), **arguments)

    return run


@sandbox.command("exec")
@click.argument("name")
@click.argument("command", nargs=-1, type=click.UNPROCESSED)
@with_door
def exec_(door: "Door", command: tuple[str, ...]) -> None:
    """Run a command in a sandbox, as in `exec NAME -- python train.py`, or else a shell."""
    sys.exit(door.execute(command))


@sandbox.command("open")
@click.argument("name")
@json_option
@with_door
def open_(door: "Door", as_json: bool) -> None:
    """Print a link that signs you in and opens a sandbox's JupyterLab."""
    link = door.link()
    print_json({"url": link}) if as_json else print(link)


@sandbox.command()
@click.argument("name")
@click.argument("packages", metavar="PACKAGE...", nargs=-1, required=True)
@with_door
def install(door: "Door", packages: tuple[str, ...]) -> None:
    """Add Python packages to a sandbox, which keeps running."""
    print(f"Sandbox {door.name} has {', '.join(door.change_packages(packages, ()))}.")


@sandbox.command()
@click.argument("name")
@click.argument("packages", metavar="PACKAGE...", nargs=-1, required=True)
@with_door
def uninstall(door: "Door", packages: tuple[str, ...]) -> None:
    """Take Python packages off a sandbox's list."""
    print(f"Sandbox {door.name} has {', '.join(door.change_packages((), packages)) or 'no added packages'}.")


@sandbox.command("ssh-config")
@click.argument("name")
@with_door
def ssh_config(door: "Door") -> None:
    """Print the lines for ~/.ssh/config that let ssh, scp and git reach a sandbox."""
    print(door.ssh_config(), end="")


@sandbox.command()
@click.argument("name")
@with_door
def proxy(door: "Door") -> None:
    """Join the standard streams to an SSH server in a sandbox. ssh runs this as its ProxyCommand."""
    from reservoir_deploy.sandbox.places import SSH_SERVER

    sys.exit(door.execute([SSH_SERVER]))


@sandbox.command()
@click.argument("name")
@json_option
@with_project
def status(project: Project, name: str, as_json: bool) -> None:
    """Show whether a sandbox runs, which limits are in force, and what it has spent."""
    from datetime import UTC, datetime

    from msgspec.structs import asdict

    from reservoir_deploy.sandbox import control
    from reservoir_deploy.sandbox.records import get_sandbox
    from reservoir_deploy.sandbox.runtimes import PROCESSES

    record, now, spent = (
        get_sandbox(project, name),
        control.status(project, name),
        control.usage(project, name),
    )
    asked, state = record.description, record.state(datetime.now(UTC))
    if as_json:
        return print_json(
            {"name": name, "state": state, "packages": asked.packages} | asdict(now) | asdict(spent)
        )
    print(
        f"Sandbox {name} is {state}, and {f'running (restarts: {now.restarts})' if now.running else 'not running'}."
    )
    amounts = {"cpu": f"{asked.cpu:g}", "memory": f"{asked.memory >> 20:,} MB", "processes": f"{PROCESSES:,}"}
    for limit, means in now.limits.items():
        print(f"Limit on {limit}: {'not in force' if means == 'none' else f'{amounts[limit]} ({means})'}")
    print(f"Packages: {', '.join(asked.packages) or 'none added'}")
    return print(f"Spent: {spent.cpu_seconds:,.1f} s of CPU time, {spent.bytes / 2**20:,.1f} MB on disk")


COMMANDS: list[click.Command] = []
