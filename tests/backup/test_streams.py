"""No record is lost or repeated unasked when Kafka is lost and the lake survives."""

import json
import re
import shlex
import shutil
import threading
from contextlib import closing

import pytest

from connectors_support import Connector, messages, numbers
from reservoir.access.principal import OWNER
from reservoir.access.users import add_user, list_users
from reservoir.kafka.cluster import Cluster
from reservoir.project import open_project
from reservoir.upkeep.deleting import delete_rows
from reservoir.upkeep.verify import verify
from reservoir_connectors.cluster.host import Host
from reservoir_connectors.cluster.store import Store
from reservoir_connectors.configs import read_config
from reservoir_connectors.runner import drain
from reservoir_deploy.backup import inventory
from reservoir_deploy.backup.restoring import restore
from reservoir_deploy.backup.saving import back_up
from reservoir_deploy.backup.stream_saving import save_streams
from reservoir_deploy.scaffold import init_project
from reservoir_deploy.stack import running
from support import FREE_PORTS, run_cli, unique, wait_until
from topics import Feed, record_schema

ROLES = ["kafka", "registry", "connect", "persister"]


def stored(project, table, committed=False):
    return project.sql(f"select n from {table} order by n", committed=committed)["n"].to_pylist()


@pytest.mark.timeout(600)
def test_every_row_is_stored_once_after_all_but_the_lake_is_lost(tmp_path, monkeypatch):
    for name, value in {**FREE_PORTS, "RESERVOIR_PERSIST_COMMIT_INTERVAL": "1h"}.items():
        monkeypatch.setenv(name, value)
    project, file = init_project(tmp_path / "shop"), tmp_path / "backup.zip"
    source = Connector(project, keys={"topic": "orders"})
    source.put("a.csv", numbers(0, 100))
    with running(project, ROLES):
        wait_until(lambda: len(source.numbers()) == 100)
        Feed(project, "prices", 3, {"cleanup.policy": "compact"})
        assert not project.lake.names()  # the rows are only in Kafka

        run_cli(project.root, "backup", file)

        assert "is running" in run_cli(project.root, "restore", file, "--yes", check=False).stderr
        later = Feed(project, "later")
        later.send({"id": 1})
        later.persist()
        ids = {
            table: project.sql(f"select max(_schema_id) from {table}")[0][0].as_py()
            for table in ("orders", "later")
        }
        schema = later.registry.get_schema(ids["orders"]).schema_str
    assert [part for part in inventory.parts_of(project.root / "data") if not inventory.is_known(part)] == []
    (project.root / "data" / "lake").rename(tmp_path / "lake")
    shutil.rmtree(project.root / "data")
    project.state.folder().joinpath("lake").symlink_to(tmp_path / "lake")

    restored = json.loads(run_cli(project.root, "restore", file, "--json").stdout)

    assert (restored["replaces"], restored["paused"], restored["notes"]) == ([], [], [])
    with running(project := open_project(project.root), ROLES):
        source.put("b.csv", numbers(100, 150))
        wait_until(lambda: 149 in source.numbers())
        assert stored(project, "orders") == list(range(150))
        (orders := Feed(project, "orders")).persist()
        assert stored(project, "orders", committed=True) == list(range(150))
        assert verify(project, "orders").ok
        assert orders.registry.get_schema(ids["orders"]).schema_str == schema
        new = Feed(project, "new").encode({"word": "a"}, record_schema(word="string"))
        assert int.from_bytes(new[1:5]) > ids["later"]
        cluster = project.cluster()
        assert (cluster.describe("prices").partitions, cluster.topic_config("prices")["cleanup.policy"]) == (
            3,
            "compact",
        )


class Shop:
    """A source and its table, on an outside cluster."""

    def __init__(self, make_project):
        self.table = unique("orders")
        self.project = make_project(f'[persist]\ntopics = ["{self.table}"]')
        self.source = Connector(self.project, keys={"topic": self.table})
        self.file = self.project.root.parent / "backup.zip"
        self.cluster = self.project.cluster()

    def send(self, start, stop):
        self.source.put(f"{start}.csv", numbers(start, stop))
        self.source.drain()

    def persist(self):
        Feed(self.project, self.table).persist()
        return stored(self.project, self.table, committed=True)

    def back_up(self):
        with closing(Store(self.cluster)) as store:
            Host(self.project).settle(store, lambda name: True)
        return back_up(self.project, self.file)

    def lose_kafka(self):
        def ours():
            return [
                name for name in self.cluster.topic_names() if self.project.name in name or name == self.table
            ]

        for answer in self.cluster.admin.delete_topics(ours()).values():
            answer.result()
        wait_until(lambda: not ours())

    def restore(self):
        return restore(self.project.root, self.file, overwrite=True)

    def target(self):
        with closing(Store(self.cluster)) as store:
            return store.entries()["orders"].target


@pytest.fixture
def shop(make_project):
    return Shop(make_project)


