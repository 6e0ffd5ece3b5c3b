"""Keeps a topic model for each guard, so that a label has only words that its readers may read."""

import zlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

import msgspec

from reservoir_imp.meaning.keywords import Bag, bag_of
from reservoir_imp.meaning.memory import Memory
from reservoir_imp.meaning.training import fitted, is_outgrown, noted, updated, words_of
from reservoir_imp.model import Entry

# A new version is fitted on this many documents drawn by lot, and this many of the latest.
DRAWN, LATEST = 800, 200
_TRIM = f"""
DELETE FROM sample WHERE guard = ?1
AND arrival NOT IN (SELECT arrival FROM sample WHERE guard = ?1 ORDER BY luck LIMIT {DRAWN})
AND arrival NOT IN (SELECT arrival FROM sample WHERE guard = ?1 ORDER BY arrival DESC LIMIT {LATEST})
"""


def text_of(entry: Entry) -> str:
    """The text under its title. A file's name, such as `scan_0017`, is no part of what it says."""
    if not entry.text or entry.title in entry.text[:1000] or entry.title == Path(entry.path or "").stem:
        return entry.text
    return f"{entry.title}\n\n{entry.text}"


def learn(memory: Memory, entries: Sequence[Entry], removed: Iterable[str] = ()) -> None:
    """Inside `writing`. A document that was learnt before, with the same text and guard, is passed over."""
    lost = {_forget(memory, id) for id in removed}
    added: dict[str, list[Bag]] = defaultdict(list)
    for entry in entries:
        guard, text = entry.guard or "", text_of(entry)
        row = (entry.id, guard, zlib.crc32(text.encode()))
        if memory.database.execute(
            "SELECT 1 FROM documents WHERE (id, guard, digest) = (?, ?, ?)", row
        ).fetchone():
            continue
        lost.add(_forget(memory, entry.id))
        memory.database.execute("INSERT INTO documents VALUES (?, ?, ?, false, false)", row)
        if bag := bag_of(text):
            added[guard].append(bag)
            memory.database.execute(
                "INSERT INTO sample VALUES (NULL, ?, ?, ?, ?)", (*row, msgspec.msgpack.encode(bag))
            )
    for guard in {*added, *(guard for guard in lost if guard is not None)}:
        _train(memory, guard, added[guard], guard in lost)


def _forget(memory: Memory, id: str) -> str | None:
    """Returns the guard that the document had."""
    for table in ("outlines", "sample"):
        memory.database.execute(f"DELETE FROM {table} WHERE id = ?", (id,))
    rows = memory.database.execute("DELETE FROM documents WHERE id = ? RETURNING guard", (id,)).fetchall()
    return rows[0][0] if rows else None


def _train(memory: Memory, guard: str, bags: list[Bag], lost_some: bool) -> None:
    memory.database.execute(_TRIM, (guard,))
    model = memory.model(guard)
    model = model and noted(model, bags)
    if (
        model
        and not is_outgrown(model)
        and not (lost_some and _outlives(model.labels, _sample(memory, guard)))
    ):
        if bags:
            memory.save_model(guard, updated(model, bags))
        return
    total = memory.database.execute("UPDATE documents SET due = true WHERE guard = ?", (guard,)).rowcount
    sample = _sample(memory, guard)
    memory.save_model(guard, fitted(sample, total, model) if sample else None)


def _outlives(labels: Sequence[str], sample: list[Bag]) -> bool:
    """Whether a label shows a word of documents that are gone, perhaps to where fewer may read them."""
    return bool(set().union(*map(words_of, labels)).difference(*sample))


def _sample(memory: Memory, guard: str) -> list[Bag]:
    rows = memory.database.execute("SELECT bag FROM sample WHERE guard = ? ORDER BY luck", (guard,))
    return [msgspec.msgpack.decode(bag) for (bag,) in rows]
