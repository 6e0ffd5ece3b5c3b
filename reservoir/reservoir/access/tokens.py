"""API tokens and browsers' sessions. The store holds only their digests."""

import hashlib
import secrets
import time
from datetime import UTC, datetime

import msgspec
from sqlalchemy import Connection, or_, select

from reservoir.access import audit
from reservoir.access.principal import OWNER, TOKEN_HOLDER, Principal, require_admin
from reservoir.access.users import find_principal, principal_named
from reservoir.errors import NotFound, ReservoirError
from reservoir.project import Project
from reservoir.store.database import reading, transaction
from reservoir.store.tables import tokens

FIRST_LABEL = "first"
_SESSION = ""  # a session's label
_ID_LENGTH = 12
_LONGEST = 100 * 366 * 86400


class Token(msgspec.Struct, frozen=True):
    id: str
    user: str
    label: str
    created: datetime
    until: datetime | None


def principal_of(project: Project, token: str) -> Principal | None:
    """Whose token or session this is, as they are now; None if it is unknown or has ended."""
    own = _digest(project.state.secrets().token)
    if secrets.compare_digest(digest := _digest(token), own):
        return TOKEN_HOLDER
    with reading(project) as connection:
        row = connection.execute(select(tokens).where(tokens.c.digest == digest)).first()
        if not row or (row.until is not None and row.until <= time.time()):
            return None
        if row.user == OWNER.name:
            return TOKEN_HOLDER if row.parent == own else None
        return find_principal(connection, row.user)


def add_token(project: Project, by: Principal, user: str, label: str, lasts: float | None = None) -> str:
    """A new token, good for `lasts` seconds or until it is revoked."""
    _require_own(by, user)
    if principal_named(project, user) == TOKEN_HOLDER:
        raise ReservoirError(
            "The owner has only the project's token, which `reservoir env` prints. Add a user."
        )
    if not 0 < len(label.strip()) <= 100:
        raise ReservoirError("A token needs a label of up to 100 letters, which says what it is for.")
    if lasts is not None and not 0 < lasts <= _LONGEST:
        raise ReservoirError(
            "A token lasts for more than no time and at most 100 years, or until it is revoked."
        )
    with transaction(project) as connection:
        token = issue(connection, user, label.strip(), None if lasts is None else time.time() + lasts)
    audit.record(project, by, "add token", user, label)
    return token


def list_tokens(project: Project, by: Principal, user: str | None = None) -> list[Token]:
    """One user's, or else all that `by` may see."""
    if user := user or (None if by.admin else by.name):
        _require_own(by, user)
    chosen = select(tokens).where(tokens.c.label != _SESSION).order_by(tokens.c.user, tokens.c.created)
    with reading(project) as connection:
        return [
            Token(
                row.digest[:_ID_LENGTH],
                row.user,
                row.label,
                _time(row.created),
                row.until and _time(row.until),
            )
            for row in connection.execute(chosen.where(tokens.c.user == user) if user else chosen)
        ]


def revoke_token(project: Project, by: Principal, id: str) -> None:
    """The sessions that were begun with it end too."""
    if not (token := next((token for token in list_tokens(project, by) if token.id == id), None)):
        raise NotFound(f"There is no token with the id {id}. `reservoir access token list` shows the ids.")
    with transaction(project) as connection:
        connection.execute(
            tokens.delete().where(or_(tokens.c.digest.startswith(id), tokens.c.parent.startswith(id)))
        )
    audit.record(project, by, "revoke token", token.user, token.label)


def begin_session(project: Project, principal: Principal, token: str | None) -> str:
    """The secret for a browser's cookie. A session never outlives the `token` that it was begun with."""
    now = time.time()
    until, parent = now + project.settings.access.session, token and _digest(token)
    with transaction(project) as connection:
        if row := connection.execute(select(tokens).where(tokens.c.digest == parent)).first():
            until, parent = min(until, row.until or until), row.parent or parent
        connection.execute(tokens.delete().where(tokens.c.label == _SESSION, tokens.c.until < now))
        session = issue(connection, principal.name, _SESSION, until, parent)
    audit.record(project, principal, "sign in", principal.name)
    return session


def end_session(project: Project, session: str) -> None:
    with transaction(project) as connection:
        connection.execute(
            tokens.delete().where(tokens.c.digest == _digest(session), tokens.c.label == _SESSION)
        )


def issue(
    connection: Connection, user: str, label: str, until: float | None = None, parent: str | None = None
) -> str:
    token = secrets.token_hex(24)
    row = {"digest": _digest(token), "user": user, "label": label, "until": until, "parent": parent}
    connection.execute(tokens.insert().values(created=time.time(), **row))
    return token


def _require_own(by: Principal, user: str) -> None:
    if by.sandbox or by.name != user:
        require_admin(by, "manage another user's tokens")


def _digest(token: str) -> str:
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


def _time(seconds: float) -> datetime:
    return datetime.fromtimestamp(int(seconds), UTC)
