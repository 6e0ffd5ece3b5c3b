"""A document in a few of its own sentences."""

from collections import Counter
from itertools import chain
from math import sqrt

from reservoir_imp.meaning.words import sentences, terms

MOST_SENTENCES = 3
MOST_CHARACTERS = 600
READ = 50_000  # characters


def summarise(text: str) -> str:
    """Up to three sentences, in their order, that hold the words which the text dwells on."""
    found = list(dict.fromkeys(sentences(text[:READ])))
    bags = [dict.fromkeys(terms(sentence)) for sentence in found]
    weights = {term: sqrt(count) - 0.8 for term, count in Counter(chain.from_iterable(bags)).items()}
    fitness = [_fitness(at, sentence, len(bags[at])) for at, sentence in enumerate(found)]
    chosen: list[int] = []
    room = MOST_CHARACTERS
    for _ in range(min(MOST_SENTENCES, (len(found) + 1) // 2)):
        left = [at for at, sentence in enumerate(found) if at not in chosen and len(sentence) <= room]
        if not left:
            break
        best = max(left, key=lambda at: fitness[at] * sum(map(weights.__getitem__, bags[at])))
        chosen.append(best)
        room -= len(found[best]) + 1
        for term in bags[best]:
            weights[term] *= 0.3  # so that the next sentence says something else
    return " ".join(found[at] for at in sorted(chosen))


def _fitness(position: int, sentence: str, size: int) -> float:
    """Early sentences state the subject. Headings and rows of tables, which have no full stop, read badly."""
    whole = sentence.rstrip("\"'”)").endswith((".", "!", "।", "\u3002"))
    return (1 + 1 / (1 + position / 2)) * (1 if whole else 0.3) / sqrt(size + 5)
