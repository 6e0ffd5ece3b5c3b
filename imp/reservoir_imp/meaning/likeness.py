"""How well the neural model thinks that a sentence fits a source."""

from functools import lru_cache
from math import log1p

import numpy as np
from numpy.typing import NDArray

from reservoir_imp.meaning.embedding import Encoder
from reservoir_imp.meaning.english import frequency, parts
from reservoir_imp.meaning.outline import ASKING
from reservoir_imp.meaning.vocabulary import phrases
from reservoir_imp.meaning.words import is_meaningful, stem, words
from reservoir_imp.model import Source

MOST_PHRASES = 200


def likeness(encoder: Encoder, sentence: str, source: Source) -> float:
    """From 0 to 1. The sentence is held against the whole source, and each word against its nearest column."""
    columns = _phrase_vectors(encoder, source)
    centre = columns.mean(axis=0)
    whole = _vector(encoder, sentence) @ centre / np.linalg.norm(centre)
    found = [
        word for word in dict.fromkeys(words(sentence)) if is_meaningful(word) and stem(word) not in ASKING
    ]
    if not found:
        return float(whole)
    nearest = (np.array([_vector(encoder, word) for word in found]) @ columns.T).max(axis=1)
    rarity = [log1p(0.01 / frequency(stem(word))) for word in found]
    return float(2 * whole + np.average(nearest, weights=rarity)) / 3


@lru_cache(1024)
def _phrase_vectors(encoder: Encoder, source: Source) -> NDArray[np.float32]:
    columns, described = phrases(source)
    spelt = [
        " ".join(part for word in words(text) for part in parts(word) or [word])
        for text in (source.name, *described, *columns)
    ]
    chosen = list(dict.fromkeys(filter(None, spelt)))[:MOST_PHRASES] or [source.name]
    return np.array([_vector(encoder, phrase) for phrase in chosen])


@lru_cache(20_000)
def _vector(encoder: Encoder, text: str) -> NDArray[np.float32]:
    return encoder.encode([text]).ravel()
