"""Which sources a text is about, and which sentences show it.

A sentence gives a source the evidence of the terms that they share, times the part of the sentence that those
terms make up. So "wind speed" counts in a sentence on gusts and visibility, and hardly in one on shock waves.
"""

from collections.abc import Iterator, Sequence
from typing import Any, AnyStr, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, diags_array

from reservoir_imp.meaning.embedding import Encoder
from reservoir_imp.meaning.likeness import likeness
from reservoir_imp.meaning.outline import clues, outline, read_sentences
from reservoir_imp.meaning.vocabulary import vocabulary
from reservoir_imp.model import Mention, Source

REPEATS = 0.8  # a term in n sentences counts n ** -0.8 in each
BAR = 1.4  # times the logarithm of a text's size, since a long one matches more by chance
FAINT = 0.3  # a sentence that gives less than this part of the bar counts for nothing
BATCH_SIZE = 300_000  # characters
MOST_CANDIDATES = 32
MOST_SENTENCES = 3
# The model chooses among the sources that have at least this share of the best one's evidence.
RIVAL, MOST_RIVALS = 0.25, 8
MODEL_WEIGHT = 6

Floats = NDArray[np.float64]


class _Reading(NamedTuple):
    """Sentences by the codes that some source knows."""

    present: csr_array
    weighted: csr_array  # less for a code that the text repeats
    values: csr_array  # 1 less the times that it is plain: what a match adds to the sentence's size
    sizes: Floats  # the plain terms of each sentence, known or not


class _Weights(NamedTuple):
    """Codes by sources."""

    known: csr_array
    fitting: csr_array  # counts as far as the rest of the sentence fits too
    naming: csr_array  # counts anywhere


