"""`reservoir access user`, `group` and `token`."""

import click

from reservoir.access.principal import OWNER
from reservoir.progress import note
from reservoir.project import Project
from reservoir.units import Seconds
from reservoir_console.commands.access import access
from reservoir_console.options import json_option, with_project
from reservoir_console.output import print_grid, print_json

email_option = click.option("--email", help="For notices, and to know them at their first OpenID sign-in.")


@access.group()
def user() -> None:
    """Add, list, change and remove users."""


@user.command("add")
@click.argument("name")
@click.option("--admin", is_flag=True, help="Let them read and manage everything.")
@click.option("--group", "groups", multiple=True, help="A group to put them in. May be repeated.")
@email_option
@json_option
@with_project
def add_user(
    project: Project, name: str, admin: bool, groups: tuple[str, ...], email: str | None, as_json: bool
) -> None:
    """Add a user, who may read nothing yet, and print their token."""
    from reservoir.access import users

    _print_token(users.add_user(project, OWNER, name, admin=admin, groups=groups, email=email), name, as_json)


@user.command("list")
@json_option
@with_project
def list_users(project: Project, as_json: bool) -> None:
    """List the users and their groups."""
    from reservoir.access import users

    found = users.list_users(project)
    if as_json:
        print_json(found)
    elif found:
        rows = [(one.name, "yes" if one.admin else "", one.email, ", ".join(one.groups)) for one in found]
        print_grid(("user", "administrator", "e-mail", "groups"), rows)
    else:
        note("You are the only user. Add another with `reservoir access user add NAME`.")


@user.command("set")
@click.argument("name")
@click.option("--admin/--no-admin", default=None, help="Whether they may read and manage everything.")
@click.option("--join", multiple=True, metavar="GROUP", help="A group to put them in.")
@click.option("--leave", multiple=True, metavar="GROUP", help="A group to take them out of.")
@email_option
@with_project
def change_user(
    project: Project,
    name: str,
    admin: bool | None,
    join: tuple[str, ...],
    leave: tuple[str, ...],
    email: str | None,
) -> None:
    """Change a user."""
    from reservoir.access import users

    if (admin, join, leave, email) == (None, (), (), None):
        raise click.UsageError("Give --admin, --no-admin, --join, --leave or --email.")
    users.change_user(project, OWNER, name, admin=admin, email=email, join=join, leave=leave)
    note(f"Changed {name}.")


@user.command("remove")
@click.argument("name")
@with_project
def remove_user(project: Project, name: str) -> None:
    """End a user's tokens and sessions for good. Their name stays taken."""
    from reservoir.access import users

    users.remove_user(project, OWNER, name)
    note(f"Removed {name}.")


@access.group()
def group() -> None:
    """Add and list groups. `user set` changes who is in them."""


@group.command("add")
@click.argument("name")
@with_project
def add_group(project: Project, name: str) -> None:
    """Add an empty group, such as one that the OpenID provider will fill."""
    from reservoir.access import users

    users.add_group(project, OWNER, name)
    note(f"Added group {name}.")


@group.command("list")
@json_option
@with_project
def list_groups(project: Project, as_json: bool) -> None:
    """List the groups and their users."""
    from reservoir.access import users

    members = users.members_of(project, users.list_groups(project))
    names = {name: [one.name for one in found] for name, found in members.items()}
    if as_json:
        print_json(names)
    else:
        print_grid(("group", "users"), [(name, ", ".join(found)) for name, found in names.items()])


@access.group()
def token() -> None:
    """Add, list and revoke API tokens."""


@token.command("add")
@click.argument("name", metavar="USER")
@click.option("--label", default="token", help="What it is for.")
@click.option(
    "--for", "lasts", type=Seconds.parse, metavar="DURATION", help="How long it lasts, such as 30d."
)
@json_option
@with_project
def add_token(project: Project, name: str, label: str, lasts: float | None, as_json: bool) -> None:
    """Print a new token for a user."""
    from reservoir.access import tokens

    _print_token(tokens.add_token(project, OWNER, name, label, lasts), name, as_json)


@token.command("list")
@click.argument("name", metavar="[USER]", required=False)
@json_option
@with_project
def list_tokens(project: Project, name: str | None, as_json: bool) -> None:
    """List the tokens' ids and labels."""
    from reservoir.access import tokens

    found = tokens.list_tokens(project, OWNER, name)
    if as_json:
        print_json(found)
    else:
        rows = [(one.id, one.user, one.label, one.created, one.until) for one in found]
        print_grid(("id", "user", "label", "created", "until"), rows)


@token.command("revoke")
@click.argument("id")
@with_project
def revoke_token(project: Project, id: str) -> None:
    """End a token, and the browser sessions that were begun with it."""
    from reservoir.access import tokens

    tokens.revoke_token(project, OWNER, id)
    note(f"Revoked token {id}.")


def _print_token(secret: str, name: str, as_json: bool) -> None:
    if as_json:
        print_json({"name": name, "token": secret})
    else:
        note(f"This is {name}'s token. It is not shown again.")
        print(secret)


COMMANDS: list[click.Command] = []  # they join the `access` group
