"""The documents that are most like an entry."""

import math

from reservoir.access.principal import Principal
from reservoir.project import Project
from reservoir_imp.entries import open_entries
from reservoir_imp.model import Entry
from reservoir_imp.search.finding import find_ranked, guarded, meaning_of, stored_vectors, weigh
from reservoir_imp.search.freshness import freshen
from reservoir_imp.search.guards import Guards, guards_of, passes, readable_entry
from reservoir_imp.search.index import Index, Match
from reservoir_imp.search.indexing import read_index
from reservoir_imp.search.records import bag_of, sources_of, value_tag
from reservoir_imp.search.results import Hit, hit_of
from reservoir_imp.search.terms import analysed

TERMS = 25
KEYWORD_WEIGHT = 1.5
LEAST_SHARE = 0.06  # of the weight of those terms, that a related document must hold


def related(project: Project, principal: Principal, id: str, *, limit: int = 5) -> list[Hit]:
    """Readable documents that share the entry's keywords, topics, sources or meaning, most alike first."""
    guards = guards_of(project, principal)
    freshen(project, principal)
    return related_to(project, guards, readable_entry(project, guards, id), limit)


def related_to(project: Project, guards: Guards, entry: Entry, limit: int = 5) -> list[Hit]:
    with open_entries(project) as entries, stored_vectors(project, entries) as vectors:
        own = vectors.of([entry.id]).get(entry.id) if vectors else None
        meaning = meaning_of(vectors, own, guards, widen=True) if vectors and own is not None else None
        near = set(meaning.neighbours if meaning else ())

        def read(index: Index) -> list[tuple[float, str]]:
            match, weights = _match(index, entry, guards)
            ranked, _ = find_ranked(index, match, 1, meaning, limit + 1) if match.scores or near else ([], {})
            least = LEAST_SHARE * sum(weights.values())
            return [
                (score, one.id)
                for score, one in ranked
                if one.id != entry.id
                and (one.id in near or sum(weights.get(term, 0) for term in one.bag) > least)
            ]

        found = ((score, entries.get(id)) for score, id in read_index(project, entries, read)[:limit])
        return [hit_of(other, score) for score, other in found if other and passes(other, guards)]


def _match(index: Index, entry: Entry, guards: Guards) -> tuple[Match, dict[str, float]]:
    keywords = {
        term for keyword in entry.keywords for token in keyword.split() for term in analysed(token).telling
    }
    counts = {term: 1 + math.log(count) for term, count in bag_of(entry).items()}
    weighed = weigh(index, counts | {term: KEYWORD_WEIGHT * counts.get(term, 1) for term in keywords}, guards)
    best = dict(sorted(weighed.weights.items(), key=lambda one: (-one[1], one[0]))[:TERMS])
    usual = sum(best.values()) / max(len(best), 1)  # a shared topic or source counts as one more term
    bonuses = [
        *(([value_tag("topic", topic.label)], usual * topic.weight) for topic in entry.topics),
        *(([value_tag("source", source)], usual) for source in sources_of(entry)[:TERMS]),
    ]
    required = [*guarded(guards), [value_tag("kind", "document")]]
    return Match(required, terms={term: weighed.boosts[term] for term in best}, bonuses=bonuses), best
