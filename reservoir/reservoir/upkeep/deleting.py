"""`table delete`: the rows that meet a condition leave a table's files and its tail, for good."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

import duckdb
import msgspec

from reservoir.catalog import view_files
from reservoir.errors import ReservoirError, Unavailable
from reservoir.lake.columns import KEY_FIELDS, find
from reservoir.lake.job_tables import is_publishing
from reservoir.lake.snapshot import Snapshot
from reservoir.lake.table import Commit, Superseded
from reservoir.naming import CURRENT, REJECTS, table_of, topic_of
from reservoir.project import Project
from reservoir.query.derived import current_rows, is_change_capture
from reservoir.query.formats import json_chunks
from reservoir.query.reading import Reading
from reservoir.query.relations import NO_KAFKA, ONLY_FILES, Relations
from reservoir.query.sql import name
from reservoir.roles import Duty
from reservoir.upkeep.removal import RACES, remove_positions, seen_to, workspace
from reservoir.upkeep.tables import positions
from reservoir.views import provider_of

DOOMED = '"doomed rows"'  # in a survey's database: `_epoch`, `_partition`, `_offset`, `_period` and `keyed`
_POSITION = "_epoch, _partition, _offset"
_SAMPLE = 5


@dataclass
class Deletion:
    table: str
    rows: int = 0
    in_tail: int = 0  # of those rows
    periods: dict[str, int] = field(default_factory=dict)
    revived: int = 0  # keys of which an older version becomes current
    sample: list[dict[str, Any]] = field(default_factory=list)  # only in a preview
    deleted: bool = False
    notes: list[str] = field(default_factory=list)


def delete_rows(project: Project, table: str, where: str, *, accept: bool) -> Deletion:
    """Delete the rows for which `where` is true now, all or none. Without `accept`, change nothing.

    What was made from them is not touched: see `following.py`.
    """
    for _ in range(RACES):
        with survey(project, table, where) as found, suppress(Superseded):
            deletion = found.described(with_sample=not accept)
            if accept and deletion.rows:
                found.delete()
            elif accept and (head := found.reading.head) and (marks := seen_to(project, head)):
                project.lake.table(table).commit(Commit(head.table_id, {}, marks, note="deleted no rows"))
            deletion.deleted = accept
            return deletion
    raise Unavailable(f"Others keep deleting from table {table}. Nothing was changed: try again.")


@contextmanager
def survey(project: Project, table: str, where: str) -> Iterator["Survey"]:
    """Judge each row once, tail included. A row stays if the condition is false or null for it."""
    with workspace(project, table) as database:
        relations = Relations(project, database, committed=False, prune=True)
        reading = _deletable(relations, table)
        if reading.head and reading.head.facts.job:  # its name shows no positions
            rows = f"({relations.rows(reading, reading.head.files)}) AS {name(table)}"
        else:
            rows = name(table)
        condition = _checked(relations, rows, where)
        select = f"SELECT {_POSITION}, _period, _key IS NOT NULL AS keyed FROM {rows} WHERE {condition}"
        database.execute(f"CREATE TABLE {DOOMED} AS {relations.prepared(select)}")
        database.commit()
        yield Survey(relations, reading)


@dataclass(frozen=True)
class Survey:
    """The rows that are to go. Their positions are in the table `DOOMED` of `relations.database`."""

    relations: Relations
    reading: Reading

    def described(self, with_sample: bool = False) -> Deletion:
        periods = dict(self._fetch(f"SELECT _period, count(*) FROM {DOOMED} GROUP BY ALL ORDER BY ALL"))
        deletion = Deletion(self.reading.name, sum(periods.values()), periods=periods)
        if NO_KAFKA in self.relations.notes:
            deletion.notes.append(
                "The project's Kafka is not running, so records that are not stored yet were not judged. "
                "If there are any, run this again after `reservoir up`."
            )
        if deletion.rows:
            deletion.in_tail = sum(count for _, _, _, count in self._in_tail(self.reading.head))
            deletion.revived = self._revived()
            deletion.sample = self._sample() if with_sample else []
        return deletion

    def delete(self, note: str = "deleted {rows:,} rows", *, expiry: bool = False) -> int:
        """Raises `Superseded` if the table was mended since the survey, which must then be made again."""
        project = self.relations.project
        head = self._with_tail_stored()
        if head.facts.job and is_publishing(project.lake, head.facts.job):
            raise Unavailable(
                f"Job {head.facts.job} is publishing a run. Wait for it, or finish it with "
                f"`reservoir job run {head.facts.job}`. Nothing was changed."
            )
        # A persister with other settings than ours may have put the tail's rows into other periods.
        period = "NULL" if self._in_tail(self.reading.head) else "_period"
        doomed = f"SELECT {_POSITION}, {period} AS _period FROM {DOOMED}"
        return remove_positions(project, self.relations.database, head, doomed, note, expiry=expiry)

    def all_rows(self) -> str:
        """SQL for the table as it was judged. Its own name may stand for only some of its files."""
        return self.relations.rows(self.reading, self.reading.head.files if self.reading.head else None)

    def _with_tail_stored(self) -> Snapshot:
        """The version that was judged, or the first one if there was none. The table now has all our rows."""
        from reservoir.persist.catch_up import catch_up

        project, table, head = self.relations.project, self.reading.name, self.reading.head
        if ends := {partition: end for _, partition, end, _ in self._in_tail(head)}:
            names = project.cluster().topic_names()
            topic = head.facts.topic if head else topic_of(project.settings, table, names)
            assert topic
            if (other := table_of(project.settings, topic)) != table:
                raise ReservoirError(
                    f"The settings now store topic {topic} in table {other}, so the tail of {table} cannot be "
                    f"stored, nor deleted from. Restore [tables.{table}] first."
                )
            catch_up(project, Duty(), topic, ends, lambda count: None)
            now = project.lake.existing(table)
            if self._in_tail(now):
                raise Superseded(f"Table {table} was rewound, or its topic re-created.")
            return head or now
        assert head
        return head

    def _in_tail(self, head: Snapshot | None) -> list[tuple[int, int, int, int]]:
        """Each epoch and partition with doomed rows beyond this version, where those end, and their number."""
        if not self.reading.tail:
            return []
        epoch = self.reading.tail[0]["_epoch"][0].as_py()
        stored = {part: end for (of, part), end in (positions(head) if head else {}).items() if of == epoch}
        nexts = [stored.get(partition, 0) for partition in range(max(stored, default=0) + 1)]
        return self._fetch(f"""
            SELECT _epoch, _partition, max(_offset) + 1, count(*) FROM {DOOMED}
            WHERE _epoch = {epoch} AND _offset >= coalesce({nexts}[_partition + 1], 0) GROUP BY ALL
        """)

    def _revived(self) -> int:
        head, columns = self.reading.head, self.reading.columns
        captures = is_change_capture(columns)  # there, a row without a key may be a truncation
        if (head and not head.facts.topic) or not (
            captures or self._fetch(f"FROM {DOOMED} WHERE keyed LIMIT 1")
        ):
            return 0
        gone = f"FROM ({self.all_rows()}) SEMI JOIN {DOOMED} USING ({_POSITION})"
        keys = ["_key", *[KEY_FIELDS] * bool(find(columns, KEY_FIELDS))]
        touched = " OR ".join(f"{key} IN (SELECT {key} FROM ({gone}))" for key in keys)
        [(count,)] = self._fetch(f"""
            WITH was AS MATERIALIZED (FROM ({self.all_rows()}) WHERE {"true" if captures else touched}),
            will AS (FROM was ANTI JOIN {DOOMED} USING ({_POSITION}))
            SELECT count(*) FROM ({current_rows("will", columns)})
            ANTI JOIN ({current_rows("was", columns)}) USING ({_POSITION})
        """)
        return int(count)

    def _sample(self) -> list[dict[str, Any]]:
        first = f"FROM {DOOMED} ORDER BY {_POSITION} LIMIT {_SAMPLE}"
        rows = f"SELECT * EXCLUDE (_key, _headers) FROM ({self.all_rows()}) SEMI JOIN ({first}) USING ({_POSITION})"
        text = b"".join(json_chunks(self.relations.database.sql(f"{rows} ORDER BY {_POSITION}")))
        return msgspec.json.decode(text, type=list[dict[str, Any]])

    def _fetch(self, sql: str) -> list[Any]:
        return self.relations.database.sql(sql).fetchall()


def _deletable(relations: Relations, table: str) -> Reading:
    project = relations.project
    if table.endswith(REJECTS):
        raise ReservoirError(f"Rejects have no columns to judge. Delete from {table.removesuffix(REJECTS)}.")
    try:
        if reading := relations.reading(table):
            return reading
    except ReservoirError as error:  # a deletion cannot leave the tail out
        error.args = (str(error).removesuffix(ONLY_FILES),)
        raise
    if table.endswith(CURRENT) and relations.reading(plain := table.removesuffix(CURRENT)):
        raise ReservoirError(f"{table} is a view of table {plain}. Delete from {plain}.")
    if table in view_files(project) or provider_of(project, table):
        raise ReservoirError(
            f"{table} is a view, so its rows would come back. Delete from the tables that it reads, "
            "and it follows."
        )
    head = project.lake.existing(table)
    raise ReservoirError(f"Table {table} shows no rows to delete. To be rid of it, delete {head.folder.uri}.")


def _checked(relations: Relations, rows: str, where: str) -> str:
    """The condition as SQL that cannot reach beyond its own place."""
    try:
        duckdb.SQLExpression(where)
    except (duckdb.Error, UnicodeError, TypeError) as error:
        raise ReservoirError(f"--where needs one condition, such as `id = 7`. {error}") from None
    condition = f"(\n{where}\n)"
    [kind] = relations.binding(lambda: relations.database.sql(f"SELECT {condition} FROM {rows}")).types
    if kind.id != "boolean":
        raise ReservoirError(f"--where gives a {kind}, not true or false. Compare it, as in `id = 7`.")
    return condition
