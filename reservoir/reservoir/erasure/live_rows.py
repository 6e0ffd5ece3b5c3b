"""Removes the rows that pass a test from a table's newest version, and from that of its rejects."""

from contextlib import suppress

import pyarrow as pa

from reservoir.erasure.table_files import Test, live_paths, places
from reservoir.errors import StackStopped, Unavailable
from reservoir.lake.rejects import table_epochs
from reservoir.lake.rows import POSITION
from reservoir.lake.table import Superseded
from reservoir.naming import REJECTS, table_of, topic_of
from reservoir.persist.catch_up import catch_up
from reservoir.project import Project
from reservoir.query.relations import Relations
from reservoir.query.sql import listed, name
from reservoir.roles import Duty
from reservoir.upkeep.cutting import Cutter, ranges_near
from reservoir.upkeep.removal import RACES, commit_cut, ranges_of, remove_positions, workspace


def store_tail(project: Project, table: str) -> None:
    """So that all which Kafka holds now is in files, rejects too. It does nothing while the stack is down."""
    head = project.lake.table(table).snapshot()
    if head and not head.facts.topic:
        return
    with suppress(StackStopped):
        cluster = project.cluster()
        title = head.facts.topic if head else topic_of(project.settings, table, cluster.topic_names())
        if title and table_of(project.settings, title) == table and (topic := cluster.describe(title)):
            catch_up(project, Duty(), title, cluster.offsets(topic, "stable"), lambda count: None)


def remove_rows(project: Project, table: str, test: Test, columns: list[str] | None = None) -> int:
    """Returns how many went. A job's table goes on warning that it is out of date."""
    for _ in range(RACES):
        head = project.lake.existing(table)
        if not len(doomed := places(head, live_paths(head), test, columns)):
            return 0
        with workspace(project, table) as database, suppress(Superseded):
            database.register("doomed", doomed)
            return remove_positions(
                project, database, head, "FROM doomed", "purged {rows:,} rows", settles=False
            )
    raise _busy(table)


def stored_rejects(project: Project, table: str, test: Test) -> pa.Table | None:
    """The places of those that pass the test."""
    rejects = project.lake.table(table + REJECTS).snapshot()
    return places(rejects, live_paths(rejects), test) if rejects else None


def remove_rejects(project: Project, table: str, test: Test, verb: str) -> None:
    """They are recorded as deleted. A row that a replay has made of one stays."""
    for _ in range(RACES):
        if not (doomed := stored_rejects(project, table, test)):
            return
        head, rejects = project.lake.existing(table), project.lake.existing(table + REJECTS)
        with workspace(project, table) as database, suppress(Superseded):
            database.register("doomed", doomed)
            epochs = listed(map(str, table_epochs(rejects.facts, head.facts).items())) or "(-1, -1)"
            shown = Relations(project, database, committed=True, prune=False).prepared(f"""
                SELECT {listed(POSITION)}, '' AS _period FROM {name(table + REJECTS)} SEMI JOIN (
                    SELECT ours AS _epoch, _partition, _offset
                    FROM doomed JOIN (VALUES {epochs}) epochs(_epoch, ours) USING (_epoch)
                ) USING ({listed(POSITION)})
            """)
            database.execute(f"CREATE TABLE shown AS {shown}")
            database.commit()
            if database.sql("FROM shown LIMIT 1").fetchall():
                remove_positions(
                    project, database, head, "FROM shown", f"{verb} rejects", expiry=verb == "expired"
                )
            else:
                cutter = Cutter(ranges_near(database, ranges_of(database, "FROM doomed")))
                own = project.lake.table(rejects.name)
                commit_cut(own, rejects, cutter, {}, f"{verb} {{rows:,}} rejects", lambda now: ({}, {}))
    raise _busy(table)


def _busy(table: str) -> Unavailable:
    return Unavailable(f"Others keep deleting from table {table}. Try again.")
