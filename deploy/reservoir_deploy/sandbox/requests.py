"""Asking for a sandbox, and the owners' answers. An approval is a grant to the sandbox itself."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from msgspec.structs import replace

from reservoir.access import audit
from reservoir.access.grants import Terms, check_terms, grant, list_grants, owners_of, revoke, spread
from reservoir.access.principal import OWNER, Principal, require_admin, sandbox_grantee
from reservoir.access.rights import rights_of
from reservoir.access.terms import PROJECT, is_guard
from reservoir.access.users import principal_named
from reservoir.errors import Forbidden, ReservoirError, suggestion
from reservoir.project import Project
from reservoir_deploy.sandbox.control import check_runnable, prepare, settle
from reservoir_deploy.sandbox.model import Decision, Description, Sandbox, Stage
from reservoir_deploy.sandbox.notices import notify
from reservoir_deploy.sandbox.records import (
    UnknownSandbox,
    add_sandbox,
    all_sandboxes,
    change_sandbox,
    get_sandbox,
)

LONGEST = 3660 * 86400  # seconds
MOST_TABLES = 200
LONGEST_TEXT = 10_000


@dataclass(frozen=True)
class Outcome:
    sandbox: Sandbox
    warnings: list[str]  # notices that could not be sent


def request_sandbox(project: Project, by: Principal, description: Description) -> Outcome:
    """Store the request and tell the tables' owners. Nothing is granted or started yet."""
    if by.sandbox or by.name != description.user:
        require_admin(by, "request a sandbox for somebody else")
    description = replace(
        description,
        tables=tuple(dict.fromkeys(table.lower() for table in description.tables)),
        collaborators=tuple(
            dict.fromkeys(one for one in description.collaborators if one != description.user)
        ),
    )
    _check(project, description)
    sandbox = Sandbox(description=description, requested=_now())
    add_sandbox(project, sandbox)
    name, tables = description.name, ", ".join(description.tables)
    project.state.folder("sandboxes", name)
    for member in description.members:
        _admit(project, name, member)
    audit.record(project, by, "request sandbox", name, tables)
    owners = {owner for table in description.tables for owner in owners_of(project, table)}
    text = (
        f"{' and '.join(description.members)} ask{'' if description.collaborators else 's'} for {tables} "
        f"in sandbox {name}, for {description.duration / 86400:.3g} days. {description.purpose}"
    )
    return Outcome(sandbox, notify(project, "requested", sandbox, owners, text.strip()))


def approve(project: Project, by: Principal, name: str, answers: Mapping[str, Terms]) -> Outcome:
    """Grant these tables, in place of any earlier answer, and return once the sandbox runs."""
    sandbox = _answerable(project, by, name, answers)
    for table, terms in answers.items():
        check_terms(project, by, table, terms)
    prepare(project, name)  # a package that cannot be had must leave no grant
    now = _now()
    usual = sandbox.until if sandbox.until and sandbox.until > now else None
    usual = usual or now + timedelta(seconds=sandbox.description.duration)
    dated = {table: _dated(terms, usual) for table, terms in answers.items()}
    if past := [terms.until for terms in dated.values() if terms.until and terms.until <= now]:
        raise ReservoirError(
            f"{past[0]:%Y-%m-%d %H:%M:%S} UTC has passed. Give a later end, or deny the request."
        )
    for table, terms in dated.items():
        grant(project, by, sandbox_grantee(name), table, terms)
    decisions = [Decision(table, True, by.name, now, until=terms.until) for table, terms in dated.items()]
    return _answered(project, by, name, decisions, "approved")


