"""From weighted terms to ranked entries: the steps that searching and relating share."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

from reservoir.project import Project
from reservoir_imp.entries import Entries
from reservoir_imp.meaning.embedding import encoder
from reservoir_imp.search.guards import Guards
from reservoir_imp.search.index import Facets, Index, Match, Tags, tag
from reservoir_imp.search.ranking import rank
from reservoir_imp.search.records import Stored, guard_tag, read_stored
from reservoir_imp.search.vectors import Vector, Vectors, open_vectors

POOL = 100  # the engine's best matches, which are ranked again
TOPIC_LIFT = 0.1  # if the label of its main topic has all of the query's terms
NEIGHBOURS = 30
LEAST_COSINE = 0.3
MOST_WEIGHT = 1000  # of a query's terms together. A term's BM25 score is under 2.2 times its weight
# Bonuses above any BM25 score. They put an entry in the pool, and are taken off its score again.
NEIGHBOUR_BONUS = 2.0**12
TIER_BONUS = 2 * NEIGHBOUR_BONUS


class Weighed(NamedTuple):
    boosts: dict[str, float]  # for the engine
    weights: dict[str, float]  # how much each term tells; only of those that a readable entry holds


class Meaning(NamedTuple):
    vectors: Vectors
    asked: Vector
    neighbours: list[str]


class Ranked(NamedTuple):
    score: float
    stored: Stored


def guarded(guards: Guards) -> list[Tags]:
    return [] if guards is None else [sorted(map(guard_tag, guards))]


def weigh(index: Index, terms: Mapping[str, float], guards: Guards) -> Weighed:
    """A term's rarity is judged among readable entries, so that scores do not betray the others."""
    listed = list(terms)
    overall = index.frequencies(listed, [])
    total, counts = overall if guards is None else index.frequencies(listed, guarded(guards))
    weights = {term: terms[term] * _rarity(n, total) for term, n in zip(listed, counts, strict=True) if n}
    scale = min(MOST_WEIGHT / (sum(weights.values()) or 1), 1)
    weights = {term: scale * weight for term, weight in weights.items()}
    engines = {term: _rarity(n, overall[0]) for term, n in zip(listed, overall[1], strict=True)}
    return Weighed({term: weight / engines[term] for term, weight in weights.items()}, weights)


@contextmanager
def stored_vectors(project: Project, entries: Entries) -> Iterator[Vectors | None]:
    if model := encoder(project):
        with open_vectors(project, model, entries) as vectors:
            yield vectors
    else:
        yield None


def meaning_of(vectors: Vectors, asked: Vector, guards: Guards, *, widen: bool) -> Meaning:
    """With `widen`, entries of like meaning match though they share no word."""
    return Meaning(vectors, asked, vectors.nearest(asked, guards, NEIGHBOURS, LEAST_COSINE) if widen else [])


def find_ranked(
    index: Index, match: Match, words: int, meaning: Meaning | None, limit: int, facets: Sequence[str] = ()
) -> tuple[list[Ranked], Facets]:
    """At least the best `limit`, in an order that does not depend on it. Each `TIER_BONUS` outranks all else."""
    if meaning and meaning.neighbours:
        near = [tag("id", id) for id in meaning.neighbours]
        match = replace(match, bonuses=[*match.bonuses, (near, NEIGHBOUR_BONUS)])
    found = index.find(match, max(limit, POOL), facets)
    stored = [read_stored(text) for _, text in found.best]
    if not match.scores or not stored:
        return [Ranked(0.0, one) for one in stored], found.facets
    pool, engines = stored[:POOL], [score for score, _ in found.best]
    known = meaning.vectors.of([one.id for one in pool]) if meaning else {}
    scores = rank(
        [score % NEIGHBOUR_BONUS * _topical(one, match) for score, one in zip(engines, pool, strict=False)],
        [one.bag for one in pool],
        words,
        meaning.asked if meaning else None,
        [known.get(one.id) for one in pool],
    )
    best = [
        Ranked(engine // TIER_BONUS + score, one)
        for engine, score, one in zip(engines, scores, pool, strict=False)
    ]
    best.sort(key=lambda one: (-round(one.score, 6), one.stored.id))
    last = engines[len(pool) - 1]
    rest = zip(engines[POOL:], stored[POOL:], strict=True)
    return best + [Ranked(best[-1].score * engine / last, one) for engine, one in rest], found.facets


def _topical(stored: Stored, match: Match) -> float:
    """A topic lifts a match, but makes none: its label has words of other documents."""
    return 1 + TOPIC_LIFT * sum(term in match.terms for term in stored.topic) / (len(match.terms) or 1)


def _rarity(holders: int, total: int) -> float:
    """BM25's inverse document frequency. An engine may still count holders that were removed."""
    return math.log(1 + (max(total - holders, 0) + 0.5) / (holders + 0.5))
