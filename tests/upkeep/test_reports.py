import time
from datetime import UTC, datetime

import pytest

from reservoir.errors import ReservoirError
from reservoir.upkeep.history import table_history
from reservoir.upkeep.reports import show_table
from reservoir.upkeep.tables import is_complete
from support import run_cli
from topics import TIME, field, make_feed, record_schema
from upkeep_support import HOUR, load_csv, report


def test_show_and_history_say_what_happened_to_the_schema(make_project):
    feed = make_feed(make_project, 'description = "Sales"')
    feed.send({"amt": 1, "code": 1}, b"junk", schema=record_schema(amt="long", code="long"))
    feed.persist()
    changed = record_schema(amount=field("long", aliases=["amt"]), code="string", shop="string")
    feed.send({"amount": 2, "code": "a", "shop": "s"}, schema=changed)
    feed.persist()
    feed.send(None)

    shown = report(feed.project, "show", feed.table)

    assert (shown["description"], shown["rows"], shown["files"], shown["rejects"]) == ("Sales", 2, 2, 1)
    assert [tuple(column.values()) for column in shown["columns"]] == [
        ("amount", "BIGINT", ["amt"]),
        ("code", "BIGINT", []),
        ("code__string", "VARCHAR", []),
        ("shop", "VARCHAR", []),
    ]
    assert shown["positions"] == [{"epoch": 0, "partition": 0, "next_offset": 3, "end_offset": 4, "lag": 1}]
    assert "`code` came as long (schema" in run_cli(feed.project.root, "table", "show", feed.table).stdout
    history = table_history(feed.project, feed.table, 100)
    assert [entry.version for entry in history] == list(range(shown["version"], -1, -1))
    [change] = [entry for entry in history if "renamed from `amt`" in entry.note]
    assert "added `shop`" in change.note
    assert "incompatible" in change.note
    assert table_history(feed.project, feed.table, shown["version"] - change.version + 1)[-1] == change


def test_an_interval_completes_after_the_lateness_and_late_data_reopens_it(make_project):
    feed, timed = make_feed(make_project, 'event_time = "at"'), record_schema(at=TIME)
    january, february = (datetime(2020, month, 5, tzinfo=UTC) for month in (1, 2))
    assert not is_complete(feed.project, feed.table, january)
    feed.send({"at": january}, {"at": february}, schema=timed)
    feed.persist()

    assert is_complete(feed.project, feed.table, time.time() - 2 * HOUR)
    assert is_complete(feed.project, feed.table, datetime(2020, 3, 1))
    assert not is_complete(feed.project, feed.table, time.time() - HOUR / 2)
    assert show_table(feed.project, feed.table).reopened == []

    feed.send({"at": january}, schema=timed)
    feed.persist()

    shown = show_table(feed.project, feed.table)
    assert [each.period for each in shown.reopened] == ["2020-01"]
    assert [(each.period, each.rows) for each in shown.periods] == [("2020-01", 2), ("2020-02", 1)]


def test_loaded_tables_need_no_stack(offline_project):
    load_csv(offline_project, "empty.csv", "id,x\n")
    assert show_table(offline_project, "t").rows == 0
    load_csv(offline_project, "a.csv", "id,x\n1,1\n")
    load_csv(offline_project, "b.csv", "id,x\n2,1\n")

    assert report(offline_project, "compact") == [
        {"table": "t", "files_removed": 2, "files_added": 1, "rows": 2}
    ]
    [listed] = report(offline_project, "list")
    assert (listed["name"], listed["writer"], listed["rows"], listed["files"]) == ("t", "load", 2, 1)
    assert report(offline_project, "history", "t", "--limit", 1)[0]["note"] == "compacted 2 files into 1"
    assert len(show_table(offline_project, "t").lineage) == 3
    with pytest.raises(ReservoirError, match="No topic writes table t"):
        is_complete(offline_project, "t", 0)
