import sys

import psutil
from benchmarks.measure import Command, measure
from benchmarks.report import Figures, advantage, medians

from support import wait_until

# Holds 200 MB, spends half a second of CPU, reports, and stays alive after its parent has gone.
CHILD = """
import os, time
held = b"x" * 200 * 2**20
while time.process_time() < 0.5: pass
time.sleep(1)
print(os.getpid(), flush=True)
time.sleep(600)
"""
PARENT = f"""
import subprocess, sys
child = subprocess.Popen([sys.executable, "-c", {CHILD!r}], stdout=subprocess.PIPE)
print(int(child.stdout.readline()))
sys.exit(3)
"""


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_child_that_nobody_waits_for_is_counted_and_then_ended(tmp_path):
    usage = measure(Command([sys.executable, "-c", PARENT], {}), tmp_path / "log")

    assert usage.status == 3
    assert usage.cpu_seconds >= 0.45
    assert 200 < usage.peak_distinct_bytes / 2**20 < usage.peak_bytes / 2**20 < 300
    wait_until(lambda: is_gone(int((tmp_path / "log").read_text())))


def test_each_figure_has_its_own_median():
    rounds = [Figures(1, 5, 9, 2, 1, 4), Figures(2, 6, 7, 3, 2, 6), Figures(30, 4, 8, 1, 1, 5)]

    assert medians(rounds) == Figures(2, 5, 8, 2, 1, 5)


def test_an_advantage_is_above_one_where_we_are_faster_or_smaller():
    assert advantage(Figures(900, 450, 2, 100, 80, 8), Figures(300, 300, 8, 500, 480, 4)) == Figures(
        3, 1.5, 4, 5, 6, 0.5
    )