def test_a_cluster_that_survived_is_kept_and_rows_since_the_backup_pause_their_source(shop):
    shop.send(0, 10)
    changelog = f"{shop.project.name}.faust.app-counts-changelog"
    Feed(shop.project, changelog, 2, {"cleanup.policy": "compact"}).send(b"1", b"2", key=b"k", partition=1)
    shop.back_up()
    shop.send(10, 25)
    newer = Connector(shop.project, "newer", {"topic": unique(shop.project.name)})
    newer.put("a.csv", numbers(0, 2))
    newer.drain()
    Feed(shop.project, newer.topic).persist()

    assert (shop.restore().paused, shop.target()) == ([], "running")
    shop.source.drain()
    assert shop.persist() == list(range(25))

    shop.lose_kafka()
    add_user(shop.project, OWNER, "ada")
    restored = restore(shop.project.root, shop.file, only="kafka")

    assert (restored.paused, shop.target()) == (["newer", "orders"], "paused")
    assert [user.name for user in list_users(open_project(shop.project.root))] == ["ada"]
    assert restored.set_aside is None
    assert [(one.partition(), one.value()) for one in messages(shop.project, changelog)] == [(1, b"2")]
    assert "15 rows were stored after the backup" in restored.notes[1]
    *_, table, _, where = shlex.split(re.search("`(reservoir table delete .*?)`", restored.notes[1])[1])
    shop.source.drain()
    assert shop.persist() == sorted([*range(25), *range(10, 25)])
    delete_rows(shop.project, table, where, accept=True)  # even so late, it takes only the repeats
    assert stored(shop.project, table, committed=True) == list(range(25))


@pytest.mark.parametrize("is_kafka_lost", [False, True])
def test_a_connector_that_no_longer_ran_comes_back_paused(shop, is_kafka_lost):
    shop.send(0, 1)
    shop.back_up()
    if not is_kafka_lost:
        (shop.project.root / "connectors" / "orders.json").unlink()
    with closing(Store(shop.cluster)) as store:
        Host(shop.project).wish("orders", "paused" if is_kafka_lost else "remove")
        Host(shop.project).settle(store, lambda name: True)
    if is_kafka_lost:
        shop.lose_kafka()

    restored = restore(shop.project.root, shop.file, only="kafka")

    assert (restored.paused, shop.target()) == (["orders"], "paused")
    assert "removed or halted after the backup" in restored.notes[0]


def test_no_deletion_is_offered_for_a_table_that_only_a_name_ties_to_a_source(shop):
    shop.back_up()
    (other := Feed(shop.project, f"{shop.table}_archive")).send({"id": 1})
    other.persist()
    shop.lose_kafka()

    [note] = shop.restore().notes

    assert f"{other.table} began after the backup" in note and "table delete" not in note


def test_a_dedicated_cluster_gets_back_the_topics_of_other_producers(shop, monkeypatch):
    monkeypatch.setenv("RESERVOIR_KAFKA_DEDICATED", "true")
    shop.project = open_project(shop.project.root)
    Feed(shop.project, topic := f"{shop.project.name}_prices", 3, {"cleanup.policy": "compact"})
    monkeypatch.setattr(Cluster, "topic_names", _only(shop.project.name))  # other tests share the broker
    shop.back_up()
    shop.lose_kafka()

    shop.restore()

    assert shop.cluster.describe(topic).partitions == 3
    assert shop.cluster.topic_config(topic)["cleanup.policy"] == "compact"


def _only(word, names=Cluster.topic_names):
    return lambda cluster: [name for name in names(cluster) if word in name]


def test_a_source_whose_rows_the_lake_lacks_starts_afresh(shop):
    shop.send(0, 10)
    shop.back_up()
    shop.lose_kafka()
    shutil.rmtree(shop.project.root / "data" / "lake")

    restored = shop.restore()

    assert restored.paused == ["orders"] and "has no position" in restored.notes[0]
    shop.source.drain()
    assert shop.persist() == list(range(10))


def test_a_sink_misses_nothing_of_the_new_topic_and_its_lag_is_told(shop):
    config = {"connector.class": "FileStreamSink", "topics": shop.table, "file": "out.txt"}
    config["consumer.override.auto.offset.reset"] = "latest"
    (path := shop.project.root / "connectors" / "out.json").write_text(
        json.dumps({"name": "out", "config": config})
    )
    shop.send(0, 1)
    drain(shop.project, read_config(path))
    shop.send(1, 3)
    assert "Sinks or streaming jobs still need" in shop.back_up().notes[0]
    drain(shop.project, read_config(path))
    shop.lose_kafka()

    assert shop.restore().paused == []

    shop.send(3, 5)
    drain(shop.project, read_config(path))
    assert sorted(re.findall(r"w\d", (shop.project.root / "out.txt").read_text())) == ["w1", "w2", "w3", "w4"]


def test_positions_and_ends_agree_while_a_source_commits(shop):
    shop.send(0, 1)
    shop.back_up()
    shop.source.configure({"batch.size": 1, "transaction.boundary.interval.ms": 1})
    shop.source.put("many.csv", numbers(1, 150))
    sender, cuts = threading.Thread(target=shop.source.drain), []
    sender.start()
    while sender.is_alive() and len(cuts) < 4:
        if sum((cut := save_streams(shop.project, [], [])).topics[0].ends) > 2:
            cuts.append(cut)
    sender.join()

    for cut in [*cuts, save_streams(shop.project, [], [])]:
        before = " or ".join(
            f"(_partition = {n} and _offset < {end})" for n, end in enumerate(cut.topics[0].ends)
        )
        held = shop.project.sql(f"select count(*) from {shop.table} where {before}", committed=True)
        assert held[0][0].as_py() == sum(progress.rows for _, progress in cut.positions)
