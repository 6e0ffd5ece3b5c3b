"""The `spark-reads` check: Spark finds the same rows in Reservoir's tables as Reservoir does."""

import os
import uuid
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass
from pathlib import Path

import click
import duckdb
import msgspec
import pyarrow as pa
from msgspec.structs import replace

from benchmarks import awkward
from benchmarks.clients import run_reservoir, store_now
from benchmarks.measure import measure
from benchmarks.options import keep_option, output_option, save, size_option
from benchmarks.peers import JOBS, Spark
from benchmarks.scratch import scratch_folder, scratch_hdfs, scratch_project
from benchmarks.topics import declare_table, filled_topic
from benchmarks.trial import ending
from benchmarks.workloads import WORKLOADS
from reservoir.errors import ReservoirError
from reservoir.naming import REJECTS
from reservoir.progress import note
from reservoir.project import Project, open_project
from reservoir.query.sql import listed, name
from reservoir_console.output import print_grid
from reservoir_deploy.jars import class_path

_SESSION = {
    **{key: value for key, value in Spark.settings.items() if key.startswith("spark.")},
    "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
    "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
    "spark.databricks.delta.snapshotPartitions": "2",
    "spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS",
    "spark.hadoop.parquet.page.verify-checksum.enabled": "true",
}
_DAYS = {"flights": "2013-03-31", "nested": "2024-01-05"}


@dataclass(frozen=True)
class Read:
    table: str
    where: str = "true"  # the same text for both engines
    shown: str = "*"  # the query's columns, in DuckDB's SQL over those that Spark finds


@dataclass(frozen=True)
class Outcome:
    stage: str
    lake: str
    table: str
    where: str
    rows: int
    difference: str | None


@click.command()
@size_option("--copies", 2, "The size of the flights and nested workloads.")
@keep_option
@output_option
def spark_reads(copies: int, keep: Path | None, output: Path | None) -> None:
    """Compare what Spark and Reservoir read from the same tables. Exits with 1 on any difference."""
    with scratch_project(keep) as project, scratch_folder() as folder, scratch_hdfs() as hdfs:
        lakes, reads = _write_tables(project, {"disk": str(folder / "lake"), "HDFS": hdfs}, copies)
        outcomes = list(_compare("as written", lakes, reads))
        for lake in lakes.values():
            note(run_reservoir(lake, "table", "compact"))
        outcomes += _compare("compacted", lakes, reads)
    save(outcomes, output)
    cells = [[*astuple(one)[:4], f"{one.rows:,}", one.difference or "none"] for one in outcomes]
    print_grid(["stage", "lake", "table", "where", "rows", "difference"], cells, right=[4])
    if differing := [one for one in outcomes if one.difference]:
        raise ReservoirError(f"Spark and Reservoir differ in {len(differing)} of {len(outcomes)} reads.")


def _write_tables(
    project: Project, uris: Mapping[str, str], copies: int
) -> tuple[dict[str, Project], list[Read]]:
    topics = {day: filled_topic(project, WORKLOADS[workload], copies) for workload, day in _DAYS.items()}
    changing = f"benchmark_awkward_{uuid.uuid4().hex[:6]}"
    declare_table(project, changing, "happened", "month")
    settings = open_project(project.root).settings
    lakes = {
        place: Project(project.root, replace(settings, lake=replace(settings.lake, uri=uri)))
        for place, uri in uris.items()
    }
    note("Writing the tables")
    for number in range(awkward.ROUNDS):
        awkward.send_round(project, changing, number)
        for lake in lakes.values():
            store_now(lake, changing)
    reads = [Read(changing, where, awkward.SHOWN) for where in ("true", *awkward.FILTERS)]
    reads.append(Read(changing + REJECTS, shown="* EXCLUDE (_schema_id, _deleted, _period)"))
    with scratch_folder() as folder:
        (folder / "odd.csv").write_text(awkward.ODD_CSV, encoding="utf-8")
        for lake in lakes.values():
            run_reservoir(lake, "load", folder / "odd.csv", "--table", "odd_names")
    reads.append(Read("odd_names", shown=awkward.ODD_SHOWN))
    for day, topic in topics.items():
        for lake in lakes.values():
            run_reservoir(lake, "persist", topic.name, "--until-caught-up", "--workers", "2")
        one_day = f"{topic.event_time} BETWEEN TIMESTAMP '{day} 00:00:00' AND TIMESTAMP '{day} 23:00:00'"
        reads += [Read(topic.name), Read(topic.name, one_day)]
    return lakes, reads


def _compare(stage: str, lakes: Mapping[str, Project], reads: Sequence[Read]) -> Iterator[Outcome]:
    note(f"Spark reads the tables, {stage}")
    with scratch_folder() as folder:
        cases = [(place, read, folder / f"{place}-{at}") for place in lakes for at, read in enumerate(reads)]
        orders = [
            {"table": f"{lakes[place].lake_uri()}/{read.table}", "where": read.where, "into": str(into)}
            for place, read, into in cases
        ]
        _run_spark(next(iter(lakes.values())), orders, folder)
        for place, read, into in cases:
            ours = lakes[place].sql(f"SELECT * FROM {read.table} WHERE {read.where}", committed=True)
            yield Outcome(stage, place, read.table, read.where, len(ours), difference(ours, into, read.shown))


def _run_spark(project: Project, reads: Sequence[Mapping[str, str]], folder: Path) -> None:
    repository = project.settings.stack.maven_repository
    jars = [jar for pins in ("spark.pins", "delta.pins") for jar in class_path(JOBS / pins, repository)]
    job, log = folder / "job.json", folder / "output.log"
    job.write_bytes(msgspec.json.encode({"settings": _SESSION, "reads": reads}))
    command = Spark().running([JOBS / "delta_job.py", job], folder, os.pathsep.join(map(str, jars)))
    if measure(command, log).status:
        raise ReservoirError(f"Spark could not read a table. Its output ended:\n{ending(log, project)}")


def difference(ours: pa.Table, parquet_folder: Path, shown: str) -> str | None:
    """How our rows differ from those in a folder, in any order. Finding no rows proves nothing, so it counts."""
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as database:
        database.execute("SET TimeZone = 'UTC'")
        mine = database.from_arrow(ours)
        theirs = database.read_parquet(str(parquet_folder / "*.parquet")).project(shown)
        our_types, their_types = (
            set(zip(side.columns, map(str, side.types), strict=True)) for side in (mine, theirs)
        )
        if our_types != their_types:
            return f"only Reservoir has {our_types - their_types}, and only Spark {their_types - our_types}"
        theirs = theirs.project(listed(map(name, mine.columns)))
        missing, extra = len(mine.except_(theirs)), len(theirs.except_(mine))
    if missing or extra:
        return f"Spark lacks {missing:,} rows, and has {extra:,} others"
    return None if len(ours) else "neither found a row"
