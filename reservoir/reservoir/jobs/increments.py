"""How far a job has read its `incremental` tables. Each table that it writes keeps that as marks."""

import hashlib
from collections.abc import Mapping
from dataclasses import replace

from reservoir.jobs.graph import downstream
from reservoir.jobs.model import Job, Step
from reservoir.jobs.tables import REPLACED
from reservoir.lake.snapshot import Snapshot
from reservoir.project import Project
from reservoir.query.positions import Position
from reservoir.words import ModelError, Word

_PREFIX = "reservoir/job/source/{}/"


def position_marks(table: str, table_id: str, position: Position) -> dict[str, int]:
    partitions = max(position.offsets, default=-1) + 1
    numbers = {"id": _number(table_id), "version": position.version + 1, "rows": position.rows}
    numbers |= {"epoch": position.epoch + 1, "partitions": partitions}
    numbers |= {f"offset/{number}": position.offsets.get(number, 0) for number in range(partitions)}
    return {_PREFIX.format(table) + key: number for key, number in numbers.items()}


def has_read(holder: Snapshot, table: str) -> bool:
    return bool(holder.mark(_PREFIX.format(table) + "id"))


def _stored_position(holder: Snapshot | None, table: str, table_id: str) -> Position:
    """All rows of a table that was deleted and made again are new."""

    def mark(key: str) -> int:
        return (holder and holder.mark(_PREFIX.format(table) + key)) or 0

    if mark("id") not in (_number(table_id), _number("")):  # a tail can be read before its table exists
        return Position()
    offsets = {number: mark(f"offset/{number}") for number in range(mark("partitions"))}
    return Position(mark("version") - 1, mark("rows"), mark("epoch") - 1, offsets)


def _number(table_id: str) -> int:
    return int.from_bytes(hashlib.sha256(table_id.encode()).digest()[:7]) + 1


def start_position(
    project: Project, job: Job, step: Step, table: Word, table_id: str, ledger: Snapshot
) -> Position:
    """Where the tables that the step feeds have got to. The ledger speaks for a step that feeds none."""
    fed = {str(other.into): other for other in downstream(job, step) if other.into}
    heads = {name: project.lake.table(name).snapshot() for name in fed}
    reached = {name: _stored_position(head, table, table_id) for name, head in heads.items()}
    if not reached:
        return _stored_position(ledger, table, table_id)
    for name, head in heads.items():
        if (
            head
            and fed[name].mode == "append"
            and head.mark(REPLACED)
            and reached[name] == Position()
            and head.files
        ):
            raise ModelError(
                table,
                f"Table {name} was filled without `incremental`, so all rows of {table} would be appended again. "
                f"Delete {head.folder.uri} to fill it from the start, or use `mode: merge`.",
            )
    behind = min(reached, key=lambda name: reached[name].rows)
    _require_repeatable(table, behind, reached, fed)
    return reached[behind]


def _require_repeatable(
    table: Word, behind: str, reached: Mapping[str, Position], fed: Mapping[str, Step]
) -> None:
    """One step cannot give old rows to one table and only new ones to another, unless that one merges."""
    for name, position in reached.items():
        if position.rows > reached[behind].rows and fed[name].mode != "merge":
            raise ModelError(
                table,
                f"Table {behind} lacks rows of {table} that table {name} has had already. Feed {behind} from "
                f"an `incremental` step of its own, or delete {name} from the lake to fill both from the start.",
            )


def settled(position: Position, has_topic: bool) -> Position:
    """Only a topic's epoch is committed in parts, so others need no offsets."""
    if has_topic or not position.offsets:
        return position
    return replace(position, epoch=position.epoch + 1, offsets={})
