"""Comments on documents, tables, people and projects. Whoever may read an entry may read and add its comments."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from secrets import token_hex

import msgspec
from sqlalchemy import Connection, delete, insert, select

from reservoir.access.principal import Principal
from reservoir.errors import Forbidden, NotFound, ReservoirError
from reservoir.project import Project
from reservoir.store.database import reading, transaction
from reservoir.store.tables import comments
from reservoir_imp.entries import open_entries
from reservoir_imp.search.freshness import freshen
from reservoir_imp.search.guards import guards_of, readable_entry
from reservoir_imp.search.indexing import index_turn, update_index

LONGEST_COMMENT = 10_000


class Comment(msgspec.Struct, frozen=True):
    id: str
    entry: str
    author: str
    text: str  # plain text, whatever it looks like
    created: datetime


def add_comment(project: Project, principal: Principal, id: str, text: str) -> Comment:
    """It is searchable when this returns."""
    text = text.replace("\0", "").encode(errors="replace").decode().strip()
    if not 0 < len(text) <= LONGEST_COMMENT:
        raise ReservoirError(f"The comment has {len(text):,} characters. Write 1 to {LONGEST_COMMENT:,}.")
    freshen(project, principal)
    readable_entry(project, guards_of(project, principal), id)
    row = {"id": token_hex(6), "entry": id, "author": principal.name, "text": text, "created": time.time()}
    with _changing(project, id) as store:
        store.execute(insert(comments), row)
    return _comment(*row.values())


def list_comments(project: Project, principal: Principal, id: str) -> list[Comment]:
    """Oldest first."""
    readable_entry(project, guards_of(project, principal), id)
    return comments_on(project, [id])


def delete_comment(project: Project, principal: Principal, id: str, comment: str) -> None:
    """Its author may, and an administrator."""
    found = next((one for one in list_comments(project, principal, id) if one.id == comment), None)
    if not found:
        raise NotFound(f"`{id}` has no comment `{comment}`. List them with `reservoir imp comment {id}`.")
    if found.author != principal.name and not principal.admin:
        raise Forbidden(f"That comment is by {found.author}. Ask them, or an administrator, to delete it.")
    with _changing(project, id) as store:
        store.execute(delete(comments).where(comments.c.id == comment))


def comments_on(project: Project, ids: Sequence[str]) -> list[Comment]:
    """Oldest first, with those of deleted originals. The caller has checked the entries' guards."""
    with open_entries(project) as entries:
        heirs = entries.bequeathed_to(ids)
    query = select(comments).where(comments.c.entry.in_([*ids, *heirs]))
    with reading(project) as store:
        rows = store.execute(query.order_by(comments.c.created, comments.c.id))
        return [_comment(id, heirs.get(entry, entry), *rest) for id, entry, *rest in rows]


@contextmanager
def _changing(project: Project, id: str) -> Iterator[Connection]:
    """The entry is marked first, and no index reads the mark until the store has changed: a kill loses nothing."""
    with index_turn(project):
        with open_entries(project) as entries, entries.writing():
            entries.touch(id)
        with transaction(project) as store:
            yield store
    update_index(project)


def _comment(*row: object) -> Comment:
    id, entry, author, text, created = map(str, row)
    return Comment(id, entry, author, text, datetime.fromtimestamp(float(created), UTC))
