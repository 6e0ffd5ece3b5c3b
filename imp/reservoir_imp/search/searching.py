"""Search over all that a principal may know of."""

import re
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace

from reservoir.access.audit import record
from reservoir.access.principal import Principal
from reservoir.errors import ReservoirError, suggestion
from reservoir.project import Project
from reservoir_imp.entries import Entries, open_entries
from reservoir_imp.meaning.english import RAREST, frequency
from reservoir_imp.search.finding import (
    TIER_BONUS,
    Meaning,
    find_ranked,
    guarded,
    meaning_of,
    stored_vectors,
    weigh,
)
from reservoir_imp.search.freshness import freshen
from reservoir_imp.search.guards import Guards, guards_of, passes
from reservoir_imp.search.highlights import Highlighter
from reservoir_imp.search.index import FACETS, Index, Match, Tags
from reservoir_imp.search.indexing import read_index
from reservoir_imp.search.query import Query, parse
from reservoir_imp.search.records import TITLE_MARK, name_tag, value_tag
from reservoir_imp.search.results import Results, hit_of

DEEPEST = 10_000
MOST_FILTER_VALUES = 200
WORDING_SHARE = 0.5  # of the terms' weight, for an entry that has them just as they were typed
NAME_TIERS = {"column": 1, "table": 2}
FINISHED_PREFIX, UNFINISHED_PREFIX = 0.01, 2.0  # the score of a longer word, if the typed one exists or not


def search(
    project: Project,
    principal: Principal,
    text: str,
    *,
    filters: Mapping[str, Sequence[str]] | None = None,
    limit: int = 10,
    offset: int = 0,
) -> Results:
    """Hits, totals and facets come only from entries that `principal` may read. Blank text lists the newest.

    An entry must have one of the values of each facet in `filters`.
    """
    if min(limit, offset) < 0 or limit + offset > DEEPEST:
        raise ReservoirError(
            f"Cannot give {limit:,} hits from number {offset:,} on: a search reaches the best {DEEPEST:,}. "
            "Ask for fewer, or narrow it with a filter."
        )
    query, required = parse(text), _filter_tags(filters or {})
    guards = guards_of(project, principal)
    if not principal.local:  # the hits quote documents
        record(project, principal, "search", "marketplace", query.text)
    freshen(project, principal)
    with open_entries(project) as entries:

        def read(index: Index) -> Results:
            return _Search(index, entries, query, guards).run(
                project, required, slice(offset, offset + limit)
            )

        return read_index(project, entries, read)


class _Search:
    def __init__(self, index: Index, entries: Entries, query: Query, guards: Guards) -> None:
        self._index, self._entries, self._query, self._guards = index, entries, query, guards
        self._weighed = weigh(index, query.terms, guards)

    def run(self, project: Project, required: list[Tags], page: slice) -> Results:
        with stored_vectors(project, self._entries) if self._query.terms else nullcontext() as vectors:
            if not vectors:
                return self._results(required, page, None)
            [asked] = vectors.model.encode([self._query.text])
            return self._results(
                required, page, meaning_of(vectors, asked, self._guards, widen=self._widens())
            )

    def _results(self, required: list[Tags], page: slice, meaning: Meaning | None) -> Results:
        query, guards = self._query, self._guards
        match = self._match([*guarded(guards), *required])
        ranked, facets = find_ranked(self._index, match, query.words, meaning, page.stop, FACETS)
        highlighter = Highlighter(self._weighed.weights, query.unfinished)
        hits = [
            hit_of(entry, score, highlighter.highlights(entry, stored.comments))
            for score, stored in ranked[page]
            # The index may be a moment behind the entries.
            if (entry := self._entries.get(stored.id)) and passes(entry, guards)
        ]
        return Results(hits, sum(facets["kind"].values()), facets)

    def _match(self, required: list[Tags]) -> Match:
        query = self._query
        if not query.text.replace("*", "").replace('"', "").strip():
            return Match(required)
        names = [([name_tag(kind, query.name)], TIER_BONUS * tier) for kind, tier in NAME_TIERS.items()]
        spelt = name_tag("spelt", query.text.strip().lower())  # parts the tables `a_b` and `ab`
        match = Match(required, query.phrases, self._weighed.boosts, bonuses=[*names, ([spelt], TIER_BONUS)])
        if query.phrases:  # so that the phrase alone suffices, even one of stop words
            match = replace(match, terms={query.phrases[0][0]: FINISHED_PREFIX, **match.terms})
        if query.wording and (weight := sum(self._weighed.weights.values())):
            match = replace(match, wordings=[(query.wording, WORDING_SHARE * weight)])
        if not query.unfinished:
            return match
        known = query.unfinished_term in self._weighed.weights
        score = FINISHED_PREFIX if known else UNFINISHED_PREFIX
        return replace(match, prefixes={query.unfinished: score, TITLE_MARK + query.unfinished: score})

    def _widens(self) -> bool:
        """Whoever types a phrase, a code, or one word that is there, wants the entries that hold it."""
        query = self._query
        if query.phrases or query.words > 1:
            return not query.phrases
        return not self._weighed.weights and all(frequency(term) > RAREST for term in query.terms)


def _filter_tags(filters: Mapping[str, Sequence[str]]) -> list[Tags]:
    required: list[Tags] = []
    for facet, given in filters.items():
        values = [given] if isinstance(given, str) else given
        if facet not in FACETS:
            raise ReservoirError(
                f"There is no facet `{facet}`.{suggestion(facet, FACETS)} Filter by {', '.join(FACETS)}."
            )
        if len(values) > MOST_FILTER_VALUES:
            raise ReservoirError(
                f"The filter `{facet}` has {len(values)} values. Give at most {MOST_FILTER_VALUES}."
            )
        for value in values:
            if facet == "date" and not re.fullmatch(r"\d{4}(-\d\d){0,2}", value):
                raise ReservoirError(
                    f"Cannot filter by the date `{value}`. Write 2024, 2024-05 or 2024-05-31."
                )
        if values:
            required.append([value_tag(facet, value.encode(errors="replace").decode()) for value in values])
    return required
