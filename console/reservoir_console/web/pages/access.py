"""Grants, tokens, users and the audit log. Each shows what the one who asks may see."""

from collections.abc import Awaitable, Callable
from datetime import UTC, datetime
from functools import partial
from itertools import starmap
from typing import Any

from nicegui import ui

from reservoir.access import grants, tokens, users
from reservoir.access.audit import Event, read_audit
from reservoir.access.principal import OWNER, Principal
from reservoir.access.rights import rights_of
from reservoir.access.terms import Grant, is_guard
from reservoir.errors import ReservoirError
from reservoir.project import Project
from reservoir.web import Admin, Caller
from reservoir_console.web.frame import Nav, page
from reservoir_console.web.parts.controls import button, confirm, dialog, field, form, link, tabs
from reservoir_console.web.parts.grid import Action, Cell, Link, grid
from reservoir_console.web.parts.terms import terms_fields
from reservoir_console.web.parts.text import Badge, code, empty, heading, prose, tag
from reservoir_console.web.urls import page_of
from reservoir_console.web.visit import Region, Visit

_MOST_EVENTS = 500


def _heading(visit: Visit, tab: str) -> ui.element:
    actions = heading("Access", "Who may read what, and who did.")
    links = {"Grants": "/access", "Tokens": "/access/tokens"}
    links |= {"Users": "/access/users"} if visit.who.admin else {}
    tabs("Views", links | {"Audit log": "/access/audit"}, tab)
    return actions


def _then_refresh(
    visit: Visit, region: Region[Any], deed: Callable[..., object], *args: object
) -> Callable[[], Awaitable[None]]:
    async def act() -> None:
        await visit.call(deed, *args)
        await region.refresh()

    return act


def _show_token(user: str, token: str) -> None:
    with dialog(f"A token for {user}"):
        prose("Copy it now: it is not shown again. It signs in here, and works as `Authorization: Bearer`.")
        code(token).style("user-select: all")


@page("/access", "Access", rule=Caller, nav=Nav("Govern", 20, "key"))
async def list_grants(visit: Visit) -> None:
    def load(project: Project, who: Principal) -> list[tuple[Grant, bool]]:
        rights = rights_of(project, who)
        return [(one, rights.owns(one.resource)) for one in grants.list_grants(project, who)]

    def row(one: Grant, is_owned: bool) -> list[Cell]:
        effect = f"{one.grantee} loses this grant on {one.resource} at once."
        revoke = _then_refresh(visit, region, grants.revoke, one.grantee, one.resource)
        return [
            Link(one.resource, None if is_guard(one.resource) else page_of("table", one.resource)),
            one.grantee,
            grants.described(one.terms),
            Badge("in force", "good") if one.holds(datetime.now(UTC)) else Badge("expired"),
            one.by,
            Action("Revoke", partial(confirm, "Revoke the grant?", effect, "Revoke", revoke))
            if is_owned
            else None,
        ]

    def draw(found: list[tuple[Grant, bool]]) -> None:
        if found:
            grid("Grants", ["On", "To", "Terms", "State", "By", ""], starmap(row, found)).classes("stacked")
        elif may_grant:
            empty("No grants yet", "Users read nothing until it is granted to them or their group.", "key")
        else:
            with empty(
                "You have no grants", "Find a table in the marketplace, and request access to it.", "key"
            ):
                link("Search the marketplace", "/marketplace", "plain")

    may_grant = visit.who.admin or await visit.call(lambda project, who: bool(rights_of(project, who).owned))
    with _heading(visit, "Grants"):
        if may_grant:
            button("Grant access", lambda: _ask_for_grant(visit, region), "primary")
    region = Region(visit, load, draw, every=5)
    await region.refresh()


def _ask_for_grant(visit: Visit, region: Region[Any]) -> None:
    async def add() -> None:
        if not (grantee.value.strip() and resource.value.strip()):
            raise ReservoirError("Name who gets the grant, and what it is on.")
        await visit.call(grants.grant, grantee.value.strip(), resource.value.strip(), terms())
        box.close()
        await region.refresh()

    with dialog("Grant access") as box, form("Grant", add):
        grantee = field("User or group").props("autofocus")
        resource = field("Table or view", hint="Or folder:DEPARTMENT, for its documents.")
        terms = terms_fields()


