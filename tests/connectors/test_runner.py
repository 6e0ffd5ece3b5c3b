"""Connectors against the real broker and registry."""

import datetime
import os
import random
import subprocess
import threading
import time
from contextlib import contextmanager
from decimal import Decimal

import fastavro
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource

from connectors_support import Connector, append, more_numbers, numbers
from reservoir.errors import ReservoirError, Unavailable
from reservoir.project import open_project
from reservoir.roles import Duty
from reservoir_connectors.cluster.local import aim
from reservoir_connectors.cluster.overview import Overview
from reservoir_connectors.configs import read_config
from reservoir_connectors.positions import positions_topic
from reservoir_connectors.role import ROLE
from reservoir_connectors.runner import drain
from reservoir_connectors.task import open_task
from support import cli_command, free_port, run_cli, unique, wait_until


@pytest.fixture
def orders(make_project):
    return Connector(make_project())


@contextmanager
def connect_role(project):
    """Run the role on a thread, and yield what it reports as wrong."""
    problems = {}
    duty = Duty(report=problems.__setitem__)
    thread = threading.Thread(target=ROLE.run, args=(project, duty))
    thread.start()
    try:
        yield problems
    finally:
        duty.stop.set()
        thread.join()


def status(connector):
    return Overview.take(connector.project).status(connector.name)


def filled(record):
    return {name: value for name, value in record.items() if value is not None}


def test_rows_arrive_once_as_typed_avro_and_small_files_share_a_transaction(orders):
    orders.configure({"null.values": "NA", "transaction.boundary.interval.ms": 60_000})
    for n in range(20):
        orders.put(f"{n:02}.csv", f"n,price,word\n{n},1.5,NA\n")
    commits = []

    assert drain(orders.project, read_config(orders.path), commits.append) == 20
    assert commits == [20]
    assert orders.drain() == 0
    assert orders.records() == [{"n": n, "price": 1.5, "word": None} for n in range(20)]
    assert (status(orders).state, status(orders).rows_sent) == ("stopped", 20)


def test_files_whose_columns_differ_all_get_through(orders):
    for name, text in {
        "1.csv": "n,v\n1,9007199254740993\n",
        "2.csv": "v,n,extra\n7,2,x\n",
        "3.csv": "n\n3\n",
        "4.csv": "n,v\n4,1.5\n",
        "5.csv": "n,v,extra\n5,five,007\n",
        "6.csv": "n,v\n6,six\n",
        "7.jsonl": '{"n": 7, "v": null, "o": {"a": 1}}\n',
        "8.jsonl": '{"n": 8, "o": {"b": "x"}}\n',
        "9.jsonl": '{"n": 9, "o": {"a": "x"}}\n',
    }.items():
        os.utime(orders.put(name, text), (0, int(name[0])))  # the oldest file is read first

    assert orders.drain() == 9
    assert [filled(record) for record in orders.records()] == [
        {"n": 1, "v": 9007199254740993},
        {"n": 2, "v": 7, "extra": "x"},
        {"n": 3},
        {"n": 4, "v__double": 1.5},
        {"n": 5, "v__string": "five", "extra": "007"},
        {"n": 6, "v__string": "six"},
        {"n": 7, "o": {"a": 1}},
        {"n": 8, "o": {"a": None, "b": "x"}},
        {"n": 9, "o__struct": {"a": "x"}},
    ]


def test_parquet_types_and_odd_names_survive_a_restart(orders):
    moment = datetime.datetime(2024, 5, 6, 7, 8, 9, tzinfo=datetime.UTC)
    orders.put("first.csv", "n,a#1\n0,x\n")
    orders.drain()
    for n in (1, 2):
        columns = {
            "n": pa.array([n], pa.int16()),
            "a$1": pa.array(["y"]).dictionary_encode(),
            "a_1": pa.array([Decimal("1.25")]),
            "at": pa.array([moment], pa.timestamp("ms", "Europe/Berlin")),
        }
        pq.write_table(pa.table(columns, metadata={"by": "hand"}), orders.folder / f"{n}.parquet")
        orders.drain()

    first, second, third = orders.records()
    assert list(first.values()) == [0, "x"]
    assert list(second.values()) == [1, None, "y", Decimal("1.25"), moment]
    assert third == {**second, "n": 2}


