"""`python -m chaos.rigged TRAPS ARGS` is `reservoir ARGS`, with traps at named moments of a commit.

A file in the folder TRAPS sets one: its name is the moment and its text the action. It springs once.
Events are printed, since a file could not be written on a full disk.
"""

import os
import signal
import sys
import threading
import time
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from reservoir.process import lean_process

UNFENCED = "unfenced"  # a file of this name removes the comparison of positions


def event(*names):
    os.write(1, "".join(f"<{name}>\n" for name in names).encode())


def spring(traps, moment, seconds=0.0):
    """A trap may ask to be late by some share of `seconds`."""
    try:
        claimed = (traps / moment).rename(traps / "sprung")
    except FileNotFoundError:
        return
    action, share = claimed.read_text().split()
    event("sprung")
    if action == "fail":
        raise OSError(f"injected failure at `{moment}`")
    number = {"kill": signal.SIGKILL, "freeze": signal.SIGSTOP}[action]
    if delay := float(share) * seconds:
        threading.Timer(delay, os.kill, [os.getpid(), number]).start()
    else:
        os.kill(os.getpid(), number)
        time.sleep(0.05)  # the signal may go to another thread first


def rig(traps):
    from reservoir.lake import table
    from reservoir.lake.storage import Folder
    from reservoir.persist.target import Target

    create, commit, publish = Folder.create, table.Table.commit, table._publish
    store, store_rejects, objection = Target.store, Target._store_rejects, table.objection

    publishing = 0.0  # seconds that the last commit took

    def spring_for_rows(moment, change):
        if change.add and change.expect:
            spring(traps, moment, publishing)

    @contextmanager
    def rigged_create(folder, path):
        with create(folder, path) as sink:
            yield sink
            spring(traps, "writing")

    def rigged_commit(self, change):
        spring_for_rows("staged", change)
        return commit(self, change)

    def rigged_publish(handle, change):
        nonlocal publishing
        spring_for_rows("checked", change)
        began = time.monotonic()
        publish(handle, change)
        publishing = time.monotonic() - began
        spring_for_rows("published", change)

    def rigged_store_rejects(*args):
        store_rejects(*args)
        spring(traps, "rejects stored")

    def watched_store(self, span):
        try:
            files = store(self, span)
        except Exception as error:
            event("refused" if isinstance(error, table.Superseded) else "failed")
            raise
        if files:
            moved = (key for key, offset in span.expect.items() if span.marks[key] != offset)
            event("committed", *(f"moved {key.rpartition('/')[2]}" for key in moved))
        return files

    Folder.create, table.Table.commit, table._publish = rigged_create, rigged_commit, rigged_publish
    Target.store, Target._store_rejects = watched_store, rigged_store_rejects
    if (traps / UNFENCED).exists():
        table.objection = lambda change, head: objection(replace(change, expect={}), head)


if __name__ == "__main__":
    lean_process()
    from reservoir_console.cli import main

    rig(Path(sys.argv.pop(1)))
    main()
