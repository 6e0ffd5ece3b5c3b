"""What a search returns."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

import msgspec

from reservoir_imp.model import Entry, Kind, Status
from reservoir_imp.search.highlights import Highlight
from reservoir_imp.search.index import Facets
from reservoir_imp.search.records import sources_of


class Card(msgspec.Struct, frozen=True, kw_only=True):
    """An entry in brief."""

    id: str
    kind: Kind
    title: str
    path: str | None
    sources: list[str]  # best first
    authors: tuple[str, ...]
    date: datetime | None
    format: str | None
    department: str | None
    status: Status
    problem: str | None
    summary: str
    keywords: tuple[str, ...]
    topics: list[str]


class Hit(Card, frozen=True, kw_only=True):
    score: float  # never rises from hit to hit; it means nothing across searches
    highlights: Sequence[Highlight]


class Results(msgspec.Struct, frozen=True):
    hits: list[Hit]
    total: int
    facets: Facets  # for each facet, its commonest values among all matches, and their counts


def card_fields(entry: Entry) -> dict[str, Any]:
    derived = {"sources": sources_of(entry), "topics": [topic.label for topic in entry.topics]}
    return {name: getattr(entry, name, None) for name in Card.__struct_fields__} | derived


def hit_of(entry: Entry, score: float, highlights: Sequence[Highlight] = ()) -> Hit:
    return Hit(**card_fields(entry), score=round(score, 6), highlights=highlights)