def test_an_avro_file_keeps_its_nested_values(orders):
    kind = {"type": "enum", "name": "kind", "symbols": ["A", "B"]}
    types = {
        "kind": kind,
        "tags": {"type": "array", "items": "string"},
        "m": {"type": "map", "values": "long"},
    }
    schema = {"type": "record", "name": "row", "fields": [{"name": k, "type": t} for k, t in types.items()]}
    rows = [{"kind": "B", "tags": ["x", "y"], "m": {"k": 1}}, {"kind": "A", "tags": [], "m": {}}]
    with (orders.folder / "a.avro").open("wb") as file:
        fastavro.writer(file, schema, rows)
    assert orders.drain() == 2
    assert orders.records() == rows


def test_a_schema_that_someone_else_registered_is_kept_and_extended(orders):
    fields = [{"name": "n", "type": "long"}, {"name": "word", "type": "string", "doc": "Theirs"}]
    subject = f"{orders.topic}-value"
    orders.project.registry.register(subject, {"type": "record", "name": "x.Y", "fields": fields})
    orders.put("a.csv", numbers(0, 1))
    orders.drain()
    orders.put("b.csv", "n,word,extra\n1,w1,e\n")
    orders.put("c.csv", "n\n2\n")

    with pytest.raises(ReservoirError, match=r"c\.csv.*word"):
        orders.drain()
    assert orders.records() == [{"n": 0, "word": "w0"}, {"n": 1, "word": "w1", "extra": "e"}]


def test_a_row_too_large_for_the_topic_is_named_and_sent_once_the_limit_is_raised(orders):
    cluster = orders.project.cluster()
    cluster.ensure_topic(orders.topic, 1, {"max.message.bytes": "100000"})
    noise = random.Random(0).randbytes(1_500_000).hex()
    orders.put("big.csv", f"n,word\n1,{noise}\n")
    orders.put("small.csv", numbers(2, 3))
    with pytest.raises(ReservoirError, match=r"sent 1 rows.*\n.*big\.csv.*100,000.*max\.message\.bytes"):
        orders.drain()

    raised = ConfigEntry("max.message.bytes", "4000000", incremental_operation=AlterConfigOpType.SET)
    resource = ConfigResource("topic", orders.topic, incremental_configs=[raised])
    cluster.admin.incremental_alter_configs([resource])[resource].result()
    wait_until(lambda: cluster.topic_config(orders.topic)["max.message.bytes"] == "4000000")
    assert orders.drain() == 1
    assert orders.records()[1] == {"n": 1, "word": noise}


def test_a_zombie_is_fenced(orders):
    orders.put("a.csv", numbers(0, 3))
    with open_task(orders.project, read_config(orders.path)) as zombie:
        assert orders.drain() == 3
        with pytest.raises(Unavailable, match="fenced"):
            zombie.round(lambda: False, lambda: None)
    assert orders.numbers() == [0, 1, 2]


def test_a_position_behind_another_connectors_open_transaction_is_found(orders):
    cluster = orders.project.cluster()
    other = cluster.producer({"transactional.id": unique("other")})
    other.init_transactions()
    orders.put("a.csv", numbers(0, 3))
    with open_task(orders.project, read_config(orders.path)) as task:
        other.begin_transaction()
        other.produce(positions_topic(cluster).name, b"{}", b"{}")
        other.flush()
        task.round(lambda: False, lambda: None)
    threading.Timer(1.5, other.abort_transaction).start()

    assert orders.drain() == 0
    assert orders.numbers() == [0, 1, 2]


def test_another_topic_gets_every_row_and_a_recreated_one_only_new_rows(orders):
    path = orders.put("a.csv", numbers(0, 3))
    orders.drain()
    orders.configure({"topic": unique("other")})
    assert orders.drain() == 3
    append(path, more_numbers(3, 4))
    with connect_role(orders.project):
        wait_until(lambda: status(orders).rows_sent == 4)
        assert orders.numbers() == [0, 1, 2, 3]
        cluster = orders.project.cluster()
        cluster.admin.delete_topics([orders.topic])[orders.topic].result()
        wait_until(lambda: not cluster.describe(orders.topic))
        append(path, more_numbers(4, 6))
        wait_until(lambda: status(orders).rows_sent == 6)
    assert orders.numbers() == [4, 5]


