"""A suspended process keeps its locks. No worker may wait for one."""

import fcntl
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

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
