import time

import pytest

from reservoir.meters import readings
from reservoir.upkeep.verify import verify
from reservoir_deploy.logs import log_file
from reservoir_deploy.scaling.demand import demand_of
from reservoir_deploy.stack import running, status
from support import unique, wait_until
from topics import Feed, record_schema

SERIES = record_schema(points={"type": "array", "items": "int"})  # cheap to send, and dear to store
STEADY, TICK = 3000, 0.1  # records a second, and seconds between two sends


class Sender:
    """It waits while the persister is far behind, so that a crowded machine gets no more than it can do."""

    def __init__(self, feed):
        self.feed, self.sent = feed, 0
        self._value = feed.encode({"points": [number % 61 for number in range(2000)]}, SERIES)

    def send(self, count):
        for number in range(count):
            self.feed.producer.produce(self.feed.topic, self._value, partition=number % 4)
        assert self.feed.producer.flush(60) == 0
        self.sent += count

    def send_until(self, rate, condition, most_behind):
        deadline = time.monotonic() + 120
        while not condition():
            now, stack = time.monotonic(), status(self.feed.project)
            demand = demand_of(self.feed.project, "persister", 1)
            assert now < deadline, demand
            assert (stack.state, stack.problems) == ("running", [])
            assert {copy.state for copy in stack.roles} == {"running"}
            if demand.lag < most_behind:
                self.send(round(rate * TICK))
            time.sleep(max(0, now + TICK - time.monotonic()))


@pytest.mark.timeout(600)
def test_a_tenfold_burst_adds_a_worker_drains_and_removes_it(make_project):
    topic = unique("topic")
    project = make_project(
        f'[persist]\ntopics = ["{topic}"]\ncommit_interval = "2s"\nsession_timeout = "5m"\n'
        '[scaling]\ncpus = 2\ndrain_time = "2s"\ncool_down = "2s"\n'
    )
    sender = Sender(feed := Feed(project, topic, partitions=4))
    feed.producer = project.cluster().producer({"compression.type": "lz4", "enable.idempotence": True})

    def two_are_at_work():
        with_work = [reading for reading in readings(project, "persister") if reading.parts]
        return len(with_work) == 2 and [copy.index for copy in status(project).roles] == [0, 1]

    def stored():
        return feed.values("select count(*) from {t}", committed=True)[0][0] if feed.head() else 0

    with running(project, only=["persister"]):
        [first] = status(project).roles
        sender.send(4)
        wait_until(stored, timeout=120)  # or loading libraries would count as the cost of records
        sender.send_until(STEADY, lambda: sender.sent > STEADY and status(project).roles == [first], STEADY)

        sender.send_until(10 * STEADY, two_are_at_work, most_behind=20 * STEADY)
        sender.send_until(STEADY, lambda: len(readings(project, "persister")) == 1, most_behind=STEADY / 10)
        sender.send(4)  # to each partition: none may wait for the session of the worker that left
        wait_until(lambda: stored() >= sender.sent, timeout=120)
        wait_until(lambda: status(project).roles == [first])

    assert feed.values("select count(*), count(distinct (_partition, _offset)) from {t}", committed=True) == [
        (sender.sent, sender.sent)
    ]
    assert verify(project, feed.table).ok
    log = log_file(project.state, "supervisor").read_text()
    assert "Scaling persister from 1 to 2 workers" in log
    assert "Scaling persister from 2 to 1 workers" in log