def answers_from(
    project: Project, by: Principal, name: str, tables: Collection[str], terms: Terms
) -> tuple[dict[str, Terms], list[str]]:
    """What one set of terms means for these tables, or else for those that wait, and why any goes on waiting.

    With none waiting, an end alone renews what was granted: it never lifts a restriction.
    """
    sandbox = find_sandbox(project, by, name)
    asked = sandbox.description.tables
    if not (chosen := list(tables) or sandbox.pending):
        held = [each for each in list_grants(project, by, sandbox_grantee(name)) if each.resource in asked]
        if held and terms.unrestricted:
            return {each.resource: replace(each.terms, until=terms.until) for each in held}, []
        chosen = [each.resource for each in held] or list(asked)
    _answerable(project, by, name, chosen)
    if len(chosen) == 1 or terms.unrestricted:
        return dict.fromkeys(chosen, terms), []
    answers, reasons = {}, {}
    for table, own in spread(project, by, chosen, terms).items():
        try:
            check_terms(project, by, table, own)
            answers[table] = own
        except ReservoirError as error:
            if tables or not sandbox.pending:
                raise ReservoirError(f"The terms do not fit {table}. Answer for it alone. {error}") from None
            reasons[table] = f"{table} still waits, since the terms do not fit it. {error}"
    if not answers:
        raise ReservoirError(" ".join(reasons.values()))
    return answers, list(reasons.values())


def deny(project: Project, by: Principal, name: str, tables: Collection[str], reason: str = "") -> Outcome:
    """Refuse these tables, or take them back. A sandbox that is left with none stops."""
    _answerable(project, by, name, tables)
    _check_length("reason", reason)
    for table in tables:
        revoke(project, by, sandbox_grantee(name), table)
    return _answered(
        project, by, name, [Decision(table, False, by.name, _now(), reason) for table in tables], "denied"
    )


def set_stopped(project: Project, by: Principal, name: str, stopped: bool) -> Sandbox:
    """Stop a sandbox by hand, or start it again. Its home and its grants stay."""
    state = _as_member(project, by, name).state(_now())
    if not stopped and state not in ("approved", "stopped"):
        raise ReservoirError(
            f"Sandbox {name} is {state}. An owner can start it with `reservoir sandbox approve`."
        )
    sandbox = change_sandbox(project, name, lambda sandbox: replace(sandbox, stopped=stopped))
    audit.record(project, by, "stop sandbox" if stopped else "start sandbox", name)
    settle(project, name)
    return sandbox


def set_stage(project: Project, by: Principal, name: str, stage: Stage) -> Sandbox:
    _as_member(project, by, name)
    return change_sandbox(project, name, lambda sandbox: replace(sandbox, stage=stage))


def share(
    project: Project, by: Principal, name: str, add: Collection[str], remove: Collection[str]
) -> Sandbox:
    """Change the collaborators. A new one sees all that was ever granted, so only its owners may add one."""
    sandbox = find_sandbox(project, by, name)
    if strange := sorted(set(remove) - set(sandbox.description.collaborators)):
        raise ReservoirError(f"{strange[0]} is not a collaborator of sandbox {name}.")
    if remove:
        _as_member(project, by, name)
    if add and set(sandbox.description.tables) - set(answerable_tables(project, by, sandbox)):
        raise Forbidden(f"Only an owner of all the tables of sandbox {name} may add a collaborator. Ask one.")
    for user in add:
        principal_named(project, user)

    def change(sandbox: Sandbox) -> Sandbox:
        old = sandbox.description
        kept = dict.fromkeys(one for one in (*old.collaborators, *add) if one not in (old.user, *remove))
        return replace(sandbox, description=replace(old, collaborators=tuple(kept)))

    sandbox = change_sandbox(project, name, change)
    for user in set(remove) - {OWNER.name}:
        revoke(project, OWNER, user, PROJECT + name)
    for user in set(add) - set(remove):
        _admit(project, name, user)
    audit.record(project, by, "share sandbox", name, ", ".join(sandbox.description.members))
    return sandbox


def list_sandboxes(project: Project, by: Principal) -> list[Sandbox]:
    """Those that `by` works in, and those that ask for a table of theirs."""
    return [sandbox for sandbox in all_sandboxes(project) if _concerns(project, by, sandbox)]


def waiting_for(project: Project, by: Principal) -> list[Sandbox]:
    """The requests with a table that `by` may answer for, and that has no answer yet."""
    asking = [sandbox for sandbox in all_sandboxes(project) if sandbox.pending]
    return [one for one in asking if set(one.pending) & set(answerable_tables(project, by, one))]


