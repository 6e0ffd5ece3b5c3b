"""The `imp-search` benchmark: how long a search with facets and highlights takes over HTTP."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import click
import msgspec
import numpy as np
from numpy.typing import NDArray

from benchmarks.clients import console_client, require, run_reservoir, timed
from benchmarks.imp_corpus import DEPARTMENTS, KINDS, Corpus
from benchmarks.options import keep_option, output_option, save, size_option
from benchmarks.scratch import scratch_folder, stopped_project
from benchmarks.search_servers import Elasticsearch
from reservoir.access.grants import Terms, grant
from reservoir.access.principal import OWNER
from reservoir.access.users import add_user
from reservoir.errors import ReservoirError
from reservoir.progress import note
from reservoir.project import Project, open_project
from reservoir_console.output import print_grid
from reservoir_deploy.stack import running
from reservoir_imp.entries import open_entries
from reservoir_imp.meaning.embedding import Encoder, encoder
from reservoir_imp.search.index import FACET_VALUES, FACETS
from reservoir_imp.search.indexing import update_index
from reservoir_imp.search.records import facet_values
from reservoir_imp.search.vectors import open_vectors

CHECKED = 2  # queries of each kind, whose totals are counted from the words themselves
Ask = Callable[
    [str, str], tuple[int, bool]
]  # from a kind and a query: the total, and whether hits are marked


@dataclass(frozen=True)
class Latency:
    queries: str
    contender: str
    median_ms: float
    p95_ms: float


class Peer(Elasticsearch):
    flags = "-Xms2g -Xmx2g"


@click.command()
@size_option("--documents", 100_000, "Two-page documents.")
@size_option("--queries", 100, "Queries of each kind. As many others warm each contender up.")
@click.option("--peer/--no-peer", default=True, show_default=True, help="Also run Elasticsearch.")
@click.option("--model/--no-model", default=True, show_default=True, help="Also run with the neural model.")
@keep_option
@output_option
def imp_search(
    documents: int, queries: int, peer: bool, model: bool, keep: Path | None, output: Path | None
) -> None:
    """Time ten hits with highlights and eight facets, beside Elasticsearch with its own analyser and highlighter."""
    os.environ["RESERVOIR_IMP_SEMANTIC"] = "false"
    corpus = Corpus(documents)
    measure = partial(_latencies, corpus, queries)
    with stopped_project(keep) as project:
        note(f"Storing and indexing {documents:,} documents")
        with open_entries(project) as entries, entries.writing():
            entries.put(corpus.entries())
        note(f"Indexed in {timed(partial(update_index, project))[0]:.0f} s")
        with running(project, only=["console"]):
            results = list(measure("Reservoir", _ours(project, None), exact=True))
            results += measure("Reservoir, half the folders", _ours(project, _reader(project)), exact=False)
        started = min(timed(partial(run_reservoir, project, "imp", "search", "babak"))[0] for _ in range(3))
        if model:
            results += _with_model(project, measure)
    if peer:
        with scratch_folder() as folder, Peer(folder) as server:
            note(f"Elasticsearch indexed in {timed(partial(_fill, server, corpus))[0]:.0f} s")
            results += measure("Elasticsearch", partial(_theirs, server), exact=True)
    results.sort(key=lambda one: KINDS.index(one.queries))
    save({"latencies": results, "command_seconds": started}, output)
    cells = [[one.queries, one.contender, f"{one.median_ms:.1f}", f"{one.p95_ms:.1f}"] for one in results]
    print_grid(["queries", "contender", "median ms", "p95 ms"], cells, right=[2, 3])
    print(f"`imp search` takes {started:.2f} s from start to end, without the model.")


def _with_model(project: Project, measure: Callable[..., Iterator[Latency]]) -> list[Latency]:
    os.environ["RESERVOIR_IMP_SEMANTIC"] = "true"
    project = open_project(project.root)
    if not (model := encoder(project)):
        raise ReservoirError(
            "The model is not available. Install the `semantic` extra, or pass `--no-model`."
        )
    with open_entries(project) as entries, open_vectors(project, _Imitation(model), entries) as vectors:
        while changes := entries.changes(vectors.resume_at(entries.position()), 2000):
            vectors.follow(changes, entries.position().origin)
    with running(project, only=["console"]):
        return list(measure("Reservoir with the model", _ours(project, None), exact=False))


class _Imitation(Encoder):
    """Encodes a few documents of each batch, and scatters the rest around them: all would take half an hour."""

    def __init__(self, model: Encoder) -> None:
        self._model, self.name, self.dimensions = model, model.name, model.dimensions

    def encode(self, texts: Sequence[str]) -> NDArray[np.float32]:
        rows = np.resize(self._model.encode(texts[:4]), (len(texts), self.dimensions))
        rows += np.random.default_rng().normal(0, 0.02, rows.shape)
        return np.asarray(rows / np.linalg.norm(rows, axis=1, keepdims=True), np.float32)


def _latencies(corpus: Corpus, count: int, contender: str, ask: Ask, exact: bool) -> Iterator[Latency]:
    note(contender)
    asked = {kind: corpus.queries(kind, 2 * count) for kind in KINDS}
    for kind, queries in asked.items():
        for query in queries[count:]:
            ask(kind, query)
    for kind, queries in asked.items():
        seconds, answers = zip(*(timed(partial(ask, kind, query)) for query in queries[:count]), strict=True)
        if kind in ("short", "long") and exact:
            for query, answer in islice(zip(queries, answers, strict=False), CHECKED):
                require(answer, (corpus.holders(query), True), f"{contender}'s answer to `{query}`")
        yield Latency(kind, contender, *(1000 * float(one) for one in np.percentile(seconds, [50, 95])))


def _reader(project: Project) -> str:
    name = f"reader{os.getpid()}"
    token = add_user(project, OWNER, name)
    for department in range(0, DEPARTMENTS, 2):
        grant(project, OWNER, name, f"folder:unit{department}", Terms())
    return token


def _ours(project: Project, token: str | None) -> Ask:
    client, headers = console_client(project), {"Authorization": f"Bearer {token}"} if token else {}

    def ask(_: str, query: str) -> tuple[int, bool]:
        answer = client.get("/api/search", params={"q": query}, headers=headers).raise_for_status().json()
        return answer["total"], all(hit["highlights"] for hit in answer["hits"])

    return ask


def _fill(server: Peer, corpus: Corpus) -> None:
    words = {"type": "text", "analyzer": "words", "index_options": "offsets"}  # for its quickest highlighter
    fields = {"title": words, "text": words, "time": {"type": "date"}} | {
        name: {"type": "keyword"} for name in FACETS
    }
    analysis = {"analyzer": {"words": {"type": "standard", "stopwords": corpus.stop_words}}}
    settings = {"number_of_replicas": 0, "refresh_interval": -1, "analysis": analysis}
    server.call("PUT", "/peer", {"settings": settings, "mappings": {"properties": fields}})
    entries = corpus.entries()
    while batch := list(islice(entries, 1000)):
        documents = [
            {
                "title": one.title,
                "text": one.text,
                "time": one.date,
                "summary": one.summary,
                **facet_values(one),
            }
            for one in batch
        ]
        action: dict[str, Any] = {"index": {}}
        lines = msgspec.json.Encoder().encode_lines(line for one in documents for line in (action, one))
        reply = server.http.post(
            "/peer/_bulk", content=lines, headers={"Content-Type": "application/x-ndjson"}
        )
        require(reply.json()["errors"], False, "Elasticsearch's bulk reply")
    server.call("POST", "/peer/_refresh")


def _theirs(server: Peer, kind: str, query: str) -> tuple[int, bool]:
    matching = {"typing": "bool_prefix", "phrase": "phrase"}.get(kind, "most_fields")
    body: dict[str, Any] = {
        "_source": {"excludes": ["text"]},
        "track_total_hits": True,
        "aggs": {name: {"terms": {"field": name, "size": FACET_VALUES}} for name in FACETS},
        "highlight": {"fields": {"title": {}, "text": {"number_of_fragments": 1, "fragment_size": 200}}},
    }
    if query:
        body["query"] = {"multi_match": {"query": query, "fields": ["title", "text"], "type": matching}}
    else:
        body["sort"] = [{"time": "desc"}]
    hits = server.call("POST", "/peer/_search", body)["hits"]
    return hits["total"]["value"], all("highlight" in hit for hit in hits["hits"])
