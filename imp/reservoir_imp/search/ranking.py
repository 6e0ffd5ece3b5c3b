"""The order of the best matches, whichever engine found them: BM25, meaning, and relevance feedback.

Feedback takes the leading matches to be relevant, and lifts those that resemble them. It sees only the pool,
so only readable entries, and it changes the order but never what matches.
"""

from collections.abc import Mapping, Sequence
from itertools import chain

import numpy as np
from numpy.typing import NDArray

Numbers = NDArray[np.float32]
SHORT, LONG = 2, 6  # words: a short query names a thing and gets no feedback; a long one describes a subject
SMALL_POOL = 20  # in fewer, chance resemblance would decide
LEADERS_SPREAD = 0.06  # a match this share below the best has 1/e of its say
OWN_SAY = 0.3  # a leader resembles itself, which proves little
WORD_FEEDBACK, VECTOR_FEEDBACK = 0.8, 0.5
MEANING_SHORT, MEANING_LONG = 0.75, 1.5  # the cosine's weight, where the best BM25 score weighs 1
CLEAR_LEAD = 1.25  # a match this far ahead of the second stays first


def rank(
    lexical: Sequence[float],
    bags: Sequence[Mapping[str, int]],
    words: int,
    asked: Numbers | None,
    vectors: Sequence[Numbers | None],
) -> list[float]:
    """A score from 0 to 1 for each match. `asked` is the query's vector, if there is a model."""
    length = min(max((words - SHORT) / (LONG - SHORT), 0), 1)
    scores = _scaled(np.array(lexical, np.float32))
    known = np.array([vector is not None for vector in vectors])
    rows = np.array([vector for vector in vectors if vector is not None])
    if asked is not None and known.any():
        weight = MEANING_SHORT + length * (MEANING_LONG - MEANING_SHORT)
        scores = _scaled(scores + weight * _filled(rows @ asked, known, scores))
    if not (trust := length * min(len(bags) / SMALL_POOL, 1)):
        return list(scores.tolist())
    say = np.exp((scores - 1) / LEADERS_SPREAD)
    say /= say.sum()
    feedback = WORD_FEEDBACK * _scaled(_resemblance(bags, say))
    if known.any():
        feedback += VECTOR_FEEDBACK * _filled(rows @ (say[known] @ rows), known, scores)
    return list(_scaled(_keeping_lead(scores, scores + trust * feedback)).tolist())


def _scaled(scores: Numbers) -> Numbers:
    scaled: Numbers = scores / (scores.max() or 1)
    return scaled


def _filled(cosines: Numbers, known: NDArray[np.bool_], scores: Numbers) -> Numbers:
    """A match that has no vector yet is taken to be as near as its score is good."""
    cosines = np.maximum(cosines, 0)
    filled: Numbers = scores * cosines.max()
    filled[known] = cosines
    return filled


def _resemblance(bags: Sequence[Mapping[str, int]], say: Numbers) -> Numbers:
    """Each bag's cosines with the others, weighed by their say. A term that most of the pool holds counts little."""
    terms = list(chain.from_iterable(bags))
    numbers = dict(zip(terms, range(len(terms)), strict=True))
    columns = np.fromiter(map(numbers.__getitem__, terms), np.intp)
    rows = np.repeat(np.arange(len(bags)), [len(bag) for bag in bags])
    counts = np.fromiter(chain.from_iterable(bag.values() for bag in bags), np.float32)
    cells = (1 + np.log(counts)) * np.log((1 + len(bags)) / np.bincount(columns)[columns])
    lengths = np.sqrt(np.bincount(rows, cells**2, len(bags)))
    cells /= lengths[rows]
    centre = np.bincount(columns, cells * say[rows])
    cosines = np.bincount(rows, cells * centre[columns], len(bags))
    return np.asarray(cosines - (1 - OWN_SAY) * say * (lengths > 0), np.float32)


def _keeping_lead(before: Numbers, after: Numbers) -> Numbers:
    first = before.argmax()
    if np.count_nonzero(before * CLEAR_LEAD >= before[first]) == 1 and after.argmax() != first:
        after[first] = after.max() * 1.001
    return after
