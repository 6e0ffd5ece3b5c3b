"""The stages that work out what documents mean."""

from collections import Counter
from threading import Event

from msgspec.structs import replace

from reservoir.project import Project
from reservoir_imp.meaning.summary import summarise
from reservoir_imp.meaning.words import is_meaningful, words
from reservoir_imp.model import Entry


class Analyst:
    """Keep one for the life of a process: it follows the sources and the saved models by itself."""

    def __init__(self, project: Project) -> None:
        self._project = project

    def classify(self, entries: list[Entry]) -> list[Entry]:
        return entries

    def summarise(self, entries: list[Entry]) -> list[Entry]:
        return [replace(entry, summary=summarise(entry.text)) for entry in entries]

    def describe(self, entries: list[Entry]) -> list[Entry]:
        counts = (Counter(filter(is_meaningful, words(entry.text))) for entry in entries)
        return [
            replace(e, keywords=tuple(dict(c.most_common(10)))) for e, c in zip(entries, counts, strict=True)
        ]

    def learn(self, entries: list[Entry]) -> None:
        """Train the topic models on these, before `describe`."""

    def revise(self, stop: Event | None = None) -> int:
        """Bring stored documents up to date with the sources and the models. Returns how many changed."""
        return 0
