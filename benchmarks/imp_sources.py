"""The `imp-sources` benchmark: are documents given the right source, and unrelated ones none?"""

import csv
import json
import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

from benchmarks.options import data_option, output_option, save, size_option
from benchmarks.scratch import stopped_project
from reservoir.errors import ReservoirError
from reservoir.loading import find_inputs, load
from reservoir.naming import plain_name
from reservoir.progress import note
from reservoir.project import SETTINGS_FILE, Project, open_project
from reservoir_console.demo import load_demo
from reservoir_console.output import print_grid
from reservoir_imp.meaning.embedding import encoder
from reservoir_imp.model import Source

FORMS = {
    "prefixed": "columns named TABLE_COLUMN",
    "described": "a description that lists tables and columns",
    "bare": "columns, without their tables' names",
}


@dataclass(frozen=True)
class Collections:
    databases: list[dict[str, Any]]
    questions: list[str]
    answers: list[str]  # the source of each question
    unrelated: list[str]

    def sources(self, form: str) -> list[Source]:
        """Each of Spider's databases as one table."""
        found = []
        for database in self.databases:
            names = [
                f"{table['name']}_{column['name']}" if form == "prefixed" else column["name"]
                for table in database["metadata"]["tables"]
                for column in table["columns"]
            ]
            columns = tuple({plain_name(name): name for name in names}.values())
            name = plain_name(database["_id"])
            found.append(
                Source(name, ("id",), database["text"]) if form == "described" else Source(name, columns)
            )
        return found


@dataclass(frozen=True)
class Outcome:
    sources: str
    model: bool
    right: float | None  # of the questions, whose first source is theirs
    right_held_out: float | None
    unrelated_given_any: float


def read_collections(data: Path) -> Collections:
    def lines(name: str) -> list[dict[str, Any]]:
        return [json.loads(line) for line in (data / name).read_text().splitlines()]

    answers = dict(line.split("\t")[:2] for line in (data / "spider/qrels.tsv").read_text().splitlines())
    questions = lines("spider/queries.jsonl")
    return Collections(
        lines("spider/corpus.jsonl"),
        [question["text"] for question in questions],
        [plain_name(answers[question["_id"]]) for question in questions],
        [abstract["text"] for abstract in lines("cranfield/corpus.jsonl")],
    )


@click.command()
@data_option
@click.option("--form", "forms", type=click.Choice(list(FORMS)), multiple=True, help="Default: all.")
@click.option("--model/--no-model", default=True, show_default=True, help="Also run with the neural model.")
@size_option("--documents", 1400, "The most questions, and the most abstracts.")
@output_option
def imp_sources(data: Path, forms: Sequence[str], model: bool, documents: int, output: Path | None) -> None:
    """Classify Spider's questions and Cranfield's abstracts by source, through `imp index` and `imp search`."""
    collections = read_collections(data)
    questions, unrelated = collections.questions[:documents], collections.unrelated[:documents]
    outcomes = []
    for form in forms or FORMS:
        for semantic in (False, True) if model else (False,):
            note(f"{form}, {'with' if semantic else 'without'} the model")
            with stopped_project(None) as project:
                _create(project, collections.sources(form))
                found = _first_sources(project, [*questions, *unrelated], semantic)
            right = [
                first == answer
                for first, answer in zip(found[: len(questions)], collections.answers, strict=False)
            ]
            # The weights were chosen on the other half. Neighbouring questions are paraphrases.
            held_out = [one for at, one in enumerate(right) if at // 4 % 2]
            outcomes.append(
                Outcome(
                    FORMS[form], semantic, _share(right), _share(held_out), _share(found[len(questions) :])
                )
            )
    with stopped_project(None) as project:
        found = _first_sources(load_demo(project.root / "demo"), unrelated, semantic=False)
    outcomes.append(Outcome("the demo's five tables", False, None, None, _share(found)))
    save(outcomes, output)
    headings = ["sources", "model", "first is right", "on the held-out half", "abstracts given any"]
    print_grid(headings, list(map(_cells, outcomes)), right=range(2, 5))


def _create(project: Project, sources: Sequence[Source]) -> None:
    for source in sources:
        path = project.root / f"{source.name}.csv"
        with path.open("w", newline="") as file:
            csv.writer(file).writerows([source.columns, [1] * len(source.columns)])
        load(project, find_inputs(str(path), {}), source.name)
        if source.description:
            with (project.root / SETTINGS_FILE).open("a") as settings:
                settings.write(f"\n[tables.{source.name}]\ndescription = {json.dumps(source.description)}\n")


def _first_sources(project: Project, texts: Sequence[str], semantic: bool) -> list[str | None]:
    os.environ["RESERVOIR_IMP_SEMANTIC"] = str(semantic).lower()
    if semantic and not encoder(open_project(project.root)):
        raise ReservoirError(
            "The model is not available. Install the `semantic` extra, or pass `--no-model`."
        )
    folder = project.root / "texts"
    folder.mkdir()
    for at, text in enumerate(texts):
        (folder / f"{at}.txt").write_text(text)
    _run(project, "index", str(folder))
    hits = json.loads(_run(project, "search", "--department", "texts", "--limit", str(len(texts)), "--json"))[
        "hits"
    ]
    found: Mapping[int, list[str]] = {int(Path(hit["path"]).stem): hit["sources"] for hit in hits}
    if len(found) != len(texts):
        raise ReservoirError(f"Of {len(texts)} documents, the search lists {len(found)}.")
    return [next(iter(found[at]), None) for at in range(len(texts))]


def _run(project: Project, *arguments: str) -> str:
    command = [sys.executable, "-m", "reservoir_console", "--project", str(project.root), "imp", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise ReservoirError(f"`imp {arguments[0]}` failed: {done.stderr}")
    return done.stdout


def _share(values: Sequence[object]) -> float:
    return sum(map(bool, values)) / max(len(values), 1)


def _cells(outcome: Outcome) -> list[str]:
    shares = (outcome.right, outcome.right_held_out, outcome.unrelated_given_any)
    return [
        outcome.sources,
        "yes" if outcome.model else "no",
        *("" if one is None else f"{one:.1%}" for one in shares),
    ]
