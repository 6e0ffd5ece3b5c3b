import json
import stat
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable

import reservoir
from reservoir import ReservoirError, loading
from reservoir.lake.table import Commit
from support import run_cli
from topics import make_feed


def load(project, path, content=None, table="t", **options):
    if content is not None:
        path.parent.mkdir(exist_ok=True)
        path.write_text(content)
    return loading.load(project, loading.find_inputs(str(path), {}), table, **options)


def values(project, sql):
    return [tuple(row.values()) for row in project.sql(sql).to_pylist()]


def test_loading_again_adds_nothing_even_under_another_name(offline_project, tmp_path):
    (tmp_path / "a.csv").write_text("id,seen,note\n1,2024-01-31 23:00,none\n2,2024-02-01 00:00,x\n")
    arguments = ["--table", "t", "--event-time", "seen", "--null", "none", "--json"]

    first = run_cli(offline_project.root, "load", tmp_path / "a.csv", *arguments)
    second = run_cli(
        offline_project.root, "load", (tmp_path / "a.csv").rename(tmp_path / "b.csv"), *arguments
    )

    assert [json.loads(run.stdout)["rows"] for run in (first, second)] == [2, 0]
    assert values(offline_project, "select id, note, _period, _epoch, _offset from t order by id") == [
        (1, None, "2024-01", 0, 0),
        (2, "x", "2024-02", 0, 1),
    ]
    assert stat.S_IMODE((offline_project.root / "data").stat().st_mode) == 0o700


def test_a_changed_file_needs_append_or_replace(offline_project, tmp_path):
    folder = tmp_path / "in"
    folder.mkdir()
    (folder / "other.csv").write_text("id\n100\n")
    (folder / "a.csv").write_text("id\n1\n")
    load(offline_project, folder)

    def ids_after(content, on_change):
        load(offline_project, folder / "a.csv", content, on_change=on_change)
        return [number for (number,) in values(offline_project, "select id from t order by id")]

    with pytest.raises(ReservoirError, match=r"a.csv has changed.*--replace.*--append"):
        ids_after("id\n2\n", "refuse")
    assert ids_after("id\n2\n", "append") == [1, 2, 100]
    assert ids_after("id\n3\n", "replace") == [3, 100]
    assert ids_after("id\n3\n", "replace") == [3, 100]
    assert ids_after("id\n1\n", "replace") == [1, 100]


def test_a_file_changed_to_content_that_is_loaded_already_still_needs_replace(offline_project, tmp_path):
    load(offline_project, tmp_path / "a.csv", "id\n1\n")
    load(offline_project, tmp_path / "a.csv", "id\n2\n", on_change="append")
    load(offline_project, tmp_path / "b.csv", "id\n3\n")

    load(offline_project, tmp_path / "a.csv", "id\n1\n", on_change="replace")
    assert values(offline_project, "select id from t order by id") == [(1,), (3,)]

    with pytest.raises(ReservoirError, match="has changed"):
        load(offline_project, tmp_path / "a.csv", "id\n3\n")
    load(offline_project, tmp_path / "a.csv", on_change="replace")
    assert values(offline_project, "select id from t") == [(3,)]


def test_one_bad_file_loads_nothing(offline_project, tmp_path):
    load(offline_project, tmp_path / "in" / "a.csv", "id\n1\n")
    (tmp_path / "in" / "b.csv").write_text("id\n2\n")
    (tmp_path / "in" / "c.parquet").write_text("not parquet")

    with pytest.raises(ReservoirError, match=r"c\.parquet"):
        load(offline_project, tmp_path / "in")

    assert values(offline_project, "select id from t") == [(1,)]


def test_concurrent_loads_store_each_file_once(offline_project, tmp_path):
    for number in range(3):
        (tmp_path / f"{number}.csv").write_text(f"id,c{number}\n{number},x\n")

    with ThreadPoolExecutor(6) as threads:
        list(
            threads.map(
                lambda n: load(reservoir.open(offline_project.root), tmp_path / f"{n % 3}.csv"), range(6)
            )
        )

    assert values(offline_project, "select id, coalesce(c0, c1, c2) from t order by id") == [
        (0, "x"),
        (1, "x"),
        (2, "x"),
    ]
    assert values(offline_project, "select count(distinct _epoch) from t") == [(3,)]


def test_files_whose_columns_differ_lose_nothing(offline_project, tmp_path):
    load(offline_project, tmp_path / "a.csv", "Order No,price,zip,spare\n1,10,01234,\n")
    load(offline_project, tmp_path / "b.csv", "Order No,price,zip,spare\nA7,10.5,12345,2024-01-01\n")

    assert values(
        offline_project, 'select "Order No", "Order No__string", price, zip, spare from t order by _epoch'
    ) == [
        (1, None, 10.0, "01234", None),
        (None, "A7", 10.5, "12345", date(2024, 1, 1)),
    ]


