"""Brings stored documents up to date with the sources and the topic models.

The work goes in short steps, each saved whole. A crash repeats one step, and the repeat changes nothing.
"""

from collections.abc import Callable
from threading import Event

from msgspec.structs import replace

from reservoir_imp.entries import Entries, Position
from reservoir_imp.meaning.classify import Classifier
from reservoir_imp.meaning.learning import learn, text_of
from reservoir_imp.meaning.memory import Memory
from reservoir_imp.meaning.outline import outline, read_sentences
from reservoir_imp.model import Entry, Source

STEP = 200  # documents


class Revision:
    def __init__(
        self,
        memory: Memory,
        entries: Entries,
        is_current: Callable[[Entry], bool],
        redo: Callable[[list[Entry]], list[Entry]],
    ) -> None:
        self._memory, self._entries = memory, entries
        self._is_current, self._redo = is_current, redo

    def run(self, sources: tuple[Source, ...], stop: Event) -> int:
        """Returns how many documents it changed."""
        self._start_over_if_replaced()
        self._mark_concerned(sources, stop)
        changed = 0
        # Learning comes first, so that a document is rewritten once, however many versions come meanwhile.
        while not stop.is_set():
            if self._memory.progress().position != self._entries.position():
                self._follow()
            elif due := self._due():
                changed += self._rewrite(due)
            else:
                break
        return changed

    def _start_over_if_replaced(self) -> None:
        saved = self._memory.progress().position
        if saved and not saved.leads_to(self._entries.position()):
            with self._memory.writing():
                self._memory.clear()

    def _mark_concerned(self, sources: tuple[Source, ...], stop: Event) -> None:
        """Mark the documents that could mention a source which came, went or changed."""
        different = set(self._memory.progress().sources) ^ set(sources)
        if not different:
            return
        classifier, last = Classifier(list(different)), 0
        while not stop.is_set():
            with self._memory.writing():
                rows = self._memory.database.execute(
                    "SELECT documents.rowid, id, outline FROM documents LEFT JOIN outlines USING (id) "
                    "WHERE documents.rowid > ? AND stored ORDER BY documents.rowid LIMIT ?",
                    (last, 5 * STEP),
                ).fetchall()
                if not rows:
                    self._memory.save_progress(replace(self._memory.progress(), sources=sources))
                    return
                concerned = classifier.concerns(
                    [self._outline(id) if kept is None else kept for _, id, kept in rows]
                )
                self._memory.database.executemany(
                    "UPDATE documents SET due = true WHERE id = ?",
                    ((row[1],) for row, yes in zip(rows, concerned, strict=True) if yes),
                )
            last = rows[-1][0]

    def _outline(self, id: str) -> bytes:
        if not (entry := self._entries.get(id)):
            return b""
        made = outline(read_sentences(text_of(entry)))
        self._memory.database.execute("REPLACE INTO outlines VALUES (?, ?)", (id, made))
        return made

    def _follow(self) -> None:
        """Learn the next changes, and mark those that were analysed with other sources or another model."""
        with self._memory.writing():
            progress, head = self._memory.progress(), self._entries.position()
            changes = self._entries.changes(progress.position.change if progress.position else 0, STEP)
            documents = [
                change.entry for change in changes if change.entry and change.entry.kind == "document"
            ]
            learn(self._memory, documents, [change.id for change in changes if not change.entry])
            self._memory.database.executemany(
                "UPDATE documents SET stored = true, due = due OR ? WHERE id = ?",
                [(not self._is_current(entry), entry.id) for entry in documents],
            )
            reached = Position(head.origin, changes[-1].number) if changes else head
            self._memory.save_progress(replace(progress, position=reached))

    def _due(self) -> list[str]:
        query = "SELECT id FROM documents WHERE due AND stored LIMIT ?"
        return [id for (id,) in self._memory.database.execute(query, (STEP,))]

    def _rewrite(self, ids: list[str]) -> int:
        with self._memory.writing():
            before = list(filter(None, map(self._entries.get, ids)))
            pairs = zip(before, self._redo(before), strict=True)
            differing = [(old, new) for old, new in pairs if _findings(old) != _findings(new)]
            with self._entries.writing():
                # A document that changed meanwhile is left as it is: its change is yet to be followed.
                fresh = [new for old, new in differing if self._entries.get(old.id) == old]
                self._entries.put(fresh)
            self._memory.database.executemany("UPDATE documents SET due = false WHERE id = ?", zip(ids))
        return len(fresh)


def _findings(entry: Entry) -> object:
    """Weights shift with each online update, which is no reason to index a document again."""
    return entry.mentions, [topic.label for topic in entry.topics]
