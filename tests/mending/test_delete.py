"""`table delete`."""

import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow as pa
import pytest
from deltalake import DeltaTable

from reservoir.errors import ReservoirError
from reservoir.lake import table as lake_table
from reservoir.lake.files import stage
from reservoir.lake.rows import file_schema
from reservoir.lake.table import Commit, Superseded
from reservoir.persist.group import persist_forever
from reservoir.project import open_project
from reservoir.roles import Duty
from reservoir.upkeep.compaction import compact
from reservoir.upkeep.deleting import delete_rows
from reservoir.upkeep.history import table_history
from reservoir.upkeep.rejects import replay
from reservoir.upkeep.verify import verify
from support import run_cli, wait_until
from topics import make_feed
from upkeep_support import append, ids, load_csv, report, small_files


def delete(project, where, table="t"):
    return delete_rows(project, table, where, accept=True)


def test_a_preview_changes_nothing_and_yes_deletes_from_files_and_tail(make_project):
    feed = make_feed(make_project, partitions=2)
    feed.send_ids(range(6))
    feed.persist()
    feed.send_ids(range(6, 10), partition=1)
    version, command = feed.head().version, ["delete", feed.table, "--where", "id % 2 = 1"]

    preview = run_cli(feed.project.root, "table", *command).stdout
    assert "would delete 5 row(s)" in preview
    assert "2 of them from its tail" in preview
    assert feed.head().version == version

    done = report(feed.project, *command, "--yes")
    feed.send_ids([11])

    assert (done["rows"], done["in_tail"], done["deleted"]) == (5, 2, True)
    assert feed.settled("select id from {t} order by id") == [(0,), (2,), (4,), (6,), (8,), (11,)]
    verdict = verify(feed.project, feed.table)
    assert (verdict.ok, verdict.rows, verdict.deleted, verdict.records_compared) == (True, 6, 5, 11)


def test_a_table_that_is_all_tail_can_be_deleted_from(make_project):
    feed = make_feed(make_project)
    feed.send_ids(range(3))

    assert delete(feed.project, "id = 1", feed.table).rows == 1

    assert feed.settled("select id from {t} order by id") == [(0,), (2,)]


def test_a_running_persister_goes_on_beside_deletions(make_project):
    feed, duty = make_feed(make_project, more='[persist]\ncommit_interval = "100ms"'), Duty()
    with ThreadPoolExecutor(1) as thread:
        thread.submit(persist_forever, open_project(feed.project.root), duty, lambda topics: [feed.topic])
        try:
            feed.send_ids([0])
            wait_until(feed.stored_ids)
            for start in (1, 11, 21):
                feed.send_ids(range(start, start + 10))
                assert delete(feed.project, "id % 5 <> 0", feed.table).rows == 8
            feed.send_ids([31])
            wait_until(lambda: feed.stored_ids() == [*range(0, 31, 5), 31])
        finally:
            duty.stop.set()
    assert verify(feed.project, feed.table).ok


def test_a_replay_does_not_bring_back_a_reject_that_was_replayed_and_deleted(make_project):
    feed = make_feed(make_project, 'columns = { id = "long" }')
    feed.send(b'{"id": 1}', b'{"id": "x"}', b'{"id": "y"}')
    feed.persist()
    (feed.project.root / "reservoir.toml").write_text(
        (feed.project.root / "reservoir.toml").read_text().replace('columns = { id = "long" }', "")
    )
    feed.project = open_project(feed.project.root)
    assert replay(feed.project, feed.table).stored == 2

    delete(feed.project, "id__string = 'x'", feed.table)

    assert replay(feed.project, feed.table).stored == 0
    assert feed.values("select _offset from {t} order by 1") == [(0,), (2,)]
    assert feed.values("from {t}__rejects") == []
    assert verify(feed.project, feed.table).ok


def test_the_preview_says_when_an_older_version_becomes_current(make_project):
    feed = make_feed(make_project)
    for key, value in [("a", {"id": 1}), ("a", {"id": 2}), ("b", {"id": 3}), ("c", {"id": 4}), ("c", None)]:
        feed.send(value, key=key)

    revived = [
        delete_rows(feed.project, feed.table, where, accept=False).revived
        for where in ("id = 2", "id = 1", "id = 3", "_deleted", "id = 2 or _deleted")
    ]

    assert revived == [1, 0, 0, 1, 2]


def test_only_files_with_such_rows_are_rewritten_and_null_keeps_a_row(offline_project):
    table = append(offline_project, {"id": [1, 2, 3], "name": ["ada", "bob", None]})
    append(offline_project, {"id": [4], "name": ["ada"]})
    append(offline_project, {"id": [5], "name": ["eve"]})
    before = set(table.open().paths)

    assert delete(offline_project, "name <> 'ada'").rows == 2

    assert ids(offline_project) == [1, 3, 4]
    assert (len(before & set(table.open().paths)), len(table.open().paths)) == (1, 2)
    assert verify(offline_project, "t").deleted == 2


