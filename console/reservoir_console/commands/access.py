"""`reservoir access`: grants, owners and the audit log."""

import functools
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import Any

import click

from reservoir.access.principal import OWNER
from reservoir.access.terms import FOLDER, PROJECT, Terms, grant_report
from reservoir.errors import NotFound
from reservoir.progress import note
from reservoir.project import Project
from reservoir_console.commands.grant_options import with_terms
from reservoir_console.options import json_option, with_project
from reservoir_console.output import print_grid, print_json


@click.group()
def access() -> None:
    """Manage users, and what they may read."""


def with_resources(command: Callable[..., None]) -> Callable[..., None]:
    """Pass `--table`, `--folder` and `--data-project` as `resources`."""

    @click.option("--table", "tables", multiple=True, metavar="NAME", help="A table or a view.")
    @click.option("--folder", "departments", multiple=True, metavar="DEPARTMENT", help="A watched folder.")
    @click.option("--data-project", "projects", multiple=True, metavar="NAME", help="A sandbox's notebooks.")
    @functools.wraps(command)
    def run(
        *leading: Any, tables: list[str], departments: list[str], projects: list[str], **more: Any
    ) -> None:
        guards = [*(FOLDER + each for each in departments), *(PROJECT + each for each in projects)]
        command(*leading, resources=[*map(str.lower, tables), *guards], **more)

    return run


@access.command()
@click.argument("name")
@with_resources
@with_terms
@json_option
@with_project
def grant(project: Project, name: str, resources: list[str], terms: Terms, as_json: bool) -> None:
    """Let a user or a group read something. It replaces their earlier grant on it."""
    from reservoir.access import grants

    for resource in _some(resources)[1:]:  # a mistake in any of them grants none
        grants.check_terms(project, OWNER, resource, terms)
    earlier = {each.resource: each for each in grants.list_grants(project, OWNER, name)}
    made = [grants.grant(project, OWNER, name, resource, terms) for resource in resources]
    for each in made:
        before = earlier.get(each.resource)
        replaced = f" This replaces: {grants.described(before.terms)}." if before else ""
        note(f"Granted {each.resource} to {name}: {grants.described(each.terms)}.{replaced}")
    if not made[0].holds(datetime.now(UTC)):
        note("That time has passed, so the grant gives nothing.")
    if as_json:
        print_json(list(map(grant_report, made)))


@access.command()
@click.argument("name")
@with_resources
@json_option
@with_project
def revoke(project: Project, name: str, resources: list[str], as_json: bool) -> None:
    """End a user's or a group's grant at once. With nothing named, end all of them."""
    from reservoir.access import grants

    named: Sequence[str | None] = resources or (None,)
    ended = [each for one in named for each in grants.revoke(project, OWNER, name, one)]
    if not ended:
        raise NotFound(
            f"{name} holds no such grant, so nothing changed. If they read it through a group, revoke the "
            "group's. A sandbox's go by `sandbox:NAME`. `reservoir access list` shows the grants."
        )
    note(f"Revoked {', '.join(each.resource for each in ended)} from {name}.")
    if as_json:
        print_json(list(map(grant_report, ended)))


@access.command("list")
@click.argument("name", required=False)
@with_resources
@json_option
@with_project
def list_grants(project: Project, name: str | None, resources: list[str], as_json: bool) -> None:
    """List the grants, or those of one user or group."""
    from reservoir.access import grants

    found = [
        each
        for each in grants.list_grants(project, OWNER, name)
        if each.resource in (resources or [each.resource])
    ]
    if as_json:
        print_json(list(map(grant_report, found)))
    elif found:
        now = datetime.now(UTC)
        rows = [
            (
                one.resource,
                one.grantee,
                grants.described(one.terms) + " (ended)" * (not one.holds(now)),
                one.by,
            )
            for one in found
        ]
        print_grid(("resource", "grantee", "terms", "granted by"), rows)
    else:
        note("There is no such grant. Make one with `reservoir access grant NAME --table T`.")


@access.group()
def owner() -> None:
    """Add, remove and list the owners of a table or a folder."""


@owner.command("add")
@click.argument("name")
@with_resources
@with_project
def add_owner(project: Project, name: str, resources: list[str]) -> None:
    """Let a user or a group read all of it, grant it, and answer requests for it."""
    from reservoir.access import owners

    for resource in _some(resources):
        owners.add_owner(project, OWNER, name, resource)
        note(f"{name} is now an owner of {resource}.")


@owner.command("remove")
@click.argument("name")
@with_resources
@with_project
def remove_owner(project: Project, name: str, resources: list[str]) -> None:
    """Take that away. The grants that they made stay."""
    from reservoir.access import owners

    for resource in _some(resources):
        owners.remove_owner(project, OWNER, name, resource)
        note(f"{name} is no longer an owner of {resource}.")


@owner.command("list")
@with_resources
@json_option
@with_project
def list_owners(project: Project, resources: list[str], as_json: bool) -> None:
    """List the owners. With nothing named, those of each table and of all else that has its own."""
    from reservoir.access import owners

    named = resources or sorted({*project.lake.names(), *owners.owned_resources(project)})
    found = {resource: owners.owners_of(project, resource) for resource in named}
    if as_json:
        print_json(found)
    else:
        print_grid(
            ("resource", "owners"), [(resource, ", ".join(names)) for resource, names in found.items()]
        )


@access.command()
@click.option("--user", metavar="NAME", help="Only what this user did.")
@click.option("--table", "subject", metavar="NAME", help="Only what concerns this table, or other subject.")
@click.option("--action", metavar="WORD", help="Only this action, such as read, refused, grant or revoke.")
@click.option("--limit", type=click.IntRange(min=1), default=100, show_default=True, help="How many events.")
@json_option
@with_project
def audit(
    project: Project, user: str | None, subject: str | None, action: str | None, limit: int, as_json: bool
) -> None:
    """Show who read and granted what, the newest first."""
    from reservoir.access.audit import read_audit

    events = read_audit(project, OWNER, user=user, subject=subject, action=action, limit=limit)
    if as_json:
        print_json(events)
        return
    rows = [
        (f"{one.time:%Y-%m-%d %H:%M:%S}", one.user, one.sandbox, one.action, one.subject, one.detail[:200])
        for one in events
    ]
    print_grid(("time (UTC)", "user", "sandbox", "action", "subject", "detail"), rows)


def _some(resources: list[str]) -> list[str]:
    if not resources:
        raise click.UsageError("Name what it is for, with --table, --folder or --data-project.")
    return resources


COMMANDS = [access]
