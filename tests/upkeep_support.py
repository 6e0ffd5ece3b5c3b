"""Tables for upkeep to work on, and the damage that it must find."""

import json
from pathlib import Path

import pyarrow as pa
from confluent_kafka import TopicPartition
from msgspec.structs import replace

from reservoir.lake.facts import Facts
from reservoir.lake.files import stage
from reservoir.lake.rows import Rows, arrange, merge_all
from reservoir.lake.table import Commit
from reservoir.lake.types import describe
from reservoir.loading import EPOCHS, find_inputs, load
from support import run_cli

HOUR, DAY = 3600, 86400


def append(project, values, name="t", event_time=None, offsets=None):
    """Commit a dict of columns as the next epoch of a loaded table."""
    table, batch = project.lake.table(name), pa.record_batch(values)
    before = table.open()
    epoch = before.mark(EPOCHS) if before else None
    system = {"_partition": pa.repeat(0, len(batch)), "_offset": pa.array(offsets or range(len(batch)))}
    rows = Rows.convert(describe(batch.schema), batch.columns, system)
    head = table.amend(Facts("load", event_time), lambda f: replace(f, columns=merge_all(f.columns, [rows])))
    files = stage(head.folder, head.facts, [arrange(rows, head.facts.columns, epoch or 0)])
    table.commit(Commit(head.table_id, {EPOCHS: epoch}, {EPOCHS: (epoch or 0) + 1}, files))
    return table


def small_files(project, count, name="t"):
    return [append(project, {"id": [number]}, name) for number in range(count)][-1]


def load_csv(project, file, text, **options):
    (project.root / file).write_text(text)
    return load(project, find_inputs(str(project.root / file), {}), "t", **options)


def ids(project, source="t"):
    return project.sql(f"select id from {source} order by id", committed=True)["id"].to_pylist()


def data_files(table):
    return {
        entry.path
        for entry in table.folder.list(recursive=True)
        if entry.path.startswith("_period") and entry.is_file
    }


def actions(table, version):
    lines = Path(table.folder.uri, f"_delta_log/{version:020}.json").read_text().splitlines()
    return [json.loads(line) for line in lines]


def expire(feed, before, partition=0):
    """What retention does."""
    for answer in feed.cluster.admin.delete_records([TopicPartition(feed.topic, partition, before)]).values():
        answer.result()


def report(project, *args):
    return json.loads(run_cli(project.root, "table", *args, "--json").stdout)
