"""Commands that create a project and run its stack."""

import functools
import re
import shlex
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import msgspec

from reservoir.errors import ReservoirError
from reservoir.progress import note
from reservoir.project import SETTINGS_FILE, Project, at_home, open_project
from reservoir.state import LocalState
from reservoir_console.options import json_option, with_project
from reservoir_console.output import print_grid, print_json, printable

if TYPE_CHECKING:
    from reservoir_deploy.monitoring.alerts import Alert
    from reservoir_deploy.status import Status


def with_root(command: Callable[..., None]) -> Callable[..., None]:
    """Like `with_project`, but passes the folder, for commands that must work with broken settings."""

    @click.option("--project", "folder", type=Path, metavar="DIR", help="The project's folder.")
    @functools.wraps(command)
    def run(folder: Path | None, **arguments: Any) -> None:
        root = at_home(folder or click.get_current_context().obj).resolve()
        if not (root / SETTINGS_FILE).is_file():
            open_project(root)  # says that this is no project, and what to do
        command(root, **arguments)

    return run


@click.command()
@click.argument("folder", metavar="[DIR]", type=Path, required=False)
@click.option("--project", "named", type=Path, metavar="DIR", help="The same as DIR.")
@click.pass_obj
def init(default: Path, folder: Path | None, named: Path | None) -> None:
    """Create a project. Files that are there already are kept."""
    from reservoir_deploy.scaffold import init_project

    project = init_project(folder or named or default)
    print(f"Project {project.name} is in {project.root}. Start it there with `reservoir up`.")


def _role_names(_: click.Context, __: click.Parameter, text: str | None) -> list[str] | None:
    if text is None:
        return None
    if names := text.replace(",", " ").split():
        return names
    raise click.BadParameter("Name at least one role, as in `--only kafka,registry`.")


@click.command()
@click.option("--detach", "-d", is_flag=True, help="Return when all is ready, and leave it running.")
@click.option("--only", metavar="ROLES", callback=_role_names, help="Start only these, as in kafka,registry.")
@with_project
def up(project: Project, detach: bool, only: list[str] | None) -> None:
    """Run the broker, registry, connectors, persister and console."""
    from reservoir_deploy import stack

    if detach:
        started = stack.start(project, only)
        _greet(project, f"{'Started' if started else 'Already up'}. Stop it with `reservoir down`.")
    else:
        run_in_foreground(project, only)


def run_in_foreground(project: Project, only: list[str] | None) -> None:
    from reservoir_deploy import stack
    from reservoir_deploy.supervisor import supervise

    stack.prepare(project, only)
    supervise(project, only, lambda: _greet(project, "Ready. Stop it with Ctrl-C."))


def _greet(project: Project, message: str) -> None:
    from reservoir_deploy import stack
    from reservoir_deploy.environment import console_link

    _print_status(stack.status(project))
    sys.stdout.flush()
    note(message)
    if link := console_link(project):
        print(link, flush=True)


@click.command()
@with_root
def down(root: Path) -> None:
    """Stop everything that `up` started. All data is kept."""
    from reservoir_deploy.stack import stop_by_state
    from reservoir_deploy.status import read_status

    was_up = stop_by_state(state := LocalState(root / "data"))
    alone = ", ".join(sorted({role.name for role in read_status(state).roles if role.host}))
    if was_up or not alone:
        note("Stopped." if was_up else "Nothing was running.")
    if alone:
        note(f"What `reservoir run` started goes on: {alone}. Stop each copy with SIGTERM or Ctrl-C.")


@click.command()
@click.argument("role")
@with_project
def run(project: Project, role: str) -> None:
    """Run one copy of one role in the foreground, with no supervisor."""
    from reservoir_deploy.alone import run_alone

    run_alone(project, role)


@click.command()
@with_project
def health(project: Project) -> None:
    """Exit 0 if the copy at `stack.health_port` is ready."""
    from reservoir_deploy.health import require_ready

    require_ready(project.settings.stack)
    print("Ready.")


