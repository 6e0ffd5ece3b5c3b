"""The stages that work out what documents mean. Each returns its batch in order, and may be repeated."""

import zlib
from functools import cached_property
from threading import Event

import msgspec
from msgspec.structs import replace

from reservoir.project import Project
from reservoir_imp.catalogue.sources import sources
from reservoir_imp.entries import open_entries
from reservoir_imp.meaning.classify import Classifier
from reservoir_imp.meaning.embedding import encoder
from reservoir_imp.meaning.keywords import bag_of, keywords
from reservoir_imp.meaning.learning import learn, text_of
from reservoir_imp.meaning.memory import Memory, open_memory
from reservoir_imp.meaning.revision import Revision
from reservoir_imp.meaning.summary import summarise
from reservoir_imp.meaning.topics import TopicModel
from reservoir_imp.model import Entry, Source


class _Known:
    """The sources at one moment."""

    def __init__(self, project: Project, found: tuple[Source, ...]) -> None:
        self.sources = found
        self.fingerprint = zlib.crc32(msgspec.msgpack.encode(found)) if found else 0
        self._project = project

    @cached_property
    def _classifier(self) -> Classifier:
        return Classifier(self.sources, encoder(self._project) if len(self.sources) > 1 else None)

    def classify(self, entries: list[Entry]) -> list[Entry]:
        found = self._classifier.mentions(list(map(text_of, entries))) if entries else []
        return [
            replace(entry, mentions=mentions, classified_with=self.fingerprint)
            for entry, mentions in zip(entries, found, strict=True)
        ]


class Analyst:
    """Keep one for the life of a process: it follows the sources and the saved models by itself."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._known = _Known(project, ())
        self._models: dict[str, tuple[int, TopicModel]] = {}

    def classify(self, entries: list[Entry]) -> list[Entry]:
        return self._known_now().classify(entries)

    def summarise(self, entries: list[Entry]) -> list[Entry]:
        return [replace(entry, summary=summarise(entry.text)) for entry in entries]

    def describe(self, entries: list[Entry]) -> list[Entry]:
        """Add keywords, and topics by the models saved so far."""
        with open_memory(self._project, self._models) as memory:
            return [
                replace(_with_topics(memory, entry), keywords=keywords(text_of(entry))) for entry in entries
            ]

    def learn(self, entries: list[Entry]) -> None:
        """Train on documents before `describe`, which saves rewriting them. `revise` learns any others."""
        with open_memory(self._project, self._models) as memory, memory.writing():
            learn(memory, [entry for entry in entries if entry.kind == "document"])

    def revise(self, stop: Event | None = None) -> int:
        """Bring stored documents up to date with the sources and the models. Returns how many changed.

        It costs little when nothing has changed. After `stop` or a crash, the next call goes on.
        """
        known = self._known_now()
        with open_memory(self._project, self._models) as memory, open_entries(self._project) as entries:

            def is_current(entry: Entry) -> bool:
                model = memory.model(entry.guard or "")
                labels = {topic.label for topic in entry.topics}
                labelled = bool(model and labels and labels <= set(model.labels))
                return labelled and entry.classified_with == known.fingerprint

            def redo(batch: list[Entry]) -> list[Entry]:
                stale = [entry for entry in batch if entry.classified_with != known.fingerprint]
                classified = {entry.id: entry for entry in known.classify(stale)}
                return [_with_topics(memory, classified.get(entry.id, entry)) for entry in batch]

            return Revision(memory, entries, is_current, redo).run(known.sources, stop or Event())

    def _known_now(self) -> _Known:
        found = tuple(sources(self._project))
        if found != self._known.sources:
            self._known = _Known(self._project, found)
        return self._known


def _with_topics(memory: Memory, entry: Entry) -> Entry:
    model = memory.model(entry.guard or "")
    return replace(entry, topics=model.topics(bag_of(text_of(entry))) if model else ())
