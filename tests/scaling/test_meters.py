import subprocess
import sys
from contextlib import closing

from reservoir.meters import Meter, Part, Progress, Sample, metered, readings
from reservoir.persist.worker import Worker
from reservoir_deploy.scaling.demand import demands
from support import wait_until
from topics import make_feed

WORKER = """
import sys
from reservoir.meters import Progress, metered
from reservoir.project import open_project
with metered(open_project(sys.argv[1]), "persister", lambda: {0: Progress(0, 7)}):
    input()
"""


def last_reading(*moments):
    """One second and half a second of CPU pass between two moments."""
    meter = Meter()
    return [meter.read(Sample(at, at / 2, 0, parts)) for at, parts in enumerate(moments)][-1]


def test_arrivals_are_what_was_handled_and_what_the_lag_grew_by():
    reading = last_reading(
        *({"hot": Progress(100 * at, 50 * at), "idle": Progress(9, 0)} for at in range(20))
    )

    assert (reading.cpu, reading.rate, reading.parts) == (0.5, 100, [Part(150, 950)])


def test_a_part_that_comes_goes_or_starts_again_adds_to_no_rate():
    reading = last_reading(
        {"gone": Progress(10**6, 10**6), "rewound": Progress(500, 0)},
        {"new": Progress(10**9, 40), "rewound": Progress(0, 500)},
    )

    assert (reading.rate, reading.parts) == (0, [Part(0, 40), Part(0, 500)])


def test_a_batch_that_outlasts_the_window_leaves_the_cost_known_for_a_while():
    start, busy = {0: Progress(0, 100)}, {0: Progress(32, 68)}

    assert last_reading(start, *[busy] * 16).rate == 2
    assert last_reading(start, *[busy] * 40).rate == 0


def test_a_worker_counts_from_another_process_until_it_is_killed(offline_project):
    project = offline_project
    with subprocess.Popen([sys.executable, "-c", WORKER, project.root], stdin=subprocess.PIPE) as worker:
        wait_until(lambda: readings(project, "persister"))
        found = {one.role: (one.workers, one.wanted, one.lag) for one in demands(project)}
        worker.kill()

    assert found == {"connect": (0, 1, 0), "persister": (1, 1, 7), "marketplace": (0, 1, 0)}
    assert readings(project, "persister") == []
    with metered(project, "persister", dict):
        wait_until(lambda: readings(project, "persister"))
    assert project.state.names_in("run/meters") == []


def test_neither_buffered_records_nor_a_stuck_topic_are_a_persisters_lag(make_project):
    feed = make_feed(make_project, more='[persist]\ncommit_interval = "1h"')
    feed.send_ids(range(1000))
    with closing(Worker(feed.project, feed.cluster, lambda part, problem: None)) as worker:
        worker.assign({feed.topic: {0}, "absent": {0}})

        def progress(done):
            worker.step()
            found = worker.progress()
            return found if found and found[feed.topic, 0].done >= done else None

        assert wait_until(lambda: progress(1)) == {(feed.topic, 0): Progress(100, 900)}
        assert wait_until(lambda: progress(1000)) == {(feed.topic, 0): Progress(1000, 0)}
        assert (feed.stored_ids(), list(worker.setbacks)) == ([], ["absent"])