@click.command()
@json_option
@with_root
def status(root: Path, as_json: bool) -> None:
    """Show what is running, and what is wrong. Exits 1 if there is an alert."""
    from reservoir_deploy.status import read_status

    report = read_status(LocalState(root / "data"))
    found = _alerts(root) if report.state == "running" else []
    if as_json:
        print_json({**msgspec.structs.asdict(report), "alerts": found})
    else:
        _print_status(report)
        for alert in found:
            print(printable(f"Alert {alert.name}: {alert.message}"))
    sys.exit(1 if found else 0)


def _alerts(root: Path) -> "list[Alert]":
    from reservoir_deploy.monitoring.alerts import Alert, alerts

    try:
        return alerts(open_project(root))
    except ReservoirError as error:
        return [Alert("NotMeasured", "settings", f"No alert could be checked. {error}")]


def _print_status(report: "Status") -> None:
    if not report.roles:
        remedy = " Start it with `reservoir up`." if report.state == "stopped" else ""
        print(f"The stack is {report.state}.{remedy}")
        return
    headings = ["role", "state", "pid", "restarts", "address"] + ["host"] * any(r.host for r in report.roles)
    rows = [
        (
            role.name,
            role.state + " (standby)" * role.standby,
            role.pid,
            role.restarts,
            role.address,
            role.host,
        )
        for role in report.roles
    ]
    print_grid(headings, [row[: len(headings)] for row in rows], right=[2, 3])
    for found in report.problems:
        place = f"{found.role}, {found.part}" if found.part else found.role
        print(printable(f"Problem in {place}: {found.problem}"))


@click.command()
@json_option
@with_project
def env(project: Project, as_json: bool) -> None:
    """Print addresses and credentials as NAME=value lines."""
    from reservoir_deploy.environment import environment

    variables, stopped = environment(project)
    if as_json:
        print_json(variables)
    else:
        print("\n".join(f"{name}={shlex.quote(value)}" for name, value in variables.items()))
    if stopped:
        note(f"Left out what is not running: {', '.join(stopped)}. See `reservoir up`.")


@click.command()
@click.argument("role", required=False)
@click.option("--follow", "-f", is_flag=True, help="Go on printing new lines.")
@click.option("--lines", "-n", type=click.IntRange(0), default=200, show_default=True, help="Lines per log.")
@with_root
def logs(root: Path, role: str | None, follow: bool, lines: int) -> None:
    """Print the logs of one role, or of all."""
    from reservoir_deploy.logs import is_json, read_logs
    from reservoir_deploy.status import SUPERVISOR, read_status
    from reservoir_deploy.worker import check_role

    if role:
        check_role(role, also=[SUPERVISOR])
    state = LocalState(root / "data")
    if any(each.host and role in (None, each.name) for each in read_status(state).roles):
        note("Copies that `reservoir run` started log to their own standard error, and are left out.")
    for name, line in read_logs(state, role, lines, follow):
        if is_json(line):  # it names its role, and stays JSON for the next program
            print(re.sub(r"[\x7f-\x9f]", lambda found: f"\\u{ord(found[0]):04x}", line), flush=follow)
        else:
            print(f"{name:<11} | {printable(line.expandtabs())}", flush=follow)


@click.command()
@json_option
@with_root
def doctor(root: Path, as_json: bool) -> None:
    """Check this machine, the settings and the servers."""
    from reservoir_deploy.doctor import examine

    findings = examine(root)
    healthy = all(finding.result != "failed" for finding in findings)
    if as_json:
        print_json({"ok": healthy, "checks": findings})
    else:
        print_grid(["check", "result", "detail"], [(f.name, f.result, f.detail) for f in findings])
    sys.exit(0 if healthy else 1)


COMMANDS: list[click.Command] = [init, up, down, run, health, status, env, logs, doctor]
