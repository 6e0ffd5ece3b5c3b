"""Users and their groups. A name is never reused, so nobody inherits another's grants."""

import re
from collections.abc import Collection

import msgspec
from sqlalchemy import Connection, select

from reservoir.access import audit
from reservoir.access.principal import EVERYONE, OWNER, TOKEN_HOLDER, Principal, require_admin
from reservoir.errors import NotFound, ReservoirError, suggestion
from reservoir.project import Project
from reservoir.store.columns import equals_in_any_case
from reservoir.store.database import reading, transaction
from reservoir.store.tables import memberships, tokens, users

NAME = re.compile(r"[^\W_][\w.@+-]{0,99}")
_NOBODY = ""  # is in every group, so that its name stays taken when the last user has left
_present = users.c.removed.is_(False)


class User(msgspec.Struct, frozen=True):
    name: str
    admin: bool
    email: str | None
    groups: tuple[str, ...]


def add_user(
    project: Project,
    by: Principal,
    name: str,
    *,
    admin: bool = False,
    groups: Collection[str] = (),
    email: str | None = None,
) -> str:
    """Returns the new user's first token. Only its digest is stored."""
    from reservoir.access.tokens import FIRST_LABEL, issue

    require_admin(by, "add users")
    with transaction(project) as connection:
        if problem := name_problem(connection, name):
            raise ReservoirError(problem)
        _check_email(connection, name, email)
        connection.execute(users.insert().values(name=name, admin=admin, email=email, removed=False))
        _join(connection, name, groups)
        token = issue(connection, name, FIRST_LABEL)
    audit.record(project, by, "add user", name, _changes(admin=admin or None, joins=groups))
    return token


def change_user(
    project: Project,
    by: Principal,
    name: str,
    *,
    admin: bool | None = None,
    email: str | None = None,
    join: Collection[str] = (),
    leave: Collection[str] = (),
) -> None:
    """Change what is given. An empty `email` removes the address."""
    require_admin(by, "change users")
    with transaction(project) as connection:
        groups = _require(connection, name).groups
        if strange := sorted(set(leave) - groups):
            raise ReservoirError(f"{name} is not in {strange[0]}.{suggestion(strange[0], groups)}")
        theirs = users.update().where(users.c.name == name)
        if admin is not None:
            connection.execute(theirs.values(admin=admin))
        if email is not None:
            _check_email(connection, name, email)
            connection.execute(theirs.values(email=email or None))
        connection.execute(
            memberships.delete().where(memberships.c.user == name, memberships.c.group.in_([*leave, *join]))
        )
        _join(connection, name, join)
    audit.record(
        project, by, "change user", name, _changes(admin=admin, email=email, joins=join, leaves=leave)
    )


def remove_user(project: Project, by: Principal, name: str) -> None:
    """Their tokens and sessions end at once."""
    require_admin(by, "remove users")
    with transaction(project) as connection:
        _require(connection, name)
        connection.execute(users.update().where(users.c.name == name).values(removed=True))
        connection.execute(memberships.delete().where(memberships.c.user == name))
        connection.execute(tokens.delete().where(tokens.c.user == name))
    audit.record(project, by, "remove user", name)


def list_users(project: Project) -> list[User]:
    with reading(project) as connection:
        groups: dict[str, list[str]] = {}
        for row in connection.execute(select(memberships).order_by(memberships.c.group)):
            groups.setdefault(row.user, []).append(row.group)
        return [
            User(row.name, row.admin, row.email, tuple(groups.get(row.name, ())))
            for row in connection.execute(select(users).where(_present).order_by(users.c.name))
        ]


def list_groups(project: Project) -> list[str]:
    with reading(project) as connection:
        return sorted({EVERYONE, *connection.scalars(select(memberships.c.group))})


def members_of(project: Project, names: Collection[str]) -> dict[str, list[User]]:
    """The users whom each name, of a user or a group, stands for."""
    everyone = list_users(project)
    return {name: [one for one in everyone if name in (one.name, EVERYONE, *one.groups)] for name in names}


def add_group(project: Project, by: Principal, name: str) -> None:
    """Lets a group be granted something before it has users."""
    require_admin(by, "add groups")
    with transaction(project) as connection:
        _join(connection, _NOBODY, [name])


def principal_named(project: Project, name: str) -> Principal:
    """A user as they are now. `owner` is whoever holds the project's own token."""
    with reading(project) as connection:
        return TOKEN_HOLDER if name == OWNER.name else _require(connection, name)


def find_principal(connection: Connection, name: str) -> Principal | None:
    admin = connection.scalar(select(users.c.admin).where(users.c.name == name, _present))
    if admin is None:
        return None
    groups = connection.scalars(select(memberships.c.group).where(memberships.c.user == name))
    return Principal(name, admin=admin, groups=frozenset(groups))


def name_problem(connection: Connection, name: str, *, group: bool = False) -> str | None:
    """Why a new user, or a group, cannot have this name."""
    if not NAME.fullmatch(name):
        return (
            f"{name!r} cannot be a name. Use up to 100 letters, digits and `_.@+-`, and begin with a letter."
        )
    if name.lower() in (OWNER.name, EVERYONE):
        return f"The name {name} is built in. Choose another."
    if user := connection.execute(select(users).where(equals_in_any_case(users.c.name, name))).first():
        if user.removed:
            return f"{user.name} was a user, and the audit log and old grants still name them. Choose another name."
        return f"There is a user named {user.name} already. Choose another name."
    if not group and connection.scalar(
        select(memberships.c.group).where(memberships.c.group == name).limit(1)
    ):
        return f"There is a group named {name}. Choose another name."
    return None


def enrol(connection: Connection, user: str, groups: Collection[str], *, provided: bool) -> None:
    """Put a user into groups with valid names, unless they are in them already."""
    for member in {user, _NOBODY}:
        have = connection.scalars(select(memberships.c.group).where(memberships.c.user == member)).all()
        if rows := [{"user": member, "group": group} for group in set(groups).difference(have)]:
            connection.execute(memberships.insert().values(provided=provided), rows)


def _join(connection: Connection, user: str, groups: Collection[str]) -> None:
    for group in groups:
        if problem := name_problem(connection, group, group=True):
            raise ReservoirError(problem)
    enrol(connection, user, groups, provided=False)


def _require(connection: Connection, name: str) -> Principal:
    if found := find_principal(connection, name):
        return found
    hint = suggestion(name, connection.scalars(select(users.c.name).where(_present)))
    raise NotFound(f"There is no user named {name}.{hint or ' Add one with `reservoir access user add`.'}")


def _check_email(connection: Connection, name: str, email: str | None) -> None:
    if not email:
        return
    if not re.fullmatch(r'[^\s@<>,;"]+@[^\s@<>,;"]+', email):
        raise ReservoirError(f"{email!r} is not an e-mail address. Give one such as name@example.org.")
    same = equals_in_any_case(users.c.email, email)
    if other := connection.scalar(select(users.c.name).where(same, _present, users.c.name != name)):
        raise ReservoirError(
            f"{other} has the address {email} already. Sign-in knows a user by it: give another."
        )


def _changes(**parts: bool | str | Collection[str] | None) -> str:
    told = {key: ", ".join(part) if isinstance(part, list | tuple) else part for key, part in parts.items()}
    return "; ".join(f"{key}: {part}" for key, part in told.items() if part not in (None, ""))
