import json
import os

import pytest

from granting import User
from remote_lakes import RemoteLake, query, refusal
from reservoir import ReservoirError
from reservoir.access.principal import TOKEN_HOLDER
from reservoir.lake.storage import check_lake
from reservoir.loading import find_inputs, load
from reservoir.project import open_project
from reservoir.query.engine import run_query
from reservoir.query.scans import cache_folder
from support import run_cli
from topics import field, make_feed, nested, record_schema

BY_MONTH = ("--table", "sales", "--event-time", "day", "--partition", "month")
TOTAL = "select count(*) as n, sum(amount)::int as total from sales"


def load_sales(project, file):
    load(
        project, find_inputs(str(file), {}), "sales", event_time="day", partition="month", on_change="append"
    )


def cached(project):
    return [file for file in cache_folder(project).rglob("*") if file.is_file()]


def test_a_file_is_loaded_once_replaced_and_still_seen_in_the_past(lake, sales, tmp_path):
    project = lake.project(tmp_path)
    run_cli(project.root, "load", sales, *BY_MONTH)
    first = project.lake.existing("sales").version
    assert load(project, find_inputs(str(sales), {}), "sales").already_loaded == 1

    sales.write_text("amount,day\n100,2024-01-01\n")
    run_cli(project.root, "load", sales, *BY_MONTH, "--replace")

    assert query(project, f"{TOTAL} union all {TOTAL} at (version => {first}) order by n") == [
        {"n": 1, "total": 100},
        {"n": 12, "total": 66},
    ]
    assert project.sql(f"{TOTAL} at (timestamp => now())").to_pylist() == [{"n": 1, "total": 100}]
    assert not (project.root / "data" / "lake").exists()
    with pytest.raises(ReservoirError, match=r"no table or view named sale\. Did you mean `sales`"):
        project.sql("from sale")


def test_a_topic_is_stored_with_its_rejects_and_queried_with_its_tail(lake, make_project):
    feed = make_feed(make_project, more=lake.toml)
    feed.send({"id": 0}, b"\0broken", {"id": 1})
    run_cli(feed.project.root, "persist", feed.topic, "--until-caught-up")
    feed.send({"id": 2}, b"\0broken too")

    assert query(feed.project, f"select max(id) as id from {feed.table}", "--committed") == [{"id": 1}]
    assert feed.ids() == [0, 1, 2]
    assert feed.values("select _offset from {t}__rejects", committed=True) == [(1,)]
    assert feed.values("select _offset from {t}__rejects order by 1") == [(1,), (4,)]
    feed.persist()
    assert feed.ids(committed=True) == feed.ids() == [0, 1, 2]


def test_a_query_larger_than_the_cache_gives_the_same_rows(lake, make_project):
    feed = make_feed(make_project, more=lake.toml)
    tags = {"type": "map", "values": "long"}
    feed.send({"id": 1, "at": {"x": 1}}, schema=record_schema(id="long", at=nested("At", x="int")))
    feed.persist()
    wider = record_schema(id="long", at=nested("At", x="int", y=field("int", default=7)), tags=tags)
    feed.send({"id": 2, "at": {"x": 2, "y": 3}, "tags": {"a": 1}}, schema=wider)
    feed.persist()
    feed.send({"id": 3, "at": {"x": 4, "y": 5}, "tags": {}}, schema=wider)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RESERVOIR_QUERY_CACHE", "1KB")
        small = open_project(feed.project.root)
        joined = query(small, f"select count(*) as n from {feed.table} a, {feed.table} b where a.id < b.id")
    sql = f"select * from {feed.table} order by id"

    direct = small.sql(sql)

    assert not cached(small)
    assert joined == [{"n": 3}]
    assert direct["at"].to_pylist() == [{"x": 1, "y": 7}, {"x": 2, "y": 3}, {"x": 4, "y": 5}]
    assert direct.equals(feed.project.sql(sql))
    assert len(cached(small)) == 2


