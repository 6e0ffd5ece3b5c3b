"""What `table list` and `table show` say. Only the lag needs a broker."""

from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np
import pyarrow.compute as pc

from reservoir.errors import ReservoirError
from reservoir.lake.facts import Gap
from reservoir.lake.snapshot import Snapshot
from reservoir.lineage import Edge, Node, upstream
from reservoir.naming import REJECTS, table_settings
from reservoir.persist.marks import complete_until, reopened_key
from reservoir.project import Project
from reservoir.query.sql import name as quoted
from reservoir.upkeep.columns import ShownColumn, schema_changes, shown_columns
from reservoir.upkeep.tables import Positions, accepted_gaps, positions

REOPENED_LOOKUPS = 32  # each replays the log


@dataclass(frozen=True)
class Summary:
    name: str
    writer: str
    description: str | None
    version: int
    rows: int
    files: int
    bytes: int


@dataclass(frozen=True)
class Listing:
    tables: list[Summary]
    problems: list[str]  # one for each table that cannot be read


@dataclass(frozen=True)
class PeriodSize:
    period: str
    rows: int
    files: int
    bytes: int
    last_written: datetime


@dataclass(frozen=True)
class Position:
    epoch: int
    partition: int
    next_offset: int | None
    end_offset: int | None = None  # Kafka's, for the epoch that it holds
    lag: int | None = None


@dataclass(frozen=True)
class Reopened:
    period: str
    at: datetime


@dataclass(frozen=True)
class Details(Summary):
    uri: str
    event_time: str | None
    partition: str
    columns: list[ShownColumn]
    schema_changes: list[str]
    periods: list[PeriodSize]
    positions: list[Position]
    rejects: int
    gaps: list[Gap]
    lineage: list[Edge]
    complete_until: datetime | None
    reopened: list[Reopened]
    notes: list[str]


def list_tables(project: Project) -> Listing:
    listing = Listing([], [])
    for name in project.lake.names():
        try:
            if head := project.lake.table(name).open():
                listing.tables.append(_summary(project, head))
        except ReservoirError as error:
            listing.problems.append(str(error))
    return listing


def show_table(project: Project, name: str) -> Details:
    """Counts are of stored rows, without the tail."""
    head = project.lake.existing(name)
    notes: list[str] = []
    periods, reached = _periods(head), positions(head)
    until = complete_until(head, table_settings(project.settings, name).lateness)
    return Details(
        **vars(_summary(project, head)),
        uri=head.folder.uri,
        event_time=head.facts.event_time,
        partition=head.facts.period,
        columns=shown_columns(head),
        schema_changes=list(schema_changes(head.facts.columns)),
        periods=periods,
        positions=_with_lag(project, head, reached, notes),
        rejects=_stored_rejects(project, head),
        gaps=accepted_gaps(head, reached),
        lineage=upstream(project, Node("table", name)),
        complete_until=None if until is None else moment(until * 1000),
        reopened=[] if until is None else _reopened(head, periods, until, notes),
        notes=notes,
    )


def _summary(project: Project, head: Snapshot) -> Summary:
    files = head.files
    rows, size = (pc.sum(files[key]).as_py() or 0 if files else 0 for key in ("num_records", "size_bytes"))
    description = table_settings(project.settings, head.name).description
    return Summary(head.name, head.facts.writer, description, head.version, rows, len(files), size)


def _periods(head: Snapshot) -> list[PeriodSize]:
    if not len(head.files):
        return []
    totals = [("num_records", "sum"), ("path", "count"), ("size_bytes", "sum"), ("modification_time", "max")]
    grouped = head.files.group_by("partition._period").aggregate(totals).sort_by("partition._period")
    columns = (grouped[key].to_pylist() for key in ["partition._period", *map("_".join, totals)])
    return [
        PeriodSize(period, rows or 0, files, size, moment(written))
        for period, rows, files, size, written in zip(*columns, strict=True)
    ]


def _with_lag(project: Project, head: Snapshot, reached: Positions, notes: list[str]) -> list[Position]:
    found = {place: Position(*place, offset) for place, offset in reached.items()}
    if not head.facts.topic:
        return []
    try:
        cluster = project.cluster()
        if (topic := cluster.describe(head.facts.topic)) is None:
            raise ReservoirError(f"Kafka no longer has topic {head.facts.topic}.")
        epoch = head.facts.with_topic_id(topic.id).topic_ids.index(topic.id)
        oldest = cluster.offsets(topic, "oldest")
        for number, end in cluster.offsets(topic, "stable").items():
            offset = reached.get((epoch, number))
            lag = max(0, end - (oldest[number] if offset is None else offset))
            found[epoch, number] = Position(epoch, number, offset, end, lag)
    except ReservoirError as error:
        notes.append(f"The lag is unknown. {error}")
    return [found[place] for place in sorted(found)]


def _stored_rejects(project: Project, head: Snapshot) -> int:
    if not head.facts.topic or not project.lake.table(head.name + REJECTS).snapshot():
        return 0
    counted = project.sql(f"SELECT count(*) FROM {quoted(head.name + REJECTS)}", committed=True)
    return int(counted[0][0].as_py())


def _reopened(head: Snapshot, periods: list[PeriodSize], until: float, notes: list[str]) -> list[Reopened]:
    """Marks cannot be listed, so this asks about the complete periods that were written to last."""
    begun = [each for each in periods if np.datetime64(each.period) < np.datetime64(int(until), "s")]
    likely = sorted(begun, key=lambda each: each.last_written)[-REOPENED_LOOKUPS:]
    if len(begun) > len(likely):
        notes.append(f"Only the {len(likely)} periods that were written to last were checked for late data.")
    marks = {each.period: head.mark(reopened_key(each.period)) for each in likely}
    return [Reopened(period, moment(mark)) for period, mark in sorted(marks.items()) if mark]


def moment(milliseconds: float) -> datetime:
    return datetime.fromtimestamp(round(milliseconds) / 1000, UTC)
