"""What a connector's task tells the meter."""

import threading
from contextlib import contextmanager
from dataclasses import replace

import pyarrow as pa

from connectors_support import source_of
from reservoir.errors import ReservoirError
from reservoir.sinks import Sink
from reservoir.sources import Batch, Source
from reservoir_connectors.configs import parse_config
from reservoir_connectors.runner import Run
from reservoir_connectors.status import Activity, Recorder
from support import wait_until
from topics import make_feed

QUICK = '[scaling]\ndrain_time = "3s"'


@contextmanager
def attempt(project, config):
    run, stop = Run(project, Recorder(config.name, Activity())), threading.Event()
    thread = threading.Thread(target=run.attempt, args=(config, stop))
    thread.start()
    try:
        yield run
    finally:
        stop.set()
        thread.join()
    assert run.progress() is None


def test_a_source_is_pressed_until_it_gets_to_rest(make_project):
    dry = threading.Event()

    class Spring(Source):
        def __init__(self, settings, context):
            pass

        def partitions(self):
            return ["only"]

        def read(self, partition, start):
            while not dry.wait(0.02):
                yield Batch(pa.record_batch({"n": [1]}), {"at": 1})

    with attempt(make_project(QUICK), replace(source_of(None, {}), connector_type=Spring)) as run:
        wait_until(lambda: (found := run.progress()) and found.done and found.is_pressed)
        dry.set()
        wait_until(lambda: not run.progress().is_pressed)


def test_a_sinks_lag_is_what_it_has_yet_to_be_given_and_none_once_it_fails(make_project):
    feed = make_feed(make_project, more=QUICK)
    feed.send_ids(range(50))
    opened, full = threading.Event(), threading.Event()

    class Holder(Sink):
        def __init__(self, settings, context):
            pass

        def open(self, places):
            return {}

        def write(self, records):
            opened.wait(60)
            if full.is_set():
                raise ReservoirError("It is full.")

        def commit(self, offsets, final):
            return {}

    config = parse_config({"name": "holder", "connector.class": "FileStreamSink", "topics": feed.topic})
    with attempt(feed.project, replace(config, connector_type=Holder)) as run:
        wait_until(lambda: (found := run.progress()) and found[:2] == (0, 50))
        opened.set()
        wait_until(lambda: run.progress()[:2] == (50, 0))
        full.set()
        feed.send_ids(range(50))
        wait_until(lambda: run.failures)
        assert run.progress() is None
