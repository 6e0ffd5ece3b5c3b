"""Exactly once, at the moments when it is hardest. Storage and Kafka are real."""

import time

import pytest

import reservoir
from reservoir import ReservoirError
from reservoir.errors import Unavailable
from reservoir.lake import table as lake_table
from reservoir.persist.marks import complete_until, reopened_key
from reservoir.persist.worker import Worker
from support import free_port, run_cli, wait_until
from topics import TIME, make_feed, record_schema


class Crash(BaseException):
    pass


@pytest.fixture
def start_worker():
    workers = []

    def start(feed, project=None):
        project = project or feed.project
        worker = Worker(project, project.cluster(), lambda part, problem: None)
        worker.assign({feed.topic: range(feed.cluster.describe(feed.topic).partitions)})
        workers.append(worker)
        return worker

    yield start
    for worker in workers:
        worker.close()


def step_until(worker, condition):
    wait_until(lambda: worker.step() or condition())


def test_a_suspended_workers_commit_is_refused(make_project, start_worker):
    feed = make_feed(make_project)
    feed.send_ids(range(21))
    zombie = start_worker(feed)
    step_until(zombie, lambda: zombie.records == 21)
    feed.send_ids(range(21, 31))
    feed.persist()

    zombie.finish(feed.topic)

    assert "changed while we wrote" in str(zombie.setbacks[feed.topic].error)
    assert feed.stored_ids() == list(range(31))


def test_a_rival_that_commits_between_our_check_and_our_commit_wins_alone(make_project, monkeypatch):
    feed = make_feed(make_project)
    feed.send_ids(range(5))
    publish = lake_table._publish

    def after_a_rival(handle, commit):
        monkeypatch.undo()
        feed.persist()
        publish(handle, commit)

    monkeypatch.setattr(lake_table, "_publish", after_a_rival)
    feed.persist()

    assert feed.stored_ids() == list(range(5))


@pytest.mark.parametrize("landed", [False, True])
def test_a_commit_whose_reply_is_lost_neither_loses_nor_repeats(make_project, monkeypatch, landed):
    feed = make_feed(make_project)
    feed.send_ids(range(5))
    publish = lake_table._publish

    def without_reply(handle, commit):
        monkeypatch.undo()
        if landed:
            publish(handle, commit)
        raise OSError("connection reset")

    monkeypatch.setattr(lake_table, "_publish", without_reply)
    feed.persist()

    assert feed.stored_ids() == list(range(5))


def test_a_crash_between_rejects_and_rows_shows_each_reject_once(make_project, monkeypatch):
    feed = make_feed(make_project)
    feed.send_ids([0])
    feed.persist()
    feed.send(b"bad", {"id": 1})
    publish = lake_table._publish

    def only_rejects(handle, commit):
        if commit.marks:
            raise Crash
        publish(handle, commit)

    monkeypatch.setattr(lake_table, "_publish", only_rejects)
    with pytest.raises(Crash):
        feed.persist()
    monkeypatch.undo()

    assert len(feed.project.lake.existing(f"{feed.table}__rejects").paths) == 1
    assert feed.values("select value from {t}__rejects", committed=True) == []
    assert feed.settled("select _offset, value from {t}__rejects") == [(1, b"bad")]
    assert feed.stored_ids() == [0, 1]


def test_while_the_registry_is_down_nothing_is_rejected(make_project, start_worker, registry_url):
    feed = make_feed(make_project)
    feed.send_ids(range(3))
    project = reservoir.open(feed.project.root)
    url = [f"http://127.0.0.1:{free_port()}"]
    project._registry_urls = lambda: url
    worker = start_worker(feed, project)
    step_until(worker, lambda: worker.setbacks)
    assert isinstance(worker.setbacks[feed.topic].error, Unavailable)

    url[0] = registry_url
    step_until(worker, lambda: worker.records == 3)
    worker.finish(feed.topic)

    assert feed.stored_ids() == [0, 1, 2]
    assert feed.rows("select * from {t}__rejects") == []


