"""What search asks of an engine. An engine matches, counts and scores by BM25; the rest is done outside."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import NamedTuple, Protocol

import msgspec

from reservoir.errors import ReservoirError
from reservoir.project import Project
from reservoir_imp.entries import Position

VERSION = 2  # raise it when a record's fields or terms change
FACETS = ("kind", "author", "date", "format", "department", "source", "topic", "status")
FACET_VALUES = 20

Tags = Sequence[str]  # an entry has them if it has any one
Facets = dict[str, dict[str, int]]


class Record(msgspec.Struct, frozen=True):
    """An entry as it is indexed."""

    text: str  # terms, parted by spaces
    spellings: str  # each distinct word, for prefixes
    tags: list[str]  # exact values: its id, guard, names and whatever can be filtered by
    facets: dict[str, list[str]]
    time: int
    stored: str  # comes back with each match


class Progress(msgspec.Struct, frozen=True):
    """Kept in the index itself, so that it cannot outlive what it describes."""

    version: int
    build: str  # new with each rebuild
    position: Position


@dataclass(frozen=True)
class Match:
    """Entries that have all of `required` and `phrases`, and any of the rest. With no rest: newest first."""

    required: Sequence[Tags] = ()
    phrases: Sequence[Sequence[str]] = ()
    terms: Mapping[str, float] = field(default_factory=dict)  # each multiplies its term's BM25 score
    prefixes: Mapping[str, float] = field(default_factory=dict)  # each adds its number
    bonuses: Sequence[tuple[Tags, float]] = ()  # each adds its number
    wordings: Sequence[tuple[Sequence[str], float]] = ()  # phrases with some of `terms`: each adds its number

    @property
    def scores(self) -> bool:
        return bool(self.terms or self.prefixes or self.bonuses)


class Found(NamedTuple):
    best: list[tuple[float, str]]  # score and `Record.stored`
    facets: Facets


class Damaged(ReservoirError):
    """The index cannot be read or written. A rebuild may mend it."""


class Index(Protocol):
    def progress(self) -> Progress | None:
        """None unless a build has ended. Reads see at least what it covers."""
        ...

    def clear(self) -> None:
        """Start an empty index, with no progress."""
        ...

    def write(self, changes: Iterable[tuple[str, Record | None]], progress: Progress) -> None:
        """Replace or remove by id, then store `progress`. After a kill, the same may be written again."""
        ...

    def frequencies(self, terms: Sequence[str], required: Sequence[Tags]) -> tuple[int, list[int]]:
        """How many entries have the tags, and how many of those hold each term."""
        ...

    def find(self, match: Match, limit: int, facets: Sequence[str]) -> Found:
        """The best matches, and the commonest values of each facet among all matches."""
        ...


def tag(name: str, value: str) -> str:
    return f"{name}={value}"


def open_index(project: Project) -> Index:
    return _index(project.settings.search.url, project.name, project.state.folder("marketplace"))


@cache
def _index(url: str | None, project: str, folder: Path) -> Index:
    if url:
        from reservoir_imp.search.remote import RemoteIndex

        return RemoteIndex(url, f"{project}-marketplace".lower())
    from reservoir_imp.search.embedded import EmbeddedIndex

    return EmbeddedIndex(folder / "index")


def terms_aggregations(facets: Sequence[str]) -> dict[str, object]:
    """Both engines speak Elasticsearch's language of aggregations."""
    # An engine cuts each segment's counts short before it adds them up: a wide cut keeps the sums exact.
    return {name: {"terms": {"field": name, "size": FACET_VALUES, "shard_size": 2000}} for name in facets}


def facets_of(aggregations: Mapping[str, Mapping[str, list[dict[str, str | int]]]]) -> Facets:
    return {
        name: {
            str(bucket["key"]): int(bucket["doc_count"])
            for bucket in sorted(
                aggregations[name]["buckets"], key=lambda one: (-int(one["doc_count"]), one["key"])
            )
        }
        for name in FACETS
        if name in aggregations
    }
