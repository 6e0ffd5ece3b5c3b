"""The words that set a text apart from everyday language. No other document has a say, so none shows through."""

from collections import Counter
from hashlib import blake2b
from itertools import pairwise
from math import log1p

from reservoir_imp.meaning.english import foreign_stop_words, frequency
from reservoir_imp.meaning.words import is_meaningful, remembered, stem, words

READ = 100_000  # characters
MOST_KEYWORDS = 10
BAG_SIZE = 80

Bag = dict[str, int]  # words and their counts, the most telling first, one form for each stem
_Reading = tuple[Bag, tuple[str, ...]]  # and the keywords
_MOST_READINGS = 2048
_readings: dict[bytes, _Reading] = {}


def bag_of(text: str) -> Bag:
    """Do not change the result: it is shared."""
    return _reading(text)[0]


def keywords(text: str) -> tuple[str, ...]:
    """The most telling first. Two words that mostly stand together make one keyword."""
    return _reading(text)[1]


def _keywords(text: str, found: list[str], bag: Bag) -> tuple[str, ...]:
    pairs = Counter(pair for pair in pairwise(found) if pair[0] in bag and pair[1] in bag)
    phrases: dict[str, tuple[str, str]] = {}
    for (first, second), count in pairs.most_common(MOST_KEYWORDS):
        together = count > 1 and 2 * count > max(bag[first], bag[second])
        if together and first != second and not phrases.keys() & {first, second}:
            phrases[first] = phrases[second] = (first, second)
    joined = dict.fromkeys(_joined(*phrases[word], text) if word in phrases else word for word in bag)
    return tuple(joined)[:MOST_KEYWORDS]


def _joined(first: str, second: str, text: str) -> str:
    # In a script without spaces our words are overlapping pairs of characters.
    whole = first + second[1:]
    return whole if not whole.isascii() and first[1:] == second[0] and whole in text else f"{first} {second}"


def rarity(word: str) -> float:
    """From 0 for a word that says nothing to about 5. The rarest gain no more, as many are slips or names."""
    if not is_meaningful(word) or (word.isascii() and len(word) < 3):
        return 0
    return log1p(1e-3 / (frequency(stem(word)) + 1e-5))


def _reading(text: str) -> _Reading:
    """Learning, keywords and topics each ask for a batch's. They are kept by digest, as texts may be long."""
    text = text[:READ]
    key = blake2b(text.encode(errors="replace"), digest_size=16).digest()
    if not (reading := _readings.get(key)):
        bag = _bag(found := words(text))
        if len(_readings) >= _MOST_READINGS:
            _readings.clear()
        reading = _readings[key] = bag, _keywords(text, found, bag)
    return reading


@remembered
def _telling(word: str) -> tuple[str, float] | None:
    return (stem(word), rarity(word)) if rarity(word) > 0.75 else None


def _bag(found: list[str]) -> Bag:
    counts = Counter(found)
    foreign = foreign_stop_words(counts)
    forms: dict[str, tuple[str, float]] = {}
    merged: dict[str, int] = {}
    for word, count in counts.most_common():
        if (telling := _telling(word)) and word not in foreign:
            term, weight = telling
            if term in forms:
                merged[term] += count
            else:
                forms[term], merged[term] = (word, weight), count
    best = sorted(merged, key=lambda term: -merged[term] * forms[term][1])[:BAG_SIZE]
    return {forms[term][0]: merged[term] for term in best}
