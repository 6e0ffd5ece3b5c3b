"""The `imp-index` benchmark: how fast are documents indexed, and how soon is a dropped one found?"""

import os
import secrets
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from unittest.mock import patch

import click

from benchmarks.clients import PROGRAM, console_client, require, run_reservoir
from benchmarks.imp_corpus import Corpus
from benchmarks.measure import Command, Usage, measure
from benchmarks.options import output_option, save, size_option
from benchmarks.scratch import stopped_project
from reservoir.access.principal import OWNER
from reservoir.errors import ReservoirError
from reservoir.project import Project, open_project
from reservoir_console.output import print_grid
from reservoir_deploy.stack import running
from reservoir_imp.meaning.embedding import encoder
from reservoir_imp.search.searching import search

TABLES, COLUMNS, SUBFOLDERS = 5, 12, 50
_LONGEST_WAIT = 60


@dataclass(frozen=True)
class Rate:
    documents: int
    per_second: float
    cpu_ms_each: float
    peak_mb: float
    repeat_seconds: float


@dataclass(frozen=True)
class Delay:
    documents: int
    model: bool
    median_seconds: float
    longest_seconds: float


@click.command()
@click.option(
    "--documents",
    "sizes",
    type=click.IntRange(min=1),
    multiple=True,
    default=[1000, 3000, 10_000],
    show_default=True,
    help="Two-page text files in the folder. May be repeated.",
)
@size_option("--drops", 20, "Files dropped into the largest folder under `up`, one after another.")
@click.option("--model/--no-model", default=True, help="Also drop files with the neural model on.")
@output_option
def imp_index(sizes: Sequence[int], drops: int, model: bool, output: Path | None) -> None:
    """Time whole `imp index` commands without the model, and dropped files until HTTP finds them."""
    rates, delays = [], []
    for size in sorted(set(sizes)):
        with patch.dict(os.environ, RESERVOIR_IMP_SEMANTIC="false"), stopped_project(None) as project:
            texts = _fill(project, size)
            rates.append(_rate(project, size))
            if size == max(sizes):
                delays = [_delay(project.root, size, texts[:drops], on) for on in sorted({False, model})]
    save({"rates": rates, "delays": delays}, output)
    print_grid(
        ["documents", "a second", "CPU ms each", "summed RSS MB", "repeat, s"],
        [
            (
                f"{r.documents:,}",
                f"{r.per_second:.0f}",
                f"{r.cpu_ms_each:.2f}",
                f"{r.peak_mb:.0f}",
                f"{r.repeat_seconds:.1f}",
            )
            for r in rates
        ],
        right=range(5),
    )
    print()
    print_grid(
        ["dropped among", "neural model", "found after, median s", "longest s"],
        [
            (f"{d.documents:,}", d.model, f"{d.median_seconds:.2f}", f"{d.longest_seconds:.2f}")
            for d in delays
        ],
        right=[0, 2, 3],
    )


def _fill(project: Project, size: int) -> list[str]:
    """Tables are named by words of the documents, so that classifying has work to do."""
    corpus = Corpus(size)
    for number in range(TABLES):
        name, *columns = corpus.words[200 + number :: TABLES][: COLUMNS + 1]
        (rows := project.root / f"{name}.csv").write_text(f"{','.join(columns)}\n{','.join('1' * COLUMNS)}\n")
        run_reservoir(project, "load", rows, "--table", name)
    texts = []
    for number, entry in enumerate(corpus.entries()):
        texts.append(". ".join(map(str.capitalize, entry.text.split(". "))) + ".")
        (folder := project.root / "docs" / str(number % SUBFOLDERS)).mkdir(parents=True, exist_ok=True)
        (folder / f"{number}.txt").write_text(texts[-1])
    return texts


def _rate(project: Project, size: int) -> Rate:
    first, again = _index(project), _index(project)
    found = search(project, OWNER, "", filters={"kind": ["document"], "status": ["ok"]})
    require(found.total, size, "The number of documents in the index")
    require(
        all(hit.summary and hit.keywords and hit.topics for hit in found.hits), True, "That all are analysed"
    )
    return Rate(
        size, size / first.seconds, 1000 * first.cpu_seconds / size, first.peak_bytes / 2**20, again.seconds
    )


def _index(project: Project) -> Usage:
    log = project.root / "index.log"
    usage = measure(Command([PROGRAM, "imp", "index", "docs"], {}), log)
    require(usage.status, 0, f"The exit status of `imp index`, which said {log.read_text()!r},")
    return usage


def _delay(root: Path, size: int, texts: Sequence[str], model: bool) -> Delay:
    """With the model, the vectors of all earlier documents are still being computed meanwhile."""
    os.environ["RESERVOIR_IMP_SEMANTIC"] = str(model).lower()
    project, seconds = open_project(root), []
    require(encoder(project) is not None, model, "That the neural model is loaded")
    with running(project), console_client(project) as client:
        client.get("/api/search", params={"q": "warming up"}).raise_for_status()
        for text in texts:
            word = f"x{secrets.token_hex(6)}"
            (path := root / "docs" / f"{word[:7]}.txt").write_text(f"{text} The last word is {word}.")
            began = time.perf_counter()
            while str(path) not in client.get("/api/search", params={"q": word}).raise_for_status().text:
                if time.perf_counter() > began + _LONGEST_WAIT:
                    raise ReservoirError(f"{path} was not found within {_LONGEST_WAIT} s.")
                time.sleep(0.05)
            seconds.append(time.perf_counter() - began)
    return Delay(size, model, median(seconds), max(seconds))
