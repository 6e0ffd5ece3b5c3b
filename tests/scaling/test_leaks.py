"""What a long-lived process does again and again must leave nothing behind."""

import gc
import weakref

from confluent_kafka import Uuid

from reservoir.query.positions import added_files
from reservoir_datavault import tables
from reservoir_datavault.build import build
from support import unique
from vaults import load_rows, values, write_model


def ids_alive():
    gc.collect()
    return sum(type(each) is Uuid for each in gc.get_objects())


def test_describing_a_topic_keeps_no_id(make_project):
    cluster = make_project().cluster()
    topic = cluster.ensure_topic(unique("topic"), 1)
    before = ids_alive()

    assert [cluster.describe(topic.name) for _ in range(200)] == [topic] * 200
    assert ids_alive() < before + 20  # other threads may be describing theirs


def test_the_vault_keeps_the_files_of_no_earlier_version(offline_project, monkeypatch):
    lists = []

    def noted(lake, head, version):
        lists.append((head.version, weakref.ref(files := added_files(lake, head, version))))
        return files

    monkeypatch.setattr(tables, "added_files", noted)
    write_model(offline_project, "hubs:\n  sale: {key: n, from: [orders], materialize: true}\n")
    for number in range(4):
        load_rows(offline_project, "orders", [{"n": number}])
        list(build(offline_project))
    gc.collect()

    assert len({version for version, _ in lists}) == 4
    assert {version for version, files in lists if files() is not None} == {lists[-1][0]}
    assert values(offline_project, "select count(n) from hub_sale") == [(4,)]