@page("/access/tokens", "Tokens", rule=Caller, nav="/access")
async def list_tokens(visit: Visit) -> None:
    def row(one: tokens.Token) -> list[Cell]:
        effect = f"The token {one.label} of {one.user} stops working, and the sessions begun with it end."
        revoke = _then_refresh(visit, region, tokens.revoke_token, one.id)
        ask = partial(confirm, "Revoke the token?", effect, "Revoke", revoke)
        return [one.label, one.user, one.created, one.until or "never", Action("Revoke", ask)]

    def draw(found: list[tokens.Token]) -> None:
        if found:
            grid("Tokens", ["Label", "User", "Made", "Ends", ""], map(row, found)).classes("stacked")
        else:
            empty(
                "No tokens",
                "A token lets a user sign in, or a program call the API in their name.",
                "vpn_key",
            )

    with _heading(visit, "Tokens"):
        button("New token", lambda: _ask_for_token(visit, region), "primary")
    region = Region(visit, tokens.list_tokens, draw)
    await region.refresh()


def _ask_for_token(visit: Visit, region: Region[Any]) -> None:
    async def add() -> None:
        name = user.value.strip()
        token = await visit.call(tokens.add_token, name, label.value, lasts.value * 86400 or None)
        box.close()
        _show_token(name, token)
        await region.refresh()

    with dialog("New token") as box, form("Make the token", add):
        user = field("User", "" if visit.who.name == OWNER.name else visit.who.name)
        user.visible = visit.who.admin
        label = field("Label", hint="What it is for.")
        (label if user.value else user).props("autofocus")
        lasts = ui.select({30: "30 days", 365: "A year", 0: "Until revoked"}, label="Lasts", value=30)


@page("/access/users", "Users", rule=Admin, nav="/access")
async def list_users(visit: Visit) -> None:
    def row(one: users.User) -> list[Cell]:
        effect = "Their tokens and sessions end at once, and the name cannot be used again."
        remove = _then_refresh(visit, region, users.remove_user, one.name)
        ask = partial(confirm, f"Remove {one.name}?", effect, "Remove", remove)
        role = Badge("administrator", "busy") if one.admin else Badge("user")
        return [one.name, role, ", ".join(one.groups), one.email, Action("Remove", ask)]

    def draw(found: list[users.User]) -> None:
        if found:
            grid("Users", ["Name", "Role", "Groups", "E-mail", ""], map(row, found)).classes("stacked")
        else:
            empty("No users yet", "Add one for each colleague, and hand them their token.", "group")

    with _heading(visit, "Users"):
        button("Add a user", lambda: _ask_for_user(visit, region), "primary")
    region = Region(visit, lambda project, _: users.list_users(project), draw)
    await region.refresh()


def _ask_for_user(visit: Visit, region: Region[Any]) -> None:
    async def add() -> None:
        named, joins = name.value.strip(), groups.value.replace(",", " ").split()
        token = await visit.call(
            users.add_user, named, admin=admin.value, groups=joins, email=email.value.strip() or None
        )
        box.close()
        _show_token(named, token)
        await region.refresh()

    with dialog("Add a user") as box, form("Add", add):
        name, email = field("Name").props("autofocus"), field("E-mail", hint="Optional.")
        groups = field("Groups", hint="Optional, as analysts, finance.")
        admin = ui.checkbox("Administrator, who may read and do everything")


@page("/access/audit", "Audit log", rule=Caller, nav="/access")
async def audit(visit: Visit) -> None:
    def load(project: Project, who: Principal) -> list[Event]:
        chosen = {name: visit.param(name) or None for name in labels}
        return read_audit(project, who, limit=_MOST_EVENTS, **chosen)

    def draw(events: list[Event]) -> None:
        if not events:
            empty("No events", "None that you may see matches. Try fewer filters.", "history")
            return
        rows = [(one.time, one.user, one.action, one.subject, one.detail[:300]) for one in events]
        grid("Audit log", ["Time", "User", "Action", "Subject", "Detail"], rows)

    async def narrow() -> None:
        visit.remember(**{name: one.value.strip() for name, one in fields.items()})
        await region.refresh()

    labels = {"user": "User", "action": "Action", "subject": "Subject"}
    _heading(visit, "Audit log")
    with tag("div", classes="line"):
        fields = {
            name: field(label, visit.param(name)).props("debounce=300") for name, label in labels.items()
        }
    for one in fields.values():
        one.on_value_change(narrow)
    whose = "" if visit.who.admin else " They are your own, and those on what you own."
    tag("p", f"At most the newest {_MOST_EVENTS} events are shown.{whose}", "muted small")
    region = Region(visit, load, draw)
    await region.refresh()
