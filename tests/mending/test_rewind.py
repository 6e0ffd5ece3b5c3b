"""`table rewind`."""

import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest

from reservoir.errors import ReservoirError
from reservoir.lake.table import Superseded, Table
from reservoir.persist.group import persist_forever
from reservoir.persist.marks import complete_until
from reservoir.project import open_project
from reservoir.roles import Duty
from reservoir.upkeep import rewinding
from reservoir.upkeep.deleting import delete_rows
from reservoir.upkeep.history import table_history
from reservoir.upkeep.rewinding import Move
from reservoir.upkeep.tables import positions
from reservoir.upkeep.verify import verify
from support import run_cli, wait_until
from topics import make_feed
from upkeep_support import expire, ids, load_csv, report


def rewind(feed, to, **more):
    return rewinding.rewind(feed.project, feed.table, str(to), accept=True, **more)


@pytest.fixture
def feed(make_project):
    """Ids 0-9 are stored at their own offsets."""
    feed = make_feed(make_project, more='[persist]\ncommit_interval = "100ms"')
    feed.send_ids(range(10))
    feed.persist()
    return feed


def test_a_bad_deploy_is_undone_in_one_commit_and_read_again_with_better_settings(make_project):
    feed = make_feed(make_project, 'columns = { id = "long" }', partitions=2)
    feed.send(b'{"id": 0}')
    feed.persist()
    good, settings = feed.head(), feed.project.root / "reservoir.toml"
    feed.send(b'{"id": 1}', b'{"id": "two"}')
    feed.send(b'{"id": 3}', partition=1)
    feed.persist()
    settings.write_text(settings.read_text().replace('columns = { id = "long" }', ""))
    feed.project, command = open_project(feed.project.root), ["rewind", feed.table, "--to", good.version]

    assert "would remove 2 row(s)" in run_cli(feed.project.root, "table", *command).stdout
    assert feed.stored_ids() == [0, 1, 3]
    assert report(feed.project, *command, "--yes")["rows"] == 2

    assert (feed.stored_ids(), positions(feed.head())) == ([0], positions(good))
    assert complete_until(feed.head(), 0) == complete_until(good, 0)
    assert feed.values("from {t}__rejects", committed=True) == []
    assert (
        table_history(feed.project, feed.table, 1)[0].note == "rewound to offsets 0:1, 1:0, removing 2 rows"
    )
    assert verify(feed.project, feed.table).ok
    assert feed.settled("select count(*), max(id__string) from {t}") == [(4, "two")]
    assert feed.values("from {t}__rejects") == []
    assert verify(feed.project, feed.table).ok


def test_a_time_means_the_table_as_it_was_then(feed):
    then = time.time()
    wait_until(lambda: time.time() > then + 0.05)  # a file system's clock is coarse
    feed.send_ids([10])
    feed.persist()

    result = rewind(feed, datetime.fromtimestamp(then + 0.02, UTC).isoformat())

    assert (result.rows, result.moves) == (1, [Move(0, 11, 10)])


def test_deleted_rows_stay_away_from_a_warm_tail_and_from_the_files(feed):
    feed.send_ids(range(10, 14))
    assert feed.ids() == list(range(14))
    delete_rows(feed.project, feed.table, "id in (2, 7, 12)", accept=True)
    left = [number for number in range(14) if number not in (2, 7, 12)]

    for offset in (10, 5, 0):
        rewind(feed, f"0:{offset}")
        assert feed.ids() == left
        assert complete_until(feed.head(), 0) is None
        assert verify(feed.project, feed.table).ok
    feed.persist()

    verdict = verify(feed.project, feed.table)
    assert (feed.stored_ids(), verdict.ok, verdict.deleted) == (left, True, 3)


def test_an_idle_persister_notices_and_reads_again(feed):
    duty, before = Duty(), feed.head().version
    with ThreadPoolExecutor(1) as thread:
        thread.submit(persist_forever, open_project(feed.project.root), duty, lambda topics: [feed.topic])
        try:
            wait_until(lambda: feed.head().version > before)  # it has caught up, and rests for minutes
            assert rewind(feed, "0:4").rows == 6
            wait_until(lambda: feed.stored_ids() == list(range(10)))
        finally:
            duty.stop.set()
    assert verify(feed.project, feed.table).ok


