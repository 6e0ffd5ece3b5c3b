"""A user's SQL runs in a process of its own, within limits."""

import socket
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import psutil
import pyarrow as pa
import pytest

from granting import User, answer, with_access
from reservoir.access.principal import OWNER, TOKEN_HOLDER
from reservoir.errors import Forbidden, ReservoirError, Unavailable
from reservoir.query.engine import run_query
from reservoir.query.workers import WORKERS
from vaults import day, load_rows

ENDLESS = "select count(*) from range(1000000000000000) where hash(range) = 9"


def worker_of(user):
    """The process that ran the user's last query."""
    with WORKERS.lend((user.project.root, user.name, None), user.project.settings.access) as worker:
        worker.reusable = True
        return psutil.Process(worker.process.pid)


def test_sql_reaches_no_file_and_no_listener_and_changes_nothing(project, alice, tmp_path):
    alice.gets("staff", columns=("id",))
    (tmp_path / "own.csv").write_text("word\nprivate\n")
    [stored] = (project.root / "data" / "lake" / "staff").glob("*/*.parquet")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        for sql in [
            f"from '{tmp_path}/own.csv'",
            f"from read_csv('{tmp_path}/own.csv')",
            f"from '{stored}'",
            f"from 'http://127.0.0.1:{listener.getsockname()[1]}/own.csv'",
            f"copy staff to '{tmp_path}/written.csv'",
            f"attach '{tmp_path}/written.db'",
            "load json",
            "set enable_external_access = true",
            "create table mine as select 1",
            "select 1; select 2",
            "select '\ud800'",
            "explain analyze from staff",
        ]:
            with pytest.raises(ReservoirError) as failure:
                alice.rows(sql)
            assert "private" not in str(failure.value)
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
    assert not list(tmp_path.glob("written*"))
    with pytest.raises(Forbidden, match="Spark"):
        alice.rows("from staff", engine="spark")


def test_each_user_has_a_process_with_no_secrets_that_can_open_nothing(project, alice, monkeypatch):
    monkeypatch.setenv("KAFKA_PASSWORD", "private")
    bob = User(project, "bob")
    assert alice.values("select 1") == bob.values("select 1") == [(1,)]

    process = worker_of(alice)
    assert process.pid != worker_of(bob).pid
    assert process.environ() == {}
    assert process.rlimit(psutil.RLIMIT_NOFILE) == (0, 0)
    process.kill()
    psutil.wait_procs([process])
    assert alice.values("select 2") == [(2,)]


def test_a_query_ends_at_its_time_limit_and_the_next_one_runs(project, alice):
    hurried = with_access(project, query_time="200ms", long_query_time="200ms")
    (project.root / "views" / "endless.sql").write_text(ENDLESS)
    alice.gets("endless")

    for sql, who in [(ENDLESS, alice.principal), ("from endless", alice.principal), (ENDLESS, TOKEN_HOLDER)]:
        with pytest.raises(ReservoirError, match=r"time limit of 0\.2 s"):
            answer(hurried, sql, who)
    assert alice.values("select 1") == [(1,)]


def test_memory_and_results_are_limited_and_streams_are_not_held(project, alice):
    load_rows(project, "big", pa.table({"n": range(400_000)}))
    alice.gets("big", columns=("n",))
    small = with_access(project, query_memory="64MB", result_size="1MB")

    with pytest.raises(ReservoirError, match="memory limit of 64 MB"):
        answer(small, "select count(distinct range::text) from range(1000000000)", alice.principal)
    for sql in ("from big", "select n + 1 from big", "select repeat('x', 5000000)"):
        with pytest.raises(ReservoirError, match="limit of 1 MB"):
            answer(small, sql, alice.principal)
    assert answer(small, "select max(n) as n from big", alice.principal) == [{"n": 399_999}]
    for sql in ("from big", "select n + 1 from big"):
        assert len(answer(small, sql, alice.principal, limit=3)) == 3
        with run_query(project, sql, alice.principal) as result:
            assert 0 < len(result.batches().read_next_batch()) < 400_000


def test_one_user_cannot_take_every_turn(project, alice):
    bob, two = User(project, "bob"), with_access(project, queries=2)
    with run_query(two, "select 1", alice.principal):
        with pytest.raises(Unavailable, match="waiting"):
            answer(with_access(project, queries=2, query_time="50ms"), "select 1", alice.principal)
        assert answer(two, "select 1 as n", bob.principal) == [{"n": 1}]

    alice.gets("staff", columns=("id",))
    with ThreadPoolExecutor(6) as threads:
        counts = threads.map(lambda n: alice.values(f"select count(*) from staff where id > {n}"), range(6))
        assert [count for [(count,)] in counts] == [3, 2, 1, 0, 0, 0]


def test_answers_have_the_values_and_types_that_the_owner_gets(project, alice):
    row = {
        "flag": True,
        "x": float("nan"),
        "money": Decimal("1.50"),
        "raw": b"\0",
        "nothing": None,
        "born": date(1, 1, 1),
        "at": day(1),
        "local": datetime(2024, 1, 1),
        "clock": time(8),
        "span": timedelta(1),
        "deep": [{"a": [1]}],
        'odd "name", 東': "é",
    }
    fine = {"ns": pa.timestamp("ns"), "zoned": pa.timestamp("ns", UTC), "clock_ns": pa.time64("ns")}
    rows = pa.Table.from_pylist([row]).append_column(
        "pairs", pa.array([[("k", 1)]], pa.map_("string", "int64"))
    )
    for label, kind in fine.items():
        rows = rows.append_column(label, pa.array([1], kind))
    load_rows(project, "kinds", rows)
    alice.gets("kinds")

    for sql in [
        "from kinds",
        "from kinds where flag",
        "select typeof(columns(*)) from kinds",
        "select sum(1), 1 as a, 2 as a, '{\"a\": 1}'::json, 'a'::enum('a'), (1, 2), [1, 2]::int[2], null",
        "select '00000000-0000-0000-0000-000000000001'::uuid, union_value(a := 1), '101'::bit, '10:00:00+02'::timetz",
        "select timezone('Asia/Tokyo', \"at\"), 'ä' < 'b' collate de from kinds",
        "pivot kinds on flag in (true) using count(*) group by born",
    ]:
        assert alice.rows(sql) == answer(project, sql, OWNER), sql
