import os
import subprocess
import time
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from remote_lakes import RemoteLake
from reservoir.lake.table import Table
from reservoir.roles import Duty
from reservoir.upkeep.chores import Chores
from reservoir.upkeep.compaction import compact
from reservoir.upkeep.history import table_history
from reservoir.upkeep.sweeping import sweep
from reservoir.upkeep.verify import verify
from support import cli_command, wait_until
from topics import make_feed
from upkeep_support import DAY, HOUR, data_files, ids, small_files

WEEK = 7 * DAY


def backdate(paths, seconds):
    for path in paths:
        os.utime(path, (time.time() - seconds,) * 2)


@pytest.mark.parametrize("count", [3, 19, 25])  # tombstones in commits, in a checkpoint, and after one
@pytest.mark.parametrize(("history", "kept"), [(WEEK, WEEK), (1, HOUR)])
def test_replaced_files_go_only_after_the_history(offline_project, count, history, kept):
    table = small_files(offline_project, count - 1)
    backdate(Path(table.folder.uri).glob("_period=*/*"), 30 * DAY)
    compact(table, time.time(), thorough=True)

    sweep(table, history, time.time() + kept - 60)
    assert len(data_files(table)) == count
    sweep(table, history, time.time() + kept + 60)

    assert data_files(table) == set(table.open().paths)
    assert ids(offline_project) == list(range(count - 1))


def test_orphans_and_leftovers_go_after_two_days_and_strangers_stay(offline_project):
    table = small_files(offline_project, 1)
    names = ["_period=1970-01/orphan.parquet", f"_delta_log/.{9:020}.json.tmp.1", "_period=1970-01/notes.txt"]
    files = [Path(table.folder.uri, name) for name in names]
    for file in files:
        file.touch()

    assert sweep(table, 1, time.time() + 2 * DAY - 60) == 0
    assert sweep(table, WEEK, time.time() + 2 * DAY + 60) == 2
    assert [file.exists() for file in files] == [False, False, True]


def test_a_long_history_lengthens_deltas_retentions_and_spares_forgotten_files(offline_project):
    table, now = small_files(offline_project, 1), time.time()
    forgotten = Path(table.folder.uri, "_period=1970-01/replaced-ten-days-ago.parquet")
    forgotten.touch()
    backdate([forgotten], 20 * DAY)

    assert sweep(table, 90 * DAY, now) == 0
    head = table.open()
    assert sweep(table, 90 * DAY, now + 85 * DAY) == 1

    properties = head.handle.metadata().configuration
    assert properties["delta.deletedFileRetentionDuration"] == "interval 90 days"
    assert properties["delta.logRetentionDuration"] == "interval 90 days"
    assert "delta.setTransactionRetentionDuration" not in properties
    assert table.open().version == head.version


def test_the_log_is_cut_at_a_checkpoint_and_marks_and_history_survive(offline_project):
    table = small_files(offline_project, 45)
    log = Path(table.folder.uri, "_delta_log")
    backdate([path for path in log.glob("0*") if int(path.name[:20]) <= 30], 8 * DAY)

    sweep(table, WEEK, time.time())

    assert min(int(path.name[:20]) for path in log.glob("0*")) == 19
    assert ids(offline_project, "t at (version => 30)") == list(range(30))
    assert table_history(offline_project, "t", 100)[-1].version == 19
    assert verify(offline_project, "t").ok


def test_a_checkpoint_that_a_writer_missed_is_made(offline_project):
    table = small_files(offline_project, 22)
    log = Path(table.folder.uri, "_delta_log")
    for path in log.glob("*checkpoint*"):
        path.unlink()

    sweep(table, WEEK, time.time())

    assert [int(path.name[:20]) for path in log.glob("*.checkpoint.parquet")] == [22]


def test_an_idle_table_is_not_even_opened(offline_project, monkeypatch):
    table, opened, real = small_files(offline_project, 1), [], Table.open
    chores = Chores(offline_project, Duty())
    chores.round(time.time())
    monkeypatch.setattr(Table, "open", lambda self, *at: opened.append(self.name) or real(self, *at))

    chores.round(time.time() + 30)
    assert opened == []

    small_files(offline_project, 7)
    chores.round(time.time() + 60)
    assert len(table.open().files) == 1


def test_changed_tables_take_turns_unless_one_is_far_ahead(offline_project, monkeypatch):
    monkeypatch.setattr("reservoir.upkeep.chores.TURNS", 1)
    monkeypatch.setattr("reservoir.upkeep.chores.FAR_AHEAD", 2)
    visited, chores = [], Chores(offline_project, Duty())
    monkeypatch.setattr(
        "reservoir.upkeep.chores.compact", lambda t, *_, **__: visited.append(t.name) or compact(t, 0)
    )

    for turn, changed in enumerate(["abc", "ab", "acc", "a"]):
        for name in changed:
            small_files(offline_project, 1, name)
        chores.round(time.time() + turn)

    assert "".join(visited) == "abc" + "a" + "bc" + "a"


def test_a_broken_table_is_reported_and_holds_up_no_other(offline_project):
    broken, sound = (small_files(offline_project, 8, name) for name in ("a", "b__rejects"))
    file, problems = Path(broken.folder.uri, broken.open().paths[0]), {}
    content = file.read_bytes()
    file.unlink()
    chores = Chores(offline_project, Duty(report=problems.__setitem__))

    chores.round(time.time())
    assert file.name in problems["a"]
    assert len(sound.open().files) == 1

    file.write_bytes(content)
    chores.round(time.time() + HOUR)
    assert problems == {"a": None}


def test_a_foreground_persister_compacts_its_table(make_project):
    feed = make_feed(make_project)
    for number in range(8):
        feed.send_ids([number])
        feed.persist()

    with subprocess.Popen(cli_command(feed.project.root, "persist", feed.topic)) as persister:
        try:
            wait_until(lambda: len(feed.head().files) == 1)
        finally:
            persister.terminate()

    assert persister.returncode == 0
    assert feed.stored_ids() == list(range(8))


@pytest.mark.parametrize("store", ["hdfs", "s3"])
def test_upkeep_works_on_a_remote_lake(request, tmp_path, store):
    project = RemoteLake.on(request.getfixturevalue(store)).project(tmp_path)
    table, problems = small_files(project, 3), {}
    for leftover in ("_period=1970-01/orphan.parquet", f"_delta_log/.{9:020}.json.tmp.1"):
        with table.folder.create(leftover) as sink:
            pq.write_table(pa.table({"id": [9]}), sink)
    chores = Chores(project, Duty(report=problems.__setitem__))

    for later in (2 * HOUR, 2 * HOUR + 30, 2 * HOUR + 60):
        chores.round(time.time() + later)
    assert (len(table.open().files), len(data_files(table))) == (1, 5)
    chores.round(time.time() + 8 * DAY)

    assert problems == {}
    assert data_files(table) == set(table.open().paths)
    assert not any(".tmp" in entry.path for entry in table.folder.list("_delta_log"))
    assert ids(project) == [0, 1, 2]
    assert table_history(project, "t", 1)[0].note == "compacted 3 files into 1"
    assert verify(project, "t").ok
    table.folder.filesystem.delete_file(table.open().paths[0])
    assert verify(project, "t").faults == {"file": 1}
