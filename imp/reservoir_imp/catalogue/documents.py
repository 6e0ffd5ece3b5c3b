"""Who wrote which document about what, in tables that follow the entries and are quick to ask."""

import json
import math
import time
from collections.abc import Collection, Iterator
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

import msgspec

from reservoir_imp.catalogue.names import read_name
from reservoir_imp.entries import Change, Entries
from reservoir_imp.model import Entry

if TYPE_CHECKING:
    from reservoir.access.rights import Rights

HALF_LIFE = 365 * 86400
LASTING = 0.1  # the share of a document's weight that never fades
BATCH = 1000
# A subject is `table:NAME` or `topic:LABEL`. A document has a row for each with each of its authors, and with
# the person '', which stands for the document itself. The subject '' stands for whatever it is about.
# `fresh` is the weight, doubled for each half-life since 1970, so that sums can be faded when they are read.
_SCHEMA = """
CREATE TABLE IF NOT EXISTS knowledge (
    subject TEXT, person TEXT, guard TEXT, document TEXT, department TEXT, date REAL, weight REAL, fresh REAL,
    name TEXT, email TEXT, PRIMARY KEY (subject, person, guard, document)
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS knowledge_by_document ON knowledge (document);
CREATE TABLE IF NOT EXISTS people (person TEXT PRIMARY KEY, id TEXT);
CREATE TABLE IF NOT EXISTS knowledge_position (change INTEGER);
"""
# Both need the parameters of `readable`.
READABLE = "(:everything OR guard IN (SELECT value FROM json_each(:guards)))"
SCORE = f"({LASTING} * weight + {1 - LASTING} * fresh * :fading)"


class Document(msgspec.Struct, frozen=True):
    id: str
    title: str
    date: datetime | None
    department: str | None
    authors: tuple[str, ...]
    sentences: tuple[str, ...]  # those that show a table that was asked about


def follow_documents(entries: Entries) -> None:
    """Take in all changes of entries so far, and keep an entry for each author."""
    database = entries.database
    database.executescript(_SCHEMA)
    position = "SELECT coalesce(max(change), 0) FROM knowledge_position"
    while database.execute(f"SELECT max(change) > ({position}) FROM entries").fetchone()[0]:
        with entries.writing():
            if changes := entries.changes(database.execute(position).fetchone()[0], BATCH):
                _put_people(entries, _apply(entries, changes))
                database.execute(
                    "REPLACE INTO knowledge_position (rowid, change) VALUES (1, ?)", [changes[-1].number]
                )


def _apply(entries: Entries, changes: list[Change]) -> set[str]:
    """Gives the people whom this may have added, removed or changed."""
    forget = "DELETE FROM knowledge WHERE document IN (SELECT value FROM json_each(?)) RETURNING person"
    people = {person for (person,) in entries.database.execute(forget, [json.dumps([c.id for c in changes])])}
    rows = [row for _, _, entry in changes if entry and entry.kind == "document" for row in _rows(entry)]
    entries.database.executemany("REPLACE INTO knowledge VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", rows)
    return people.union(row[1] for row in rows) - {""}


def _rows(entry: Entry) -> Iterator[tuple[Any, ...]]:
    best = max((mention.score for mention in entry.mentions), default=0)
    subjects = {f"table:{each.source}": each.score / best if best > 0 else 1 for each in entry.mentions}
    subjects |= {f"topic:{topic.label}": topic.weight for topic in entry.topics}
    authors = {name.key: name for name in map(read_name, entry.authors) if name}
    date = entry.date.replace(microsecond=0).timestamp() if entry.date else None
    # A date in the future must not outweigh all others.
    recency = 0 if date is None else 2 ** (min(date, time.time()) / HALF_LIFE)
    shares = {"": 1, **dict.fromkeys(authors, 1 / math.sqrt(len(authors) or 1))}
    for subject, relevance in {"": 1, **subjects}.items():
        for person, share in shares.items():
            signed = authors[person][1:] if person and not subject else (None, None)
            weight = relevance * share
            place = (subject, person, entry.guard or "", entry.id)
            yield *place, entry.department, date, weight, weight * recency, *signed


def _put_people(entries: Entries, people: Collection[str]) -> None:
    """An entry holds the name alone, as its readers may know the person from different folders."""
    database = entries.database
    for person in people:
        signed = database.execute(
            "SELECT guard, max(name) FROM knowledge WHERE subject = '' AND person = ? GROUP BY guard",
            [person],
        ).fetchall()
        before = database.execute("DELETE FROM people WHERE person = ? RETURNING id", [person]).fetchall()
        name = max((name for _, name in signed), default=None)
        entries.remove(id for (id,) in before if id != f"person:{name}")
        if name:
            first, *others = (guard for guard, _ in signed)
            guards = tuple(others) if first else ()
            entries.put(
                [Entry(id=f"person:{name}", kind="person", title=name, guard=first or None, also=guards)]
            )
            database.execute("INSERT INTO people VALUES (?, ?)", [person, f"person:{name}"])


def readable(rights: "Rights") -> dict[str, object]:
    """The parameters of `READABLE` and `SCORE`."""
    guards = json.dumps(["", *rights.guards])
    return {"everything": rights.everything, "guards": guards, "fading": 2 ** (-time.time() / HALF_LIFE)}


def best_documents(
    entries: Entries, rights: "Rights", subject: str, person: str, limit: int
) -> list[Document]:
    """The weightiest that the reader may read. Either of `subject` and `person` may be '', for any."""
    found = entries.database.execute(
        f"SELECT document FROM knowledge WHERE subject = :subject AND person = :person AND {READABLE} "
        f"ORDER BY {SCORE} DESC, document LIMIT :limit",
        {**readable(rights), "subject": subject, "person": person, "limit": limit},
    ).fetchall()
    return [_document(entry, subject) for (id,) in found if (entry := entries.get(id))]


def _document(entry: Entry, subject: str) -> Document:
    sentences = next((each.sentences for each in entry.mentions if f"table:{each.source}" == subject), ())
    return Document(entry.id, entry.title, entry.date, entry.department, entry.authors, sentences)


def moment(seconds: float | None) -> datetime | None:
    return None if seconds is None else datetime.fromtimestamp(seconds, UTC)


def count_documents(entries: Entries, rights: "Rights", subject: str) -> int:
    [(count,)] = entries.database.execute(
        f"SELECT count(*) FROM knowledge WHERE subject = :subject AND person = '' AND {READABLE}",
        {**readable(rights), "subject": subject},
    )
    return int(count)
