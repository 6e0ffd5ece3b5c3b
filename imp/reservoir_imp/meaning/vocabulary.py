"""What each term, pair of terms and identifier says for one source, whatever other sources there are."""

import re
from collections import Counter, defaultdict
from functools import lru_cache
from itertools import pairwise
from math import log1p
from typing import NamedTuple

from reservoir_imp.meaning.english import completions, foreign_stop_words, frequency, parts, synonyms
from reservoir_imp.meaning.outline import ASKING, code, identifier_code, pair_code
from reservoir_imp.meaning.words import is_meaningful, stem, terms, words
from reservoir_imp.model import Source

# How many uses of a term these count for:
IN_NAME = 3
BEFORE_KEY = 4  # `customer_id` says that the source is about customers
MOST_USES = 15
# How much of a term's evidence these give:
GUESSED = 0.7  # a synonym, or what an abbreviation may stand for
ASKED = 0.3  # "total" and "list" are in questions about anything
DATED = 0.5  # nearly every table has dates, and nearly every text speaks of days
# The evidence of:
PAIR = 3
COLUMN_NAMED = 20
SOURCE_NAMED = 40
USUAL_SIZE = 40
_DISCOUNTS = dict.fromkeys(ASKING, ASKED) | dict.fromkeys(
    terms("year month day hour minute time date"), DATED
)
_KEYS = {"id", "code", "key"}
_KINDS = terms("table dataset schema database")


class Vocabulary(NamedTuple):
    """The evidence that each code gives."""

    terms: dict[int, float]
    pairs: dict[int, float]
    names: dict[int, float]


def phrases(source: Source) -> tuple[list[str], list[str]]:
    """The names of the columns, and the clauses of the description."""
    return list(source.columns), re.split(r"[,.:;\n]", source.description)


@lru_cache(4096)
def vocabulary(source: Source) -> Vocabulary:
    name = _spelt_out(source.name)
    columns, described = (list(map(_spelt_out, texts)) for texts in phrases(source))
    foreign = foreign_stop_words(Counter(words(source.description)))
    described = [[word for word in phrase if word not in foreign] for phrase in described]
    uses = _uses(columns)
    # A description that lists the columns must not count them twice.
    uses |= {term: max(count, uses.get(term, 0)) for term, count in _uses(described).items()}
    for term in map(stem, name):
        uses[term] = uses.get(term, 0) + IN_NAME
    everything = [name, *columns, *described]
    weights = _weights(uses, sorted({word for phrase in everything for word in phrase}))
    pairs = (pair for phrase in everything for pair in pairwise(code(stem(word)) for word in phrase))
    return Vocabulary(
        {code(term): weight for term, weight in weights.items()},
        {pair_code(*pair): PAIR for pair in pairs},
        _names(source),
    )


def _spelt_out(text: str) -> list[str]:
    return [part for word in words(text) for part in (*parts(word), word) if is_meaningful(part)]


def _uses(found: list[list[str]]) -> dict[str, float]:
    counts: dict[str, float] = defaultdict(float)
    for phrase in found:
        for word, following in pairwise([*phrase, ""]):
            counts[stem(word)] += len(phrase) ** -0.3 + BEFORE_KEY * (following in _KEYS)
    return {term: count * (MOST_USES + 1) / (count + MOST_USES) for term, count in counts.items()}


def _weights(uses: dict[str, float], written: list[str]) -> dict[str, float]:
    """The logarithm of how much more the source uses each term than English does."""
    size = sum(uses.values()) ** 0.8 * USUAL_SIZE**0.2
    weights = {term: log1p(count / size / frequency(term)) for term, count in uses.items()}
    for word in written:
        for others in filter(None, (completions(word), synonyms(stem(word)))):
            guess = GUESSED * log1p(uses[stem(word)] / size / sum(map(frequency, others)))
            weights |= {term: max(guess, weights.get(term, 0)) for term in others}
    return {term: weight * _DISCOUNTS.get(term, 1) for term, weight in weights.items()}


def _names(source: Source) -> dict[int, float]:
    """The ways to name a source outright: `dep_delay`, `stock_levels`, "the flights table"."""
    columns = (column for column in source.columns if len(terms(column)) > 1)
    found: dict[int, float] = dict.fromkeys(map(identifier_code, columns), COLUMN_NAMED)
    found[identifier_code(source.name)] = SOURCE_NAMED
    if len(name := terms(source.name)) == 1:
        found |= {pair_code(code(name[0]), code(kind)): SOURCE_NAMED for kind in _KINDS}
    return found
