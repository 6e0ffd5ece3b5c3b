import math
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path

import pyarrow as pa
import pytest

from reservoir.errors import ReservoirError
from reservoir.lake import table as protocol
from reservoir.upkeep import compaction
from reservoir.upkeep.compaction import FILE_SIZE, File, compact, plan
from reservoir.upkeep.verify import verify
from upkeep_support import DAY, actions, append, ids, load_csv, small_files


def thorough(table):
    return compact(table, time.time(), thorough=True)


def test_compaction_keeps_every_value_across_schema_changes(offline_project):
    def nested(**fields):
        return pa.map_(pa.string(), pa.list_(pa.struct(fields)))

    late, instant = datetime(9999, 12, 31, tzinfo=UTC), pa.timestamp("us", "UTC")
    first = {
        "id": [1, 2],
        "until": pa.array([2**63 - 1, -(2**63) + 1], instant),
        "deep": pa.array([[("k", [{"a": 1}, None])], None], nested(a=pa.int64())),
    }
    second = {
        "id": ["three"],
        "until": pa.array([late], instant),
        "deep": pa.array([[("k", [{"b": "x"}])]], nested(b=pa.string())),
        "new": [float("nan")],
    }
    table = [append(offline_project, values) for values in (first, second)][-1]
    sql = "select t::varchar as whole from t order by _epoch, _offset"
    before = offline_project.sql(sql)

    done = thorough(table)

    assert (done.files_removed, done.files_added, done.rows) == (2, 1, 3)
    assert offline_project.sql(sql) == before
    append(offline_project, {"id": [4], "until": pa.array([0], instant)})
    assert ids(offline_project, "t where until > '9999-12-31 12:00:00Z'") == [1]
    assert verify(offline_project, "t").ok


def test_stream_readers_are_told_that_no_data_changed(offline_project):
    table = small_files(offline_project, 3)
    thorough(table)

    logged = actions(table, table.open().version)

    flags = [action[kind]["dataChange"] for action in logged for kind in ("add", "remove") if kind in action]
    assert flags == [False] * 4
    assert table.open().files.select(["min.id", "max.id"]).to_pylist() == [{"min.id": 0, "max.id": 2}]


def test_a_busy_period_waits_for_eight_files_and_a_quiet_one_does_not(offline_project):
    table = small_files(offline_project, 7)

    assert compact(table, time.time()).files_removed == 0
    assert compact(table, time.time() + DAY).files_removed == 7


@pytest.mark.parametrize("pause", [30, 2 * 3600])
def test_a_row_is_rewritten_a_logarithmic_number_of_times(pause):
    print("seed", seed := random.randrange(2**32))
    draw, files, rewritten, total, count = random.Random(seed), [], 0, 0, 5000
    for number in range(count):
        total += (rows := draw.randint(1, 2000))
        files.append(File(str(number), "p", rows * 100, rows, number * pause, (0, number)))
        small = [file for file in files if file.size < FILE_SIZE // 2]
        for merge in list(plan(small, (number + 0.9) * pause, thorough=False)):
            rewritten += (rows := sum(file.rows for file in merge))
            files = [file for file in files if file not in merge]
            files.append(File(f"{merge[0].path}+", "p", rows * 100, rows, number * pause, merge[0].first))
        assert len(files) < 60

    assert rewritten <= total * math.log2(count)
    assert max(file.size for file in files) <= FILE_SIZE


def test_files_stay_below_the_size_and_rows_are_regrouped(offline_project, monkeypatch):
    table = small_files(offline_project, 9)
    monkeypatch.setattr(compaction, "FILE_SIZE", int(3.5 * table.open().files["size_bytes"][0].as_py()))
    monkeypatch.setattr(compaction, "BUFFER", 1)

    assert compact(table, time.time()).files_added == 3
    assert sorted(table.open().files["min.id"].to_pylist()) == [0, 3, 6]
    assert ids(offline_project) == list(range(9))


@pytest.mark.parametrize("moment", ["before the check", "between check and commit"])
def test_rows_that_a_load_replaced_meanwhile_stay_gone(offline_project, monkeypatch, moment):
    load_csv(offline_project, "a.csv", "id,x\n1,1\n")
    load_csv(offline_project, "b.csv", "id,x\n2,1\n")
    owner, name = (compaction, "stage_parts") if moment == "before the check" else (protocol, "_publish")
    real = getattr(owner, name)

    def interrupted(*args):
        monkeypatch.setattr(owner, name, real)
        load_csv(offline_project, "a.csv", "id,x\n3,1\n", on_change="replace")
        return real(*args)

    monkeypatch.setattr(owner, name, interrupted)
    thorough(table := offline_project.lake.table("t"))

    assert ids(offline_project) == [2, 3]
    assert len(table.open().files) == 1
    assert verify(offline_project, "t").ok


def test_two_compactions_and_a_tireless_writer_all_get_through(offline_project):
    table, finished = small_files(offline_project, 1), threading.Event()

    def keep_compacting():
        merged = 0
        while not finished.is_set():
            merged += compact(table, time.time()).files_removed
        return merged

    with ThreadPoolExecutor(2) as threads:
        rivals = [threads.submit(keep_compacting) for _ in range(2)]
        try:
            for number in range(1, 30):
                append(offline_project, {"id": [number]})
        finally:
            finished.set()

    assert sum(rival.result() for rival in rivals) >= 8
    assert ids(offline_project) == list(range(30))


def test_a_file_that_lost_rows_is_not_merged_away(offline_project):
    append(offline_project, {"id": [1]})
    table = append(offline_project, {"id": [2, 3]})
    short, long = (
        Path(table.folder.uri, path.as_py()) for path in table.open().files.sort_by("num_records")["path"]
    )
    long.write_bytes(short.read_bytes())

    with pytest.raises(ReservoirError, match="holds 1 rows, but the log says 2"):
        thorough(table)
    assert len(table.open().files) == 2