class Classifier:
    def __init__(self, sources: Sequence[Source], encoder: Encoder | None = None) -> None:
        self._sources = sorted(sources, key=lambda source: source.name)
        self._encoder = encoder
        found = list(map(vocabulary, self._sources))
        everything = {code for one in found for codes in one for code in codes}
        self._codes = np.array(sorted({0, *everything}), np.uint64)
        terms = self._matrix([one.terms for one in found])
        pairs = self._matrix([one.pairs for one in found])
        self._weights = _Weights(terms.sign(), terms + pairs, self._matrix([one.names for one in found]))

    def mentions(self, texts: Sequence[str]) -> list[tuple[Mention, ...]]:
        """Each text's sources, best first. No text's answer depends on the others."""
        if not self._sources:
            return [() for _ in texts]
        found = []
        for some in _batches(texts):
            batch = list(map(read_sentences, some))
            reading, starts = self._read(list(map(outline, batch)))
            evidence, bars = self._weigh(reading, starts)
            for at, sentences in enumerate(batch):
                passed = np.flatnonzero(evidence[at] >= bars[at])
                best = passed[np.argsort(-evidence[at, passed], kind="stable")[:MOST_CANDIDATES]]
                rows = slice(starts[at], starts[at + 1])
                found.append(self._choose(sentences, reading, rows, best, bars[at]) if len(best) else ())
        return found

    def concerns(self, outlines: Sequence[bytes]) -> list[bool]:
        """False for a text whose mentions are the same with these sources as without, among any others."""
        weighed = (self._weigh(*self._read(batch)) for batch in _batches(outlines))
        return [
            best >= bar
            for evidence, bars in weighed
            for best, bar in zip(evidence.max(axis=1), bars, strict=True)
        ]

    def _matrix(self, weights: list[dict[int, float]]) -> csr_array:
        rows = np.searchsorted(self._codes, np.array([code for one in weights for code in one], np.uint64))
        columns = np.repeat(np.arange(len(weights)), np.array(list(map(len, weights)), int))
        values = np.array([weight for one in weights for weight in one.values()], float)
        return csr_array((values, (rows, columns)), shape=(len(self._codes), len(weights)))

    def _read(self, outlines: Sequence[bytes]) -> tuple[_Reading, NDArray[np.intp]]:
        found = clues(outlines)
        count, width = found.starts[-1], len(self._codes)
        places = np.searchsorted(self._codes, found.codes) % width
        known = self._codes[places] == found.codes
        cells, which = np.unique(found.sentence[known] * width + places[known], return_inverse=True)
        rows, columns = np.divmod(cells, width)
        texts = np.searchsorted(found.starts, rows, side="right")
        _, same, repeats = np.unique(texts * width + columns, return_inverse=True, return_counts=True)
        plain = np.bincount(which, found.plain[known], len(cells))
        present, weighted, values = (
            csr_array((data, (rows, columns)), shape=(count, width))
            for data in (np.ones(len(cells)), repeats[same] ** -REPEATS, 1.0 - plain)
        )
        sizes = np.bincount(found.sentence, found.plain, count).astype(float)
        return _Reading(present, weighted, values, sizes), found.starts

    def _weigh(self, reading: _Reading, starts: NDArray[np.intp]) -> tuple[Floats, Floats]:
        """The evidence, as texts by sources, and the bar that each text's must clear."""
        count = len(reading.sizes)
        texts = csr_array((np.ones(count), np.arange(count), starts), shape=(len(starts) - 1, count))
        sizes = np.maximum(texts @ reading.sizes, 1)
        bars = BAR * np.log1p(sizes)
        known, fitting, naming = self._weights
        return (texts @ _evidence(reading, _fit(reading, known), fitting, naming)).toarray(), bars

    def _choose(
        self, sentences: list[str], batch: _Reading, rows: slice, candidates: NDArray[np.intp], bar: float
    ) -> tuple[Mention, ...]:
        """Take the best source, then each that has enough evidence beyond what those before it explain."""
        used = np.unique(batch.present[rows].indices)
        reading = _Reading._make([*(matrix[rows][:, used] for matrix in batch[:3]), batch.sizes[rows]])
        known, fitting, naming = (matrix[used][:, candidates] for matrix in self._weights)
        fit, fitting, naming = _fit(reading, known).toarray(), fitting.toarray(), naming.toarray()
        shown = _evidence(reading, fit, fitting, naming)
        favour = self._favour(sentences, shown, candidates)
        found: list[Mention] = []
        left = shown
        while True:
            totals = np.where(left >= FAINT * bar, left, 0).sum(axis=0)
            scores = np.where(totals >= bar, totals * favour, 0)
            if not scores[best := scores.argmax()]:
                return tuple(found)
            name = self._sources[candidates[best]].name
            found.append(Mention(name, round(float(scores[best]), 2), _quoted(sentences, shown[:, best])))
            fitting, naming = (np.maximum(weights - weights[:, [best]], 0) for weights in (fitting, naming))
            left = _evidence(reading, fit, fitting, naming)

    def _favour(self, sentences: list[str], shown: Floats, candidates: NDArray[np.intp]) -> Floats:
        """A factor of up to 1 for each candidate, by how the model likes its best sentence for it."""
        totals = shown.sum(axis=0)
        rivals = min(int((totals >= RIVAL * totals.max()).sum()), MOST_RIVALS)
        if not self._encoder or rivals == 1:
            return np.ones(len(candidates))
        liked = [
            likeness(self._encoder, sentences[shown[:, at].argmax()], self._sources[candidates[at]])
            for at in range(rivals)
        ]
        padded: Floats = np.array(liked + [min(liked)] * (len(candidates) - rivals))
        return np.exp(MODEL_WEIGHT * (padded - max(liked)))


def _batches(items: Sequence[AnyStr]) -> Iterator[Sequence[AnyStr]]:
    start = size = 0
    for end, item in enumerate(items, 1):
        size += len(item) + 100
        if size >= BATCH_SIZE or end == len(items):
            yield items[start:end]
            start, size = end, 0


def _fit(reading: _Reading, known: csr_array) -> csr_array:
    """Sentences by sources: the part of each that a source explains. A value counts for it, but never against."""
    shared = reading.present @ known
    sizes = (diags_array(reading.sizes + 1) @ shared.sign()).tocsr() + reading.values @ known
    sizes.data = 1 / sizes.data
    return shared * sizes


def _evidence(reading: _Reading, fit: Any, fitting: Any, naming: Any) -> Any:
    """Sentences by sources, from matrices that are all sparse or all dense."""
    return fit * (reading.weighted @ fitting) + reading.weighted @ naming


def _quoted(sentences: list[str], evidence: Floats) -> tuple[str, ...]:
    best = np.argsort(-evidence, kind="stable")[:MOST_SENTENCES]
    return tuple(dict.fromkeys(sentences[at] for at in best if evidence[at] >= evidence[best[0]] / 5))