def test_a_header_alone_makes_an_empty_table(offline_project, tmp_path):
    load(offline_project, tmp_path / "a.csv", "id,name\n")

    assert values(offline_project, "select count(id), count(name) from t") == [(0, 0)]


def test_types_that_delta_lacks_come_back_unchanged(offline_project, tmp_path):
    moment = datetime(2024, 2, 29, 1, 2, 3, 456789)
    same = {
        "big": pa.array([2**64 - 1], pa.uint64()),
        "small": pa.array([255], pa.uint8()),
        "clock": pa.array([time(23, 59, 59, 999999)]),
        "local": pa.array([moment]),
        "zoned": pa.array([moment.replace(tzinfo=UTC)], pa.timestamp("us", "Asia/Tokyo")),
        "money": pa.array([Decimal("-1.05")], pa.decimal128(5, 2)),
        "label": pa.array(["a"]).dictionary_encode(),
        "deep": pa.array([[{"at": moment, "of": [time(1, 2)]}, None]]),
        "lookup": pa.array([[(1, moment)]], pa.map_(pa.int32(), pa.timestamp("us"))),
        "pair": pa.array([[1, 2]], pa.list_(pa.int8(), 2)),
    }
    texts = {
        "span": (pa.array([timedelta(hours=3, seconds=1)], pa.duration("s")), "03:00:01"),
        "nanos": (pa.array([1_000_000_001], pa.timestamp("ns")), "1970-01-01 00:00:01.000000001"),
        "fine": (pa.array([1], pa.time64("ns")), "00:00:00.000000001"),
        "huge": (pa.array([Decimal(10**50)], pa.decimal256(60, 0)), str(10**50)),
        "id": (pa.array([uuid.UUID(int=255).bytes], pa.uuid()), str(uuid.UUID(int=255))),
    }
    rows = pa.table({**same, **{name: column for name, (column, _) in texts.items()}})
    pq.write_table(
        pa.concat_tables([rows, pa.table({"small": pa.nulls(1, pa.uint8())})], promote_options="default"),
        tmp_path / "a.parquet",
    )

    load(offline_project, tmp_path / "a.parquet")

    shown = ", ".join([*same, *(f"{name}::varchar" for name in texts)])
    expected = (*(column[0].as_py() for column in same.values()), *(text for _, text in texts.values()))
    full, empty = values(offline_project, f"select {shown} from t order by _offset")
    assert (full, empty) == (expected, (None,) * len(expected))
    assert tuple(DeltaTable(offline_project.lake.table("t").folder.uri).protocol())[:2] == (1, 2)


def test_a_topics_table_refuses_load_with_the_remedy(make_project, tmp_path):
    feed = make_feed(make_project)
    feed.send_ids([1])
    feed.persist()

    with pytest.raises(ReservoirError, match=f"written by topic {feed.topic}.*Load into another table"):
        load(feed.project, tmp_path / "a.csv", "id\n2\n", table=feed.table)

    assert feed.ids() == [1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"table": "../t"}, "not a table name"),
        ({"table": "t__rejects"}, "kept for rejects"),
        ({"event_time": "idd"}, "Did you mean `id`"),
        ({"event_time": "flag"}, "holds no dates or times"),
        ({"event_time": "name"}, "holds no dates or times"),
    ],
)
def test_bad_arguments_write_nothing(offline_project, tmp_path, options, message):
    with pytest.raises(ReservoirError, match=message):
        load(offline_project, tmp_path / "a.csv", "id,flag,name\n1,true,x\n", **options)

    assert offline_project.lake.names() == []


def test_many_marks_are_read_in_one_pass_and_agree_with_deltalake(offline_project, tmp_path, monkeypatch):
    load(offline_project, tmp_path / "a.csv", "id\n1\n")
    table, keys = offline_project.lake.table("t"), [f'key "txn" {number}' for number in range(40)]
    for number in range(22):  # past a checkpoint
        table.commit(Commit(table.open().table_id, {}, dict.fromkeys(keys[number : number + 9], number)))
    heads, asked, ask = [table.open(), table.open(10)], [], DeltaTable.transaction_version
    monkeypatch.setattr(DeltaTable, "transaction_version", lambda *both: asked.append(1) or ask(*both))

    for head in heads:
        assert [head.mark(key) for key in keys] == [ask(head.handle, key) for key in keys]
    assert len(asked) <= 8
