"""A trained topic model, as any process reads it. Only training needs gensim."""

from functools import cached_property

import msgspec
import numpy as np
from numpy.typing import NDArray

from reservoir_imp.meaning.keywords import Bag
from reservoir_imp.meaning.words import stem
from reservoir_imp.model import Topic

SMOOTHING = 0.01  # LDA's eta
MOST_TOPICS_SHOWN = 3
LEAST_WEIGHT = 0.2
LEAST_KNOWN = 0.2  # of a document's words, for it to get a topic
BETWEEN_WORDS = ", "


class TopicModel(msgspec.Struct, frozen=True, kw_only=True, dict=True):
    """Online updates change `counts`. Only a new version changes the terms and the labels."""

    version: int
    terms: tuple[str, ...]
    labels: tuple[str, ...]
    counts: bytes  # topics by terms, as float32
    usually_known: float  # the mean of `known` when this version was fitted
    fitted: int  # documents there were by then
    added: int = 0  # since then
    strange: int = 0  # of those added, the ones whose words it knew far less

    @cached_property
    def matrix(self) -> NDArray[np.float32]:
        return np.frombuffer(self.counts, "<f4").reshape(len(self.labels), len(self.terms))

    @cached_property
    def _places(self) -> dict[str, int]:
        return {term: at for at, term in enumerate(self.terms)}

    @cached_property
    def _chances(self) -> NDArray[np.float32]:
        """Terms by topics."""
        smooth = self.matrix + SMOOTHING
        return np.ascontiguousarray(smooth.T / smooth.sum(axis=1))

    def numbered(self, bag: Bag) -> list[tuple[int, int]]:
        """The bag as gensim takes it, without the words that this version lacks."""
        places = map(self._places.get, map(stem, bag))
        return [(at, count) for at, count in zip(places, bag.values(), strict=True) if at is not None]

    def known(self, bag: Bag) -> float:
        return sum(count for _, count in self.numbered(bag)) / max(sum(bag.values()), 1)

    def topics(self, bag: Bag) -> tuple[Topic, ...]:
        """Heaviest first. The same model and bag always give the same."""
        if self.known(bag) < LEAST_KNOWN:
            return ()
        places, counts = np.array(self.numbered(bag)).T
        chances, shares = self._chances[places], counts / counts.sum()
        weights = np.ones(len(self.labels))
        for _ in range(10):
            weights *= (shares / (chances @ weights)) @ chances
        best = np.argsort(-weights, kind="stable")[:MOST_TOPICS_SHOWN]
        kept = [at for at in best if at == best[0] or weights[at] >= LEAST_WEIGHT]
        return tuple(Topic(self.labels[at], round(float(weights[at]), 2)) for at in kept)