def test_records_buffered_before_a_topic_is_recreated_are_kept(make_project, start_worker):
    feed = make_feed(make_project)
    feed.send_ids(range(3))
    worker = start_worker(feed)
    step_until(worker, lambda: worker.records == 3)

    feed.recreate()
    feed.send_ids(range(3, 10))
    step_until(worker, lambda: worker.records == 10)
    worker.finish(feed.topic)

    assert feed.values(
        "select _epoch, list(id order by id) from {t} group by 1 order by 1", committed=True
    ) == [
        (0, [0, 1, 2]),
        (1, [3, 4, 5, 6, 7, 8, 9]),
    ]


def test_a_deleted_table_is_filled_again_from_the_start(make_project, start_worker):
    feed = make_feed(make_project, more='[persist]\ncommit_interval = "100ms"')
    feed.send_ids(range(3))
    worker = start_worker(feed)
    step_until(worker, feed.stored_ids)
    worker.writers[feed.topic].settle()

    feed.project.lake.folder.filesystem.delete_dir(feed.table)
    feed.send_ids([3])

    step_until(worker, lambda: feed.stored_ids() == [0, 1, 2, 3])


def test_the_rejects_of_a_deleted_table_and_topic_do_not_come_back(make_project):
    feed = make_feed(make_project)
    feed.send(b"old", {"id": 1})
    feed.persist()
    feed.project.lake.folder.filesystem.delete_dir(feed.table)
    feed.recreate()
    aborted = feed.transaction()
    feed.send_ids([2], producer=aborted)
    aborted.abort_transaction()
    feed.send(b"new", {"id": 3})
    wait_until(feed.rows)

    assert feed.settled("select _epoch, value from {t}__rejects") == [(0, b"new")]
    run_cli(feed.project.root, "table", "verify", feed.table)


def test_a_few_records_and_then_silence_are_committed_when_the_interval_ends(make_project, start_worker):
    feed = make_feed(make_project, more='[persist]\ncommit_interval = "300ms"')
    feed.send_ids(range(3))

    step_until(start_worker(feed), lambda: feed.stored_ids() == [0, 1, 2])


def test_changed_settings_are_refused_with_the_remedy(make_project):
    feed = make_feed(make_project)
    feed.send_ids([1])
    feed.persist()
    with (feed.project.root / "reservoir.toml").open("a") as settings:
        settings.write('partition = "day"\n')
    feed.project = reservoir.open(feed.project.root)

    with pytest.raises(ReservoirError, match=r'created with partition = "month".*another name'):
        feed.persist()


def test_an_interval_is_complete_once_every_partition_is_stored_and_late_data_reopens_it(
    make_project, start_worker
):
    feed = make_feed(make_project, 'event_time = "seen"\nlateness = "1h"', partitions=2)
    schema = record_schema(seen=TIME)
    feed.send({"seen": 0}, schema=schema)
    half = start_worker(feed)
    half.assign({feed.topic: [0]})
    step_until(half, lambda: half.records)
    half.finish(feed.topic)
    assert complete_until(feed.head(), 3600) is None

    before = time.time()
    feed.persist()
    assert before - 3601 < complete_until(feed.head(), 3600) < time.time() - 3600
    assert feed.head().mark(reopened_key("1970-01")) is None

    feed.send({"seen": 0}, {"seen": int(time.time() * 1000)}, schema=schema)
    feed.persist()
    assert feed.head().mark(reopened_key("1970-01")) >= before * 1000
    assert feed.head().mark(reopened_key(time.strftime("%Y-%m", time.gmtime()))) is None


def test_an_open_transaction_holds_completeness_back(make_project):
    feed = make_feed(make_project)
    feed.send_ids([1])
    feed.persist()
    complete = complete_until(feed.head(), 0)
    transaction = feed.transaction()
    feed.send_ids([2], producer=transaction)

    feed.persist()

    assert complete_until(feed.head(), 0) == complete
    transaction.abort_transaction()
