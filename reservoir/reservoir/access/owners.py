"""Who may grant a table, a folder or a project. Administrators always may."""

from sqlalchemy import Connection, delete, insert, select

from reservoir.access.audit import record
from reservoir.access.principal import EVERYONE, OWNER, Principal, sandbox_grantee
from reservoir.access.resources import Resources
from reservoir.access.rights import Rights, rights_of
from reservoir.access.terms import FOLDER, PROJECT, is_guard, resource_name
from reservoir.errors import Forbidden, NotFound, ReservoirError, suggestion
from reservoir.naming import REJECTS
from reservoir.project import Project
from reservoir.store.database import reading, transaction
from reservoir.store.tables import memberships, owners, users


def owners_of(project: Project, resource: str) -> list[str]:
    """Its own owners, who are users or groups. While it has none, the administrators."""
    resource, resources = resource_name(resource), Resources(project, committed=False)
    with reading(project) as store:
        removed = select(users.c.name).where(users.c.removed)
        rows = store.execute(
            select(owners).where(owners.c.resource == resource, owners.c.owner.not_in(removed))
        ).all()
        admins = store.scalars(select(users.c.name).where(users.c.admin, ~users.c.removed)).all()
    if own := sorted(row.owner for row in rows if row.identity in resources.identities(resource)):
        return own
    table = resources.current_of(resource)
    return owners_of(project, table) if table else sorted({OWNER.name, *admins})


def owners_shown(project: Project, by: Principal, resource: str) -> list[str]:
    """Anyone may learn whom to ask for a table. A folder or a project shows only to those who read it."""
    rights = rights_of(project, by)
    if is_guard(resource) and not (rights.everything or resource in rights.guards):
        raise NotFound(f"There is no {resource} that {by.name} may read. Ask an administrator.")
    return owners_of(project, resource)


def owned_resources(project: Project) -> list[str]:
    with reading(project) as store:
        return sorted(store.scalars(select(owners.c.resource).distinct()))


def whom_to_ask(project: Project, resource: str) -> str:
    """A sentence for a refusal. It says nothing about a folder or a project."""
    if is_guard(resource):
        return "Ask an administrator."
    return f"Ask an owner of {resource}: {', '.join(owners_of(project, resource))}."


def add_owner(project: Project, by: Principal, owner: str, resource: str) -> None:
    """An owner reads all of it, grants it, and names other owners."""
    resource = resource_name(resource)
    identity = identity_for(rights_of(project, by), by, resource)
    if owner.startswith(sandbox_grantee("")):
        raise ReservoirError(f"An owner is a user or a group, and {owner} is neither.")
    with transaction(project) as store:
        require_grantee(store, owner)
        store.execute(delete(owners).where(owners.c.owner == owner, owners.c.resource == resource))
        store.execute(insert(owners).values(owner=owner, resource=resource, identity=identity))
        record(project, by, "add owner", resource, owner)


def remove_owner(project: Project, by: Principal, owner: str, resource: str) -> None:
    """The grants that they made stay."""
    resource = resource_name(resource)
    require_owner(rights_of(project, by), by, resource)
    with transaction(project) as store:
        gone = store.execute(delete(owners).where(owners.c.owner == owner, owners.c.resource == resource))
        if not gone.rowcount:
            raise NotFound(f"{owner} was not made an owner of {resource}, so nothing changed.")
        record(project, by, "remove owner", resource, owner)


def require_owner(rights: Rights, by: Principal, resource: str) -> None:
    if not rights.owns(resource):
        ask = whom_to_ask(rights.resources.project, resource)
        raise Forbidden(f"Only an owner decides who reads {resource}, and {by.name} is not one. {ask}")


def identity_for(rights: Rights, by: Principal, resource: str) -> str:
    """Of a resource that exists, and that `by` may hand on."""
    require_owner(rights, by, resource)
    if resource in (FOLDER, PROJECT):
        raise ReservoirError(f"The {resource[:-1]} has no name. Give one.")
    if resource.endswith(REJECTS):
        table = resource.removesuffix(REJECTS)
        raise ReservoirError(f"Rejects come with their table. Grant {table} with no columns, filter or mask.")
    if (identity := rights.resources.identity(resource)) is None:
        hint = suggestion(resource, rights.names()) or " `reservoir table list` shows the tables."
        raise NotFound(f"There is no table or view named {resource}.{hint}")
    return identity


def require_grantee(store: Connection, grantee: str) -> None:
    """Refuse a name that nobody has, since whoever took it later would inherit the grant."""
    known = {EVERYONE, *store.scalars(select(users.c.name).where(~users.c.removed))}
    known.update(store.scalars(select(memberships.c.group).distinct()))
    if grantee not in known and not grantee.startswith(sandbox_grantee("")):
        hint = suggestion(grantee, known) or " Add a user with `reservoir access user add`."
        raise NotFound(f"There is no user or group named {grantee}.{hint}")
