"""Too slow for `make test`. Run them with `.venv/bin/pytest tests/deployment/slow_profiles.py`."""

import json

import pytest

from compose_stack import Stack
from deploy_files import compose_file
from support import wait_until

pytestmark = pytest.mark.timeout(1800)


@pytest.fixture(scope="module")
def stack():
    with Stack(compose_file("demo", "spark")) as stack:
        stack.up()
        yield stack


def test_the_demo_fills_the_project(stack):
    assert stack.rows("select count(*), count(distinct _period) from flights", "--committed") == ["336776,13"]
    found = json.loads(stack["console"].output("reservoir", "imp", "search", "tail number", "--json"))
    assert "table:planes" in [hit["id"] for hit in found["hits"]]


def test_spark_reads_the_lake(stack):
    sql = "select origin, count(*) from flights group by 1 order by 1"

    assert stack.rows(sql, "--engine", "spark") == ["EWR,120835", "JFK,111279", "LGA,104662"]
    assert "Launching executor" in stack["spark-master"].log.read_text()


def test_after_a_crash_the_dead_broker_is_fenced_before_kafka_starts_whole(stack):
    kafka = stack["kafka"]
    kafka.process.kill()
    kafka.log.unlink()

    kafka.start()
    kafka.await_ready()

    assert "Fencing broker 1" in kafka.log.read_text().partition("due to signal SIGTERM")[0]
    assert "due to signal SIGTERM" in kafka.log.read_text()
    stack["console"].output("tee", "in/airlines/more.csv", stdin=b"carrier,name\nZZ,Zephyr\n")
    wait_until(lambda: stack.rows("select count(*) from airlines") == ["17"], 240)


def test_a_second_start_keeps_everything(stack):
    assert None not in stack.stop().values()

    stack.up()

    assert stack.rows("select count(*) from flights") == ["336776"]