def test_a_read_only_project_runs_no_connector(make_project):
    orders = Connector(make_project("read_only = true"))
    assert ROLE.copies(orders.project) == 0
    with pytest.raises(ReservoirError, match="read_only"):
        orders.drain()


def test_the_role_follows_its_configs_and_one_broken_connector_stops_no_other(orders):
    project = orders.project
    broken = project.root / "connectors" / "broken.json"
    broken.write_text("{")
    with connect_role(project) as problems:
        late = Connector(project, "late", {"input.path": "nowhere"})
        late.put("a.csv", numbers(7, 8))
        orders.put("a.csv", numbers(0, 2))
        wait_until(lambda: status(orders).rows_sent == 2)
        assert "broken.json" in wait_until(lambda: problems.get("connector broken"))
        assert "nowhere" in wait_until(lambda: problems.get("connector late"))
        assert (status(orders).state, status(late).state) == ("running", "retrying")

        aim(Overview.take(project), "orders", "paused")
        orders.put("b.csv", numbers(2, 3))
        broken.unlink()
        late.configure({"input.path": late.folder.name})
        wait_until(lambda: status(late).rows_sent == 1 and not any(problems.values()))
        assert orders.numbers() == [0, 1]

        aim(Overview.take(project), "orders", "running")
        wait_until(lambda: orders.numbers() == [0, 1, 2])
        late.path.unlink()
        wait_until(lambda: not Overview.take(project).view.is_held("late"))


def test_a_registry_outage_is_waited_out(orders, registry_url, monkeypatch):
    orders.put("a.csv", numbers(0, 3))
    urls = [f"http://127.0.0.1:{free_port()}"]
    project = open_project(orders.project.root)
    monkeypatch.setattr(project, "_registry_urls", lambda: urls[-1:])
    with connect_role(project) as problems:
        assert "registry" in wait_until(lambda: problems.get("connector orders"))
        urls.append(registry_url)
        wait_until(lambda: status(orders).rows_sent == 3 and not problems["connector orders"])
    assert orders.numbers() == [0, 1, 2]


def test_a_broker_crash_loses_and_repeats_nothing(orders, broker):
    orders.configure({"batch.size": 200, "transaction.boundary.interval.ms": 0})
    orders.put("a.csv", numbers(0, 10_000))
    with connect_role(orders.project):
        wait_until(lambda: status(orders).rows_sent)
        broker.restart()
        wait_until(lambda: status(orders).rows_sent == 10_000, timeout=120)
    assert orders.numbers() == list(range(10_000))


def test_kill_9_at_random_moments_loses_and_repeats_nothing(orders):
    seed = random.randrange(2**32)
    print("seed", seed)
    chance = random.Random(seed)
    orders.configure({"topic.creation.default.partitions": 3})
    orders.configure({"batch.size": 200, "transaction.boundary.interval.ms": 0, "finished.path": "done"})
    total = 0
    for life in range(3):
        for part in range(3):
            orders.put(f"{life}-{part}.csv", numbers(total, total := total + chance.randrange(1000, 4000)))
        before = status(orders).rows_sent
        with subprocess.Popen(cli_command(orders.project.root, "connect", "run", "orders")) as process:
            try:
                wait_until(lambda before=before: status(orders).rows_sent > before)
                time.sleep(chance.uniform(0, 0.3))
            finally:
                process.kill()
        print("killed with", status(orders).rows_sent, "of", total, "rows sent")

    run_cli(orders.project.root, "connect", "run", "orders", "--until-caught-up")

    assert sorted(orders.numbers()) == list(range(total))
    assert status(orders).rows_sent == total
    assert list(orders.folder.iterdir()) == []
    assert list(orders.project.state.folder("connect", "scratch").iterdir()) == []


def test_a_bounded_run_names_a_bad_file_once(orders):
    orders.put("bad.csv", 'a,b\n1,"x\n')
    failed = run_cli(orders.project.root, "connect", "run", "orders", "--until-caught-up", check=False)
    assert (failed.returncode, failed.stderr.count("bad.csv")) == (1, 1)
