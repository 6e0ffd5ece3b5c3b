"""No worker waits for a neighbour, whether that is suspended with its locks or wins every race."""

import fcntl
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from reservoir.lake.table import Table
from reservoir.persist.group import persist_forever
from reservoir.roles import Duty
from support import wait_until
from topics import make_feed


def test_records_are_stored_while_another_process_holds_the_projects_store(make_project):
    feed = make_feed(make_project, more='[persist]\ncommit_interval = "0.1s"')
    feed.send_ids(range(5))
    duty = Duty()
    worker = threading.Thread(target=persist_forever, args=(feed.project, duty, lambda _: [feed.topic]))

    with closing(sqlite3.connect(feed.project.state.folder() / "state.db")) as holder:
        holder.execute("BEGIN IMMEDIATE")
        worker.start()
        try:
            wait_until(feed.stored_ids)
        finally:
            duty.stop.set()
    worker.join()

    assert feed.stored_ids() == list(range(5))


def test_secrets_are_read_while_another_process_holds_their_lock(offline_project):
    state = offline_project.state
    secrets = state.secrets()

    with ThreadPoolExecutor(1) as thread, (state.folder() / "secrets.lock").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert thread.submit(state.secrets).result(timeout=20) == secrets


def test_catching_up_ends_once_a_faster_rival_has_stored_everything(make_project, monkeypatch):
    feed = make_feed(make_project)
    feed.send_ids([0])
    commit, rival_at_work, wins = Table.commit, threading.Lock(), []

    def lose_the_race(table, change):
        if len(wins) < 10 and rival_at_work.acquire(blocking=False):
            wins.append(len(wins) + 1)
            feed.send_ids(wins[-1:])
            feed.persist()
            rival_at_work.release()
        commit(table, change)

    monkeypatch.setattr(Table, "commit", lose_the_race)
    feed.persist()

    assert len(wins) < 10
    assert feed.stored_ids() == [0, *wins]