def test_a_query_larger_than_the_cache_may_stop_early_or_come_over_http(s3, sales, tmp_path):
    project = RemoteLake.on(s3).project(tmp_path, '[query]\ncache = "1KB"\n')
    load_sales(project, sales)

    assert len(query(project, "select amount from sales limit 1")) == 1
    with run_query(project, TOTAL, TOKEN_HOLDER) as result:
        assert result.arrow().to_pylist() == [{"n": 12, "total": 66}]
    (alice := User(project)).gets("sales", where="amount > 9")
    assert alice.rows(TOTAL) == [{"n": 2, "total": 21}]


def test_the_cache_takes_only_matching_files_and_drops_the_oldest(s3, sales, tmp_path):
    lake = RemoteLake.on(s3)
    load_sales(writer := lake.project(tmp_path), sales)
    largest = max(writer.lake.existing("sales").files["size_bytes"].to_pylist())
    project = lake.project(tmp_path, f'[query]\ncache = "{2 * largest}B"\n')

    for month in (1, 2, 3):
        assert project.sql(f"{TOTAL} where day = '2024-0{month}-15'")["n"].to_pylist() == [4]
        for file in cached(project):
            os.utime(file, (0, file.stat().st_mtime - 7200))

    assert sorted(file.parent.name for file in cached(project)) == ["_period=2024-02", "_period=2024-03"]


@pytest.mark.parametrize("cache", ["1KB", "1GB"])
def test_a_damaged_file_is_named_and_never_cached(s3, sales, tmp_path, cache):
    project = RemoteLake.on(s3).project(tmp_path, f'[query]\ncache = "{cache}"\n')
    load_sales(project, sales)
    head = project.lake.existing("sales")
    with head.folder.create(head.paths[0]) as sink:
        sink.write(b"PAR1")

    assert head.paths[0] in refusal(project, "query", TOTAL)
    assert head.paths[0] not in "".join(map(str, cached(project)))


def test_tables_are_listed_compacted_and_verified(lake, sales, tmp_path):
    project = lake.project(tmp_path)
    load_sales(project, sales)
    sales.write_text("amount,day\n1,2024-01-01\n")
    load_sales(project, sales)

    def table(*args):
        return run_cli(project.root, "table", *args).stdout

    assert "sales" in table("list")
    table("compact", "sales")
    assert json.loads(table("show", "sales", "--json"))["rows"] == 13
    assert "compact" in table("history", "sales").lower()
    table("verify", "sales")
    head = project.lake.existing("sales")
    assert len(head.paths) == 3
    assert project.sql(TOTAL).to_pylist() == [{"n": 13, "total": 67}]

    head.folder.filesystem.delete_file(head.paths[0])
    done = run_cli(project.root, "table", "verify", "sales", check=False)
    assert done.returncode == 1
    assert f"{head.paths[0]} is missing" in " ".join((done.stdout + done.stderr).split())


def test_the_doctor_tries_the_lake_and_leaves_no_file(lake):
    found = check_lake(lake.folder)

    assert "writable" in found and "atomic" in found
    assert ("dfs.datanode.synconclose=true" in found) == lake.uri.startswith("hdfs")
    assert lake.folder.list() == []


def test_the_doctor_tries_a_local_lake_too(offline_project):
    assert "writable" in check_lake(offline_project.lake.folder)
    assert offline_project.lake.folder.list() == []


def test_other_users_of_hdfs_can_read_neither_rows_nor_log(hdfs, sales, tmp_path):
    lake = RemoteLake.on(hdfs)
    load_sales(project := lake.project(tmp_path), sales)
    table = f"/webhdfs/v1{lake.uri.removeprefix(hdfs.uri)}/sales"
    paths = [file.path for file in (lake.folder / "sales").list(recursive=True) if file.is_file]

    assert {
        hdfs.get(f"{table}/{path}", op="GETFILESTATUS")["FileStatus"]["permission"] for path in paths
    } == {"600"}
    assert "ermission denied" in refusal(project, "query", TOTAL, env={"HADOOP_USER_NAME": "colleague"})
