"""The `imp-ranking` benchmark: how good is the order of the hits, on public collections?"""

import json
import math
import os
import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass
from pathlib import Path
from statistics import fmean

import click
import tantivy

from benchmarks.clients import run_reservoir
from benchmarks.options import data_option, output_option, save, size_option
from benchmarks.scratch import stopped_project
from reservoir.errors import ReservoirError
from reservoir.progress import note
from reservoir.project import Project, open_project
from reservoir_console.output import print_grid
from reservoir_imp.meaning.embedding import encoder
from reservoir_imp.meaning.words import STOP_WORDS

DEPTH = 10
Ranker = Callable[[str], Sequence[str]]  # the ids of the best documents for a query
Judged = list[tuple[str, set[str]]]  # each query, and the ids that are relevant to it


@dataclass(frozen=True)
class Collection:
    titles: dict[str, str]
    texts: dict[str, str]
    tasks: Mapping[str, Judged]


@dataclass(frozen=True)
class Outcome:
    task: str
    contender: str
    ndcg: float
    odd_half: float
    even_half: float


def read_collection(folder: Path) -> Collection:
    """In BEIR's layout. Cranfield also gives known-item queries: two words of a title, and whole titles."""
    documents, queries = (
        [json.loads(line) for line in (folder / f"{name}.jsonl").read_text().splitlines()]
        for name in ("corpus", "queries")
    )
    relevant: dict[str, set[str]] = {}
    for query, document, _ in map(str.split, (folder / "qrels.tsv").read_text().splitlines()[1:]):
        relevant.setdefault(query, set()).add(document)
    titles = {one["_id"]: one["title"] for one in documents}
    tasks = {folder.name: [(one["text"], relevant[one["_id"]]) for one in queries]}
    if folder.name == "cranfield":
        chance = random.Random(1)
        words = {
            id: [word for word in title.split() if word.isalpha() and word not in STOP_WORDS]
            for id, title in titles.items()
        }
        sought = chance.sample([id for id in titles if len(words[id]) > 2], 200)
        tasks["two words of a title"] = [(" ".join(chance.sample(words[id], 2)), {id}) for id in sought]
        tasks["a whole title"] = [(titles[id], {id}) for id in sought]
    return Collection(titles, {one["_id"]: one["text"] for one in documents}, tasks)


def ndcgs(ranker: Ranker, judged: Judged) -> list[float]:
    """nDCG@10 for each query, with binary gains."""
    gains = [1 / math.log2(place + 2) for place in range(DEPTH)]
    return [
        sum(gain for gain, id in zip(gains, ranker(query), strict=False) if id in relevant)
        / sum(gains[: len(relevant)])
        for query, relevant in judged
    ]


def plain_bm25(texts: Mapping[str, str]) -> Ranker:
    """tantivy as it comes, with its English stemmer and stop words."""
    schema = (
        tantivy.SchemaBuilder()
        .add_text_field("id", stored=True)
        .add_text_field("text", tokenizer_name="english")
        .build()
    )
    steps = tantivy.TextAnalyzerBuilder(tantivy.Tokenizer.simple()).filter(tantivy.Filter.lowercase())
    english = (
        steps.filter(tantivy.Filter.stopword("english")).filter(tantivy.Filter.stemmer("english")).build()
    )
    index = tantivy.Index(schema)
    index.register_tokenizer("english", english)
    with index.writer(num_threads=1) as writer:
        for id, text in texts.items():
            writer.add_document(tantivy.Document(id=id, text=text))
    index.reload()
    searcher = index.searcher()

    def rank(query: str) -> list[str]:
        terms = [
            (tantivy.Occur.Should, tantivy.Query.term_query(schema, "text", term))
            for term in english.analyze(query)
        ]
        return [
            searcher.doc(at)["id"][0]
            for _, at in searcher.search(tantivy.Query.boolean_query(terms), DEPTH).hits
        ]

    return rank


def by_file(project: Project) -> Ranker:
    return lambda query: [Path(hit.path or hit.id).stem for hit in project.search(query, limit=DEPTH).hits]


@click.command()
@data_option
@click.option("--model/--no-model", default=True, show_default=True, help="Also run with the neural model.")
@size_option("--queries", 500, "The most queries of each task.")
@output_option
def imp_ranking(data: Path, model: bool, queries: int, output: Path | None) -> None:
    """Measure nDCG@10 after `imp index` of each document as a text file, beside plain BM25."""
    outcomes = []
    for name in ("cranfield", "spider"):
        collection = read_collection(data / name)
        for contender, ranker in _contenders(collection, model):
            note(f"{name}: {contender}")
            for task, judged in collection.tasks.items():
                each = ndcgs(ranker, judged[: max(queries, 2)])
                outcomes.append(Outcome(task, contender, fmean(each), fmean(each[::2]), fmean(each[1::2])))
    outcomes.sort(key=lambda one: one.task)
    save(outcomes, output)
    cells = [[*astuple(one)[:2], *(f"{figure:.3f}" for figure in astuple(one)[2:])] for one in outcomes]
    print_grid(["task", "contender", "nDCG@10", "odd queries", "even queries"], cells, right=range(2, 5))


def _contenders(collection: Collection, model: bool) -> Iterator[tuple[str, Ranker]]:
    yield "plain BM25", plain_bm25(collection.texts)
    for semantic in (False, True) if model else (False,):
        os.environ["RESERVOIR_IMP_SEMANTIC"] = str(semantic).lower()
        with stopped_project(None) as project:
            if semantic and not encoder(open_project(project.root)):
                raise ReservoirError(
                    "The model is not available. Install the `semantic` extra, or pass `--no-model`."
                )
            (folder := project.root / "texts").mkdir()
            for id, text in collection.texts.items():
                (folder / f"{id}.txt").write_text(text)
            run_reservoir(project, "imp", "index", folder)
            yield f"Reservoir{' with the model' * semantic}", by_file(project)