def find_sandbox(project: Project, by: Principal, name: str) -> Sandbox:
    if not _concerns(project, by, sandbox := get_sandbox(project, name)):
        raise UnknownSandbox(name)
    return sandbox


def answerable_tables(project: Project, by: Principal, sandbox: Sandbox) -> list[str]:
    rights = rights_of(project, by)
    return [table for table in sandbox.description.tables if rights.owns(table)]


def is_member(by: Principal, sandbox: Sandbox) -> bool:
    return by.admin or (not by.sandbox and by.name in sandbox.description.members)


def _concerns(project: Project, by: Principal, sandbox: Sandbox) -> bool:
    return is_member(by, sandbox) or bool(answerable_tables(project, by, sandbox))


def _as_member(project: Project, by: Principal, name: str) -> Sandbox:
    if not is_member(by, sandbox := find_sandbox(project, by, name)):
        raise Forbidden(f"Only those who work in sandbox {name} may do this. An owner can deny their table.")
    return sandbox


def _answerable(project: Project, by: Principal, name: str, tables: Collection[str]) -> Sandbox:
    sandbox = find_sandbox(project, by, name)
    asked, theirs = sandbox.description.tables, answerable_tables(project, by, sandbox)
    for table in tables:
        if table not in asked:
            hint = suggestion(table, asked) or f" It asks for {', '.join(asked)}."
            raise ReservoirError(f"Sandbox {name} does not ask for {table}.{hint}")
    if not tables or set(tables) - set(theirs):
        others = ", ".join(table for table in tables or asked if table not in theirs)
        if not others:
            raise ReservoirError(f"Name at least one of the tables: {', '.join(asked)}.")
        raise Forbidden(f"Only an owner of {others} may answer for it, and {by.name} is none.")
    return sandbox


def _answered(project: Project, by: Principal, name: str, decisions: list[Decision], event: str) -> Outcome:
    def change(sandbox: Sandbox) -> Sandbox:
        latest = tuple({decision.table: decision for decision in (*sandbox.decisions, *decisions)}.values())
        until = max((decision.until for decision in latest if decision.until), default=None)
        return replace(
            sandbox, decisions=latest, until=until, stopped=sandbox.stopped and event != "approved"
        )

    sandbox = change_sandbox(project, name, change)
    tables = ", ".join(decision.table for decision in decisions)
    audit.record(project, by, "approve sandbox" if event == "approved" else "deny sandbox", name, tables)
    settle(project, name)
    text = f"{by.name} {event} {tables} for sandbox {name}. {decisions[0].reason}".strip()
    return Outcome(sandbox, notify(project, event, sandbox, sandbox.description.members, text))


def _check(project: Project, description: Description) -> None:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,39}", description.name):
        raise ReservoirError(
            f"{description.name!r} cannot name a sandbox. Use up to 40 letters, digits, `_` and `-`, as in churn-study."
        )
    if not 0 < len(description.tables) <= MOST_TABLES:
        raise ReservoirError(f"A sandbox asks for 1 to {MOST_TABLES} tables, not {len(description.tables)}.")
    if not 0 < description.duration <= LONGEST:
        raise ReservoirError(
            f"A sandbox lasts for up to {LONGEST // 86400} days. Give a duration such as 30d."
        )
    _check_length("purpose", description.purpose)
    for member in description.members:
        principal_named(project, member)
    for table in description.tables:
        if is_guard(table):
            raise ReservoirError(f"{table} is not a table or view. `reservoir table list` shows the tables.")
        check_terms(project, OWNER, table, Terms())
    check_runnable(project, description)


def _check_length(what: str, text: str) -> None:
    if len(text) > LONGEST_TEXT:
        raise ReservoirError(f"The {what} has {len(text):,} letters. Shorten it to {LONGEST_TEXT:,}.")


def _admit(project: Project, name: str, user: str) -> None:
    if user != OWNER.name:
        grant(project, OWNER, user, PROJECT + name, Terms())


def _dated(terms: Terms, usual: datetime) -> Terms:
    return terms if terms.until else replace(terms, until=usual)


def _now() -> datetime:
    return datetime.now(UTC)