def test_rows_that_are_stored_during_a_rewind_go_too(feed, monkeypatch):
    commit, rivals = Table.commit, [feed.persist]

    def overtaken(table, change):
        if rivals:
            rivals.pop()()
        commit(table, change)

    feed.send_ids([10, 11])
    monkeypatch.setattr(Table, "commit", overtaken)

    assert rewind(feed, "0:8").rows == 4
    assert (feed.stored_ids(), verify(feed.project, feed.table).ok) == (list(range(8)), True)


def test_a_stalled_worker_is_fenced_though_the_positions_are_back_where_it_began(feed, monkeypatch):
    commit, refusals = Table.commit, []

    def stalled(table, change):
        monkeypatch.undo()
        feed.persist()
        delete_rows(feed.project, feed.table, "id = 10", accept=True)
        rewind(feed, "0:10")
        try:
            commit(table, change)
        except Superseded as error:
            refusals.append(error)
            raise

    feed.send_ids([10, 11])
    monkeypatch.setattr(Table, "commit", stalled)
    feed.persist()

    assert (len(refusals), feed.stored_ids()) == (1, [*range(10), 11])


def test_rows_that_kafka_no_longer_holds_go_only_if_the_loss_is_accepted(feed):
    expire(feed, 6)
    version = feed.head().version

    with pytest.raises(ReservoirError, match=r"no longer holds 3 of the 7 rows.*--accept-loss"):
        rewind(feed, "0:3")
    assert feed.head().version == version
    assert rewind(feed, "0:3", accept_loss=True).moves == [Move(0, 10, 6)]

    feed.persist()
    verdict = verify(feed.project, feed.table)
    assert (feed.stored_ids(), verdict.ok, verdict.deleted) == ([0, 1, 2, 6, 7, 8, 9], True, 3)


def test_the_rows_of_a_topic_that_was_created_again_count_as_lost(feed):
    feed.recreate()
    feed.send_ids([20])
    feed.persist()

    preview = rewinding.rewind(feed.project, feed.table, "0", accept=False)

    assert (preview.rows, preview.lost) == (11, 10)


def test_what_compaction_took_from_a_topic_counts_as_lost(make_project, monkeypatch):
    feed = make_feed(make_project, config={"cleanup.policy": "compact"})
    feed.send_ids(range(4), key="k")
    feed.persist()
    assert rewinding.rewind(feed.project, feed.table, "0:0", accept=False).lost == 0
    scan = rewinding.scan

    def cleaned(*arguments):
        """The broker's cleaner takes its time, so leave out what it would."""
        return ([message for message in messages if message.offset() == 3] for messages in scan(*arguments))

    monkeypatch.setattr(rewinding, "scan", cleaned)

    assert rewinding.rewind(feed.project, feed.table, "0:1", accept=False).lost == 2


def test_a_loaded_table_takes_its_files_again_but_not_their_deleted_rows(offline_project):
    load_csv(offline_project, "a.csv", "id\n1\n")
    version = offline_project.lake.existing("t").version
    load_csv(offline_project, "b.csv", "id\n2\n3\n")
    delete_rows(offline_project, "t", "id = 3", accept=True)

    result = rewinding.rewind(offline_project, "t", str(version), accept=True)

    assert (result.rows, result.inputs, ids(offline_project)) == (1, 1, [1])
    assert verify(offline_project, "t").ok
    assert load_csv(offline_project, "a.csv", "id\n1\n").already_loaded == 1
    assert load_csv(offline_project, "b.csv", "id\n2\n3\n").rows == 1
    assert (ids(offline_project), verify(offline_project, "t").ok) == ([1, 2], True)


def test_a_place_that_is_not_behind_the_table_is_refused(feed):
    version = feed.head().version
    for to, words in [
        ("0:11", "only the offsets below 10"),
        ("3:0", "nothing of"),
        ("0:1,0:2", "each partition once"),
        ("soon", "Give a version"),
        ("999", "no version"),
        ("2001-01-01", "no version"),
    ]:
        with pytest.raises(ReservoirError, match=words):
            rewind(feed, to)

    assert not rewind(feed, "0:10").changes
    assert feed.head().version == version


def test_rewinding_to_the_first_version_reads_leading_rejects_again_too(make_project):
    feed = make_feed(make_project, 'columns = { id = "long" }')
    feed.send(b'{"id": "x"}', b'{"id": 1}')
    feed.persist()

    assert rewind(feed, 0).moves == [Move(0, 2, 0)]
