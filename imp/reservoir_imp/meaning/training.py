"""Fitting and updating a topic model, with gensim's online LDA."""

import logging
from collections import Counter
from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.sparse import csr_array

from reservoir_imp.meaning.keywords import Bag, rarity
from reservoir_imp.meaning.topics import BETWEEN_WORDS, SMOOTHING, TopicModel
from reservoir_imp.meaning.words import stem

MOST_TERMS = 5000
MOST_TOPICS = 30
LABEL_WORDS = 3
FEW = 20  # documents, of which each changes the picture
ENOUGH = 1000  # documents, beyond which only drift calls for a new version
DRIFT = 0.15  # strange documents, as a part of those fitted. So all versions together cost linear time

Corpus = list[list[tuple[int, int]]]
Matrix = NDArray[np.float32]


def noted(model: TopicModel, bags: Sequence[Bag]) -> TopicModel:
    """The model with these documents counted, but not yet learnt."""
    strange = sum(model.known(bag) < 0.6 * model.usually_known for bag in bags)
    return replace(model, added=model.added + len(bags), strange=model.strange + strange)


def is_outgrown(model: TopicModel) -> bool:
    doubled = model.fitted < ENOUGH and model.added >= model.fitted
    return model.fitted < FEW or doubled or model.strange >= DRIFT * model.fitted


def updated(model: TopicModel, bags: Sequence[Bag]) -> TopicModel:
    """One online step, in which each new document weighs as much as each earlier one."""
    corpus = list(map(model.numbered, bags))
    return replace(model, counts=(model.matrix + _expected(model.matrix, corpus)).astype("<f4").tobytes())


def fitted(sample: Sequence[Bag], total: int, earlier: TopicModel | None) -> TopicModel:
    """A new version from a sample of `total` documents. A label stays if it still fits a topic."""
    forms = Counter(word for bag in sample for word in bag)
    spread = Counter(stem(word) for bag in sample for word in bag)
    terms = tuple(term for term, _ in spread.most_common(MOST_TERMS))
    version = earlier.version + 1 if earlier else 1
    model = TopicModel(version=version, terms=terms, labels=(), counts=b"", usually_known=1, fitted=total)
    corpus = list(filter(None, map(model.numbered, sample)))
    counts = _clustered(corpus, len(terms))
    for _ in range(2):
        counts = _expected(counts, corpus)
    counts = counts[counts.sum(axis=1) >= 0.5]
    commonest = {stem(word): word for word, _ in reversed(forms.most_common())}
    kept = [label for label in earlier.labels if forms.keys() >= words_of(label)] if earlier else []
    return replace(
        model,
        labels=_labels(counts, [commonest[term] for term in terms], kept),
        counts=(counts * (total / len(sample))).astype("<f4").tobytes(),
        usually_known=sum(map(model.known, sample)) / len(sample),
    )


def words_of(label: str) -> set[str]:
    return set(label.split(BETWEEN_WORDS))


def _expected(counts: Matrix, corpus: Corpus) -> Matrix:
    """LDA's inference step: how often each topic, as `counts` has it, used each term in this corpus."""
    from gensim.models.ldamodel import LdaModel
    from gensim.utils import FakeDict

    logging.getLogger("gensim").setLevel(logging.ERROR)
    topics, terms = counts.shape
    lda = LdaModel(
        num_topics=topics, id2word=FakeDict(terms), alpha=0.1, eta=SMOOTHING, iterations=12, random_state=0
    )
    lda.state.sstats[:] = counts
    lda.sync_state()
    found: Matrix = lda.inference(corpus, collect_sstats=True)[1]
    return found


def _clustered(corpus: Corpus, terms: int) -> Matrix:
    """The term counts of clusters of like documents. From a random start LDA needs many passes, and luck."""
    places, counts = np.array([pair for document in corpus for pair in document]).T
    rows = np.repeat(np.arange(len(corpus)), list(map(len, corpus)))
    weights = np.sqrt(counts) * np.log1p(len(corpus) / np.bincount(places)[places])
    weights /= np.sqrt(np.bincount(rows, weights**2))[rows]
    vectors = csr_array((weights, (rows, places)), shape=(len(corpus), terms))
    cluster = _merged(vectors, _k_means(vectors, min(len(corpus), MOST_TOPICS)))
    found = np.zeros((cluster.max() + 1, terms), np.float32)
    np.add.at(found, (cluster[rows], places), counts)
    return found


def _k_means(vectors: csr_array, count: int) -> NDArray[np.intp]:
    """Each document's cluster. Each seed is drawn from the documents that are far from the seeds before."""
    random = np.random.default_rng(0)
    nearness = np.zeros((vectors.shape[0], count))
    for at in range(count):
        far = (1 - nearness.max(axis=1)).clip(1e-3) ** 8
        nearness[:, at] = vectors @ vectors[[random.choice(len(far), p=far / far.sum())]].toarray()[0]
    for _ in range(8):
        nearness = vectors @ _centres(vectors, _renumbered(nearness.argmax(axis=1))).T
    return _renumbered(nearness.argmax(axis=1))


def _merged(vectors: csr_array, cluster: NDArray[np.intp]) -> NDArray[np.intp]:
    """Join the clusters that share a subject."""
    if not cluster.any():
        return cluster
    # The centres of small clusters are noisy, and so look less alike than their subjects are.
    centres = _centres(vectors, cluster) * np.sqrt(1 + 2 / np.bincount(cluster))[:, None]
    distances = (1 - centres @ centres.T).clip(0)[np.triu_indices(len(centres), 1)]
    alike = 0.2 + 0.06 * np.log(len(cluster))  # more documents bear finer topics
    return _renumbered(fcluster(linkage(distances, "average"), 1 - alike, "distance")[cluster])


def _centres(vectors: csr_array, cluster: NDArray[np.intp]) -> NDArray[np.float64]:
    sums: NDArray[np.float64] = np.eye(cluster.max() + 1)[cluster].T @ vectors
    sums /= np.linalg.norm(sums, axis=1, keepdims=True)
    return sums


def _renumbered(cluster: NDArray[np.intp]) -> NDArray[np.intp]:
    return np.unique(cluster, return_inverse=True)[1]


def _labels(counts: Matrix, words: list[str], earlier: list[str]) -> tuple[str, ...]:
    """A different label for each topic, from the words that it uses much and that others use little."""
    scores = counts * np.sqrt(counts / (counts.sum(axis=0) + 1e-9)) * [rarity(word) for word in words]
    labels: list[str] = []
    for row in scores:
        best = [words[at] for at in np.argsort(-row, kind="stable")[:8] if row[at] >= row.max() / 100]
        stems = set(map(stem, best))
        old = [label for label in earlier if _still_fits(label, stems, stem(best[0]))]
        new = [BETWEEN_WORDS.join(best[:size]) for size in range(LABEL_WORDS, 9)]
        labels.append(next((label for label in old + new if label not in labels), new[0]))
    return tuple(labels)


def _still_fits(label: str, best: set[str], first: str) -> bool:
    stems = set(map(stem, words_of(label)))
    return first in stems and stems <= best
