"""The words that set a text apart from everyday language. No other document has a say, so none shows through."""

from collections import Counter
from functools import lru_cache
from itertools import pairwise
from math import log1p

from reservoir_imp.meaning.english import foreign_stop_words, frequency
from reservoir_imp.meaning.words import is_meaningful, remembered, stem, words

READ = 100_000  # characters
MOST_KEYWORDS = 10
BAG_SIZE = 80

Bag = dict[str, int]  # words and their counts, the most telling first, one form for each stem


def bag_of(text: str) -> Bag:
    """Do not change the result: it is shared."""
    return _bag(text[:READ])


def keywords(text: str) -> tuple[str, ...]:
    """The most telling first. Two words that mostly stand together make one keyword."""
    bag = bag_of(text)
    pairs = Counter(pair for pair in pairwise(words(text[:READ])) if pair[0] in bag and pair[1] in bag)
    phrases: dict[str, tuple[str, str]] = {}
    for (first, second), count in pairs.most_common(MOST_KEYWORDS):
        together = count > 1 and 2 * count > max(bag[first], bag[second])
        if together and first != second and not phrases.keys() & {first, second}:
            phrases[first] = phrases[second] = (first, second)
    found = dict.fromkeys(_joined(*phrases[word], text) if word in phrases else word for word in bag)
    return tuple(found)[:MOST_KEYWORDS]


def _joined(first: str, second: str, text: str) -> str:
    # In a script without spaces our words are overlapping pairs of characters.
    whole = first + second[1:]
    return whole if not whole.isascii() and first[1:] == second[0] and whole in text else f"{first} {second}"


@remembered
def rarity(word: str) -> float:
    """From 0 for a word that says nothing to about 5. The rarest gain no more, as many are slips or names."""
    if not is_meaningful(word) or (word.isascii() and len(word) < 3):
        return 0
    return log1p(1e-3 / (frequency(stem(word)) + 1e-5))


@lru_cache(300)  # learning, keywords and topics each ask for a batch's bags
def _bag(text: str) -> Bag:
    counts = Counter(words(text))
    foreign = foreign_stop_words(counts)
    forms: dict[str, str] = {}
    merged: Bag = {}
    for word, count in counts.most_common():
        if rarity(word) > 0.75 and word not in foreign:
            form = forms.setdefault(stem(word), word)
            merged[form] = merged.get(form, 0) + count
    return dict(sorted(merged.items(), key=lambda item: -item[1] * rarity(item[0]))[:BAG_SIZE])
