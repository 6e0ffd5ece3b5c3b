"""`table skip` and `table rejects`."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from reservoir.errors import ReservoirError
from reservoir.lake.facts import Gap
from reservoir.lake.table import Table
from reservoir.persist.group import persist_forever
from reservoir.persist.target import Target
from reservoir.project import open_project
from reservoir.roles import Duty
from reservoir.upkeep import rejects
from reservoir.upkeep.history import table_history
from reservoir.upkeep.rejects import replay
from reservoir.upkeep.reports import show_table
from reservoir.upkeep.skipping import skip
from reservoir.upkeep.verify import verify
from support import run_cli, wait_until
from topics import make_feed
from upkeep_support import expire, report


class Crash(BaseException):
    pass


@pytest.fixture
def overtaken(make_project):
    """Offsets 0-9 are stored, 10-19 are lost, and 20-24 wait."""
    feed = make_feed(make_project, more='[persist]\ncommit_interval = "100ms"')
    feed.send_ids(range(10))
    feed.persist()
    feed.send_ids(range(10, 25))
    expire(feed, 20)
    return feed


def test_a_waiting_persister_goes_on_once_the_loss_is_accepted(overtaken):
    feed, problems = overtaken, []
    duty = Duty(report=lambda part, problem: problems.append(problem))
    command = ["table", "skip", feed.table, "--partition", 0, "--to", 20]
    with ThreadPoolExecutor(1) as thread:
        thread.submit(persist_forever, feed.project, duty, lambda topics: [feed.topic])
        try:
            wait_until(lambda: any(problems))
            version = feed.head().version
            assert "would go on without offsets 10-19" in run_cli(feed.project.root, *command).stdout
            assert feed.head().version == version
            run_cli(feed.project.root, *command, "--yes")
            wait_until(lambda: feed.stored_ids() == [*range(10), *range(20, 25)])
        finally:
            duty.stop.set()

    verdict = verify(feed.project, feed.table)
    assert (verdict.ok, verdict.gaps) == (True, [Gap(0, 0, 10, 20)])
    assert [(each.start, each.stop) for each in verdict.unchecked] == [(0, 10)]
    assert any(
        "skipped offsets 10-19" in entry.note for entry in table_history(feed.project, feed.table, 1000)
    )


def test_only_offsets_that_are_really_lost_can_be_skipped(overtaken):
    for partition, to, words in [(0, 21, "Use --to 20"), (0, 10, "Use --to 20"), (1, 20, "no partition 1")]:
        with pytest.raises(ReservoirError, match=words):
            skip(overtaken.project, overtaken.table, partition, to, accept=True)
    skip(overtaken.project, overtaken.table, 0, 20, accept=True)

    with pytest.raises(ReservoirError, match="Nothing of"):
        skip(overtaken.project, overtaken.table, 0, 22, accept=True)


def test_a_skip_that_was_killed_counts_for_nothing_and_can_be_repeated(overtaken, monkeypatch):
    def crash(table, commit):
        raise Crash

    with monkeypatch.context() as patch, pytest.raises(Crash):
        patch.setattr(Table, "commit", crash)
        skip(overtaken.project, overtaken.table, 0, 15, accept=True)
    assert show_table(overtaken.project, overtaken.table).gaps == []

    skip(overtaken.project, overtaken.table, 0, 20, accept=True)

    assert show_table(overtaken.project, overtaken.table).gaps == [Gap(0, 0, 10, 20)]


@pytest.fixture
def mended(make_project):
    """JSON was rejected in two epochs under `format = "avro"`, and that setting is now corrected."""
    feed = make_feed(make_project, 'format = "avro"')
    feed.send({"id": 0}, b'{"id": 1}', b"junk")
    feed.persist()
    feed.recreate()
    feed.send(b'{"id": 2}', b'{"id": 3}', key=b"k", headers=[("h", b"v")], timestamp=5000)
    feed.persist()
    settings = feed.project.root / "reservoir.toml"
    settings.write_text(settings.read_text().replace('format = "avro"', 'format = "json"'))
    feed.project = open_project(feed.project.root)
    return feed


def test_replayed_rejects_take_their_own_positions_once(mended):
    mended.send(b"in the tail")
    assert len(report(mended.project, "rejects", mended.table)) == 5
    assert "junk" in run_cli(mended.project.root, "table", "rejects", mended.table, "--limit", 2).stdout

    assert report(mended.project, "rejects", mended.table, "--replay")["stored"] == 3
    again = replay(mended.project, mended.table)

    assert (again.stored, again.still_rejected) == (0, 1)
    placed = mended.values("select id, _epoch, _offset from {t} order by id")
    assert placed == [(0, 0, 0), (1, 0, 1), (2, 1, 0), (3, 1, 1)]
    kept = mended.values("select _key, _headers, epoch(_timestamp) from {t} where id = 3")
    assert kept == [(b"k", [{"key": "h", "value": b"v"}], 5)]
    assert mended.values("select value from {t}__rejects order by 1") == [(b"in the tail",), (b"junk",)]
    assert verify(mended.project, mended.table).ok


def test_replays_that_race_each_other_and_the_persister_repeat_nothing(mended, monkeypatch):
    mended.send(b'{"id": 4}')
    all_have_read, store, waited = threading.Barrier(3, timeout=60), Target.store, set()

    def store_together(target, span):
        if threading.get_ident() not in waited and len(waited) < 3:
            waited.add(threading.get_ident())
            all_have_read.wait()
        return store(target, span)

    monkeypatch.setattr(Target, "store", store_together)
    with ThreadPoolExecutor(2) as threads:
        replays = [threads.submit(replay, mended.project, mended.table) for _ in range(2)]
        mended.persist()

    assert sum(each.result().stored for each in replays) == 3
    assert mended.stored_ids() == [0, 1, 2, 3, 4]


def test_a_replay_that_dies_after_a_commit_resumes(mended, monkeypatch):
    commit = Table.commit

    def die_after(table, change):
        commit(table, change)
        raise Crash

    monkeypatch.setattr(rejects, "BUFFER", 1)
    with monkeypatch.context() as patch, pytest.raises(Crash):
        patch.setattr(Table, "commit", die_after)
        replay(mended.project, mended.table)

    assert replay(mended.project, mended.table).stored == 2
    assert mended.stored_ids() == [0, 1, 2, 3]
