"""Roles for testing the supervisor. They leave their traces in the project's folder."""

import contextlib
import logging
import os
import subprocess
import sys
import threading
import time
import warnings

from reservoir.errors import ReservoirError
from reservoir.roles import Role, idle

NAMES = ("web", "pair", "parent", "refuser", "crasher", "unused", "late", "waiter", "chief", "noisy")
AWKWARD = 'Zoë "Z"\t\\ \x1b\u2028 O\'Neil'


def _trace(project, event):
    with (project.root / "events").open("a") as events:
        print(event, file=events)


def _web(project, duty):
    time.sleep(0.2)  # long enough for a role that does not wait to get ahead
    _trace(project, "web started")
    duty.ready()
    duty.listener.settimeout(0.02)
    while not duty.stop.is_set():
        with contextlib.suppress(TimeoutError), duty.listener.accept()[0] as caller:
            caller.sendall(str(os.getpid()).encode())
    _trace(project, "web stopped")


def _pair(project, duty):
    _trace(project, "pair started")
    logging.info("copy %d says \x1b[31mhello", duty.index)
    duty.ready()
    while not duty.stop.wait(0.05):
        duty.report(f"topic{duty.index}", "is stuck" if (project.root / "stuck").exists() else None)
    time.sleep(0.2)  # a last commit
    _trace(project, "pair stopped")


def _parent(project, duty):
    sleep = [sys.executable, "-S", "-c", "import time; time.sleep(600)"]
    subprocess.Popen(sleep)
    subprocess.Popen(sleep, start_new_session=sys.platform == "linux")
    duty.ready()
    duty.stop.wait()


def _refuser(project, duty):
    raise ReservoirError("The moon is full. Wait a week.")


def _crasher(project, duty):
    threading.Thread(target=time.sleep, args=[600]).start()
    raise ZeroDivisionError("no luck")


def _waiter(project, duty):
    duty.report("server", "It does not answer.")
    duty.stop.wait()


def _chief(project, duty):
    _trace(project, f"{duty.index} leads")
    duty.ready()
    duty.stop.wait()
    while not (project.root / "committed").exists():
        time.sleep(0.02)
    _trace(project, f"{duty.index} has finished")


def _noisy(project, duty):
    logging.getLogger("rows").info("Row\r%s is bad", AWKWARD)
    warnings.warn("Mind the gap", stacklevel=1)
    (thread := threading.Thread(target={}.pop, args=["key"])).start()
    thread.join()
    raise ZeroDivisionError("no luck")


def _late(project, duty):
    project.kafka_config()


web = Role(_web, port=lambda project: project.settings.stack.console_port)
pair = Role(_pair, after=("web", "unused"), copies=lambda project: 2)
parent = Role(_parent)
refuser = Role(_refuser, after=("parent",))
crasher = Role(_crasher)
unused = Role(_refuser, copies=lambda project: 0)
waiter = Role(_waiter)
chief = Role(_chief, standby=idle)
noisy = Role(_noisy)
late = Role(_late, after=("kafka",))