def test_other_readers_see_the_result_and_the_log_keeps_no_value(offline_project):
    table = append(offline_project, {"id": [1, 2], "name": ["ada", "secret-name"]})
    untouched = append(offline_project, {"id": [1]}, "other")

    delete(offline_project, "name = 'secret-name'")

    delta = DeltaTable(table.folder.uri)
    assert delta.to_pyarrow_table(engine="datafusion")["name"].to_pylist() == ["ada"]
    assert (delta.protocol().min_reader_version, delta.protocol().min_writer_version) == (1, 2)
    assert not any(b"secret" in file.read_bytes() for file in Path(table.folder.uri).glob("_d*/*"))
    assert table_history(offline_project, "t", 1)[0].note == "deleted 1 rows"
    formats = [each.open().handle.metadata().configuration["reservoir.format"] for each in (table, untouched)]
    assert formats == ["2", "1"]


def test_loading_a_file_again_never_brings_its_deleted_rows_back(offline_project):
    first = "id\n1\n2\n3\n"
    load_csv(offline_project, "a.csv", first)
    delete(offline_project, "id = 2")

    assert load_csv(offline_project, "a.csv", first).already_loaded == 1
    for _ in range(2):
        load_csv(offline_project, "a.csv", "id\n7\n8\n", on_change="replace")
        assert ids(offline_project) == [7, 8]
        load_csv(offline_project, "a.csv", first, on_change="replace")
        assert ids(offline_project) == [1, 3]
    verdict = verify(offline_project, "t")
    assert (verdict.ok, verdict.deleted) == (True, 1)


@pytest.mark.parametrize("first", ["compaction", "deletion"])
def test_a_deletion_and_a_compaction_that_publish_at_once_lose_and_revive_nothing(
    offline_project, monkeypatch, first
):
    table = small_files(offline_project, 4)
    delete(offline_project, "id = 0")
    rivals = {
        "compaction": lambda: compact(table, 0, thorough=True),
        "deletion": lambda: delete(offline_project, "id = 2"),
    }
    publish, waiting = lake_table._publish, [rivals.pop(first)]

    def overtaken(handle, commit):
        if waiting:
            waiting.pop()()
        publish(handle, commit)

    monkeypatch.setattr(lake_table, "_publish", overtaken)
    rivals.popitem()[1]()

    assert ids(offline_project) == [1, 3]
    assert verify(offline_project, "t").ok


def test_deletions_at_the_same_moment_are_all_recorded(offline_project):
    append(offline_project, {"id": list(range(8))})
    start = threading.Barrier(3)

    def one(number):
        start.wait()
        return delete(open_project(offline_project.root), f"id in ({number}, 7)").rows

    with ThreadPoolExecutor(3) as threads:
        assert sum(threads.map(one, range(3))) == 4

    verdict = verify(offline_project, "t")
    assert (ids(offline_project), verdict.ok, verdict.deleted) == ([3, 4, 5, 6], True, 4)


def test_a_commit_that_landed_unseen_is_reported_as_done(offline_project, monkeypatch):
    append(offline_project, {"id": [1, 2]})
    commit = lake_table.Table.commit

    def unheard(table, change):
        commit(table, change)
        raise Superseded("an attempt of our own landed")

    monkeypatch.setattr(lake_table.Table, "commit", unheard)

    assert delete(offline_project, "id = 1").rows == 1


def test_verify_finds_a_deleted_row_that_is_back(offline_project):
    table = append(offline_project, {"id": [1, 2]})
    before = table.open()
    delete(offline_project, "id = 1")
    rows = pa.concat_tables(before.row_groups(before.paths[0], 2)).slice(0, 1)
    files = stage(table.folder, before.facts, rows.cast(file_schema(before.facts.columns)).to_batches())
    table.commit(Commit(before.table_id, {}, {}, files))

    assert verify(offline_project, "t").faults == {"revived": 1}


def test_a_condition_may_read_other_tables(offline_project):
    append(offline_project, {"id": [1, 2, 3]})
    append(offline_project, {"id": [2]}, "bad")

    delete(offline_project, "id in (select id from bad) or id = (select max(id) from t) -- both")

    assert ids(offline_project) == [1]


@pytest.mark.parametrize(
    ("table", "where", "words"),
    [
        ("t", "", "needs one condition"),
        ("t", "id = 1; select 1", "needs one condition"),
        ("t", "id = 1) or (true", "needs one condition"),
        ("t", "id", "not true or false"),
        ("t", "idd = 1", "idd"),
        ("t", "id = 'x'", "Conversion"),
        ("tt", "true", "no table tt"),
        ("t__rejects", "true", "Delete from t"),
        ("t_current", "true", "Delete from t"),
        ("shown", "true", "tables that it reads"),
    ],
)
def test_a_mistake_is_refused_and_changes_nothing(offline_project, table, where, words):
    version = append(offline_project, {"id": [1, 2]}).open().version
    (offline_project.root / "views").mkdir(exist_ok=True)
    (offline_project.root / "views/shown.sql").write_text("from t")

    with pytest.raises(ReservoirError, match=words):
        delete(offline_project, where, table)

    assert offline_project.lake.existing("t").version == version


def test_a_table_can_lose_all_its_rows_and_go_on(offline_project):
    append(offline_project, {"id": [1, 2]})

    assert [delete(offline_project, "true").rows for _ in range(2)] == [2, 0]

    assert (ids(offline_project), verify(offline_project, "t").deleted) == ([], 2)
    append(offline_project, {"id": [3]})
    assert (ids(offline_project), verify(offline_project, "t").ok) == ([3], True)
