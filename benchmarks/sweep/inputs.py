"""What the cases are run on: files, tables and topics of each shape, and what is defined over them."""

import json
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from itertools import cycle
from pathlib import Path

import numpy as np
import pyarrow as pa

from benchmarks.clients import store_now
from benchmarks.sweep.model import Given, Input
from benchmarks.sweep.rows import WRITERS, Shape, random_rows, sentences
from benchmarks.topics import frame
from reservoir.access.grants import Terms, grant
from reservoir.access.principal import OWNER
from reservoir.access.users import add_user
from reservoir.avro.encode import Encoder
from reservoir.avro.infer import avro_schema
from reservoir.loading import Loaded, find_inputs, load
from reservoir.project import Project
from reservoir_datavault.build import build

Step = Callable[[Given], None]
BATCH = 20  # rows in each of many files, commits or partitions
GRANTED = "id % 2 = 0"


def load_file(project: Project, source: str, table: str, partition: str = "month") -> Loaded:
    inputs = find_inputs(source, {"table": "source"} if source.startswith("sqlite:") else {})
    return load(project, inputs, table, event_time="at", partition="day" if partition == "day" else "month")


def write(given: Given, rows: pa.Table, kind: str, number: int = 0) -> str:
    """One file in the input's own folder."""
    path = given.project.root / "in" / given.table / f"{number}.{kind}"
    path.parent.mkdir(parents=True, exist_ok=True)
    WRITERS[kind](rows, path)
    return f"sqlite:///{path}" if kind == "sqlite" else str(path)


def then(first: Input, *steps: Step, used_up: bool = False) -> Input:
    def make(given: Given) -> None:
        for step in (first.make, *steps):
            step(given)

    return replace(first, make=make, used_up=used_up)


@cache
def file(shape: Shape, kind: str) -> Input:
    def make(given: Given) -> None:
        given.rows = shape.rows(given.size)
        given.path = write(given, given.rows, kind)

    return Input(shape.unit, shape.small, shape.usual, make)


@cache
def table(shape: Shape) -> Input:
    def store(given: Given) -> None:
        load_file(given.project, given.path, given.table, shape.partition)

    return then(file(shape, "parquet"), store)


@cache
def topic(shape: Shape) -> Input:
    return Input(shape.unit, shape.small, shape.usual, lambda given: send(given, shape.rows(given.size), 4))


def send(given: Given, rows: pa.Table, partitions: int) -> None:
    given.rows, cluster, avro = rows, given.project.cluster(), avro_schema(rows.schema, "row")
    cluster.ensure_topic(given.table, partitions)
    prefix = frame(given.project, f"{given.table}-value", avro)
    producer = cluster.producer({"linger.ms": 50, "queue.buffering.max.messages": 0})
    for batch in rows.to_batches():
        values = Encoder(avro).encode(batch, prefix=prefix).to_pylist()
        for value, partition in zip(values, cycle(range(partitions))):
            producer.produce(given.table, value, None, partition)
    producer.flush()


def _folder(given: Given) -> None:
    given.rows = random_rows(BATCH * given.size)
    for number in range(given.size):
        given.path = str(Path(write(given, given.rows.slice(number * BATCH, BATCH), "csv", number)).parent)


def _commits(given: Given, commits: int, columns: int) -> None:
    given.rows = random_rows(BATCH * commits, columns, days=1)
    for number in range(commits):
        part = given.rows.slice(number * BATCH, BATCH)
        load_file(given.project, write(given, part, "parquet", number), given.table)


def _documents(given: Given) -> None:
    (folder := given.project.root / "in" / given.table).mkdir(parents=True)
    for number, text in enumerate(sentences(given.size, 300).to_pylist()):
        (folder / f"{number}.md").write_text(f"# Report {number} on {given.table}\n\n{text}.\n")
    given.path = str(folder)


def _long_document(given: Given) -> None:
    (folder := given.project.root / "in" / given.table).mkdir(parents=True)
    (folder / "book.md").write_text(".\n\n".join(sentences(given.size // 20, 20).to_pylist()))
    given.path = str(folder)


def _steps(given: Given) -> None:
    given.rows = pa.table({"id": np.arange(100)})
    steps = {
        f"s{at}": {"sql": f"from s{at - 1}" if at else "select range as id from range(100)"}
        for at in range(given.size)
    }
    last = {"sql": f"from s{given.size - 1}", "into": f"{given.table}_out"}
    _define(given, f"jobs/{given.table}.yml", {"steps": {**steps, "last": last}})


FOLDER = Input("files", 3, 50, _folder)
COMMITS = Input("commits", 3, 20, lambda given: _commits(given, given.size, 8))
WIDE_COMMITS = Input("columns", 10, 200, lambda given: _commits(given, 3, given.size), used_up=True)
PARTITIONS = Input(
    "partitions", 3, 20, lambda given: send(given, random_rows(BATCH * given.size), given.size)
)
DOCUMENTS = Input("documents", 3, 50, _documents, used_up=True)
LONG_DOCUMENT = Input("words", 200, 20_000, _long_document, used_up=True)
STEPS = Input("steps", 3, 20, _steps)


def loaded(given: Given) -> None:
    load_file(given.project, given.path, given.table)


def stored(given: Given) -> None:
    store_now(given.project, given.table)


def reader(given: Given) -> None:
    """A user named like the table, who may read half of its rows."""
    given.token = add_user(given.project, OWNER, given.table)
    grant(given.project, OWNER, given.table, given.table, Terms(where=GRANTED))


def connector(given: Given) -> None:
    folder = given.project.root / "in" / given.table
    keys = {"connector.class": "FolderSource", "input.path": str(folder), "topic": given.table}
    _define(given, f"connectors/{given.table}.json", keys)


def sink(given: Given) -> None:
    given.path = str(given.project.root / f"{given.table}.sqlite")
    keys = {
        "connector.class": "JdbcSinkConnector",
        "connection.url": f"sqlite:///{given.path}",
        "topics": given.table,
        "auto.create": "true",
    }
    _define(given, f"connectors/{given.table}.json", keys)


def job(given: Given) -> None:
    step = {"sql": f"select columns('^[a-z]') from {given.table}", "checks": [{"unique": "id"}]}
    _define(given, f"jobs/{given.table}.yml", {"steps": {"copy": {**step, "into": f"{given.table}_out"}}})


def flow(given: Given) -> None:
    cube = {"dimensions": "id", "attributes": given.rows.column_names[1:]}
    definition = {"extract": {given.table: cube}, "load": {f"{given.table}_out": {"facts": given.table}}}
    _define(given, f"flows/{given.table}.yml", definition)


def vault(given: Given) -> None:
    """It replaces the project's earlier model."""
    source = {"from": given.table, "materialize": True}
    model = {
        "hubs": {given.table: {"key": "id", **source}},
        "satellites": {
            given.table + "_all": {"of": given.table, "columns": given.rows.column_names[2:], **source}
        },
    }
    _define(given, "vault/model.yml", model)


def built(given: Given) -> None:
    list(build(given.project))


def _define(given: Given, path: str, definition: object) -> None:
    (given.project.root / path).write_text(json.dumps(definition, indent=1))  # JSON is YAML too
