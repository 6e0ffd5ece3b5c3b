"""The commands in the manual are run, as a reader would type them."""

import multiprocessing
import re
import sqlite3
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing

import pytest
from benchmarks.kafka_connect import KafkaConnect
from confluent_kafka import TopicPartition
from pyarrow import csv

from manual_pages import DOCS, PAGES, ROOT, Reader, Step, blocks, call, commands, is_plain, steps
from reservoir.process import lean_process
from reservoir_planner.operators.samples import mailing_list
from sink_files import OldSink
from support import run_cli, wait_until
from topics import TIME, Feed, record_schema

TUTORIAL, GUIDE = DOCS / "tutorial.md", DOCS / "from-kafka-connect.md"
OWN_TESTS = [TUTORIAL, GUIDE, ROOT / "README.md", ROOT / "examples/retail/README.md"]

# A block that matches is not run. The parser still checks its lines; see `test_docs.py`.
NOT_RUN = {
    r"(?<!sqlite)://|postgres-changes": "It names a server of the reader's",
    r"^(make|pip|python -m) ": "It installs, or is a long run of its own",
    r"\b(docker|kubectl|promtool) ": "It needs a container engine or a cluster",
    r"reservoir (up|down|run|restore)\b|Ctrl-C": "It starts or stops a stack, or does not end",
    r"reservoir sandbox ": "A sandbox fetches packages, and takes long to start; see tests/sandbox",
    r"--engine spark": "Spark takes long to start; see tests/spark",
}
# All that the other blocks may call. So a new one reaches no server but the test's own.
RUNNABLE = re.compile(r"(reservoir|eval|set) |(curl|psql) .*\$RESERVOIR_\w+_URL")

# What the other pages' examples name, beyond what the tutorial leaves.
FILES = {
    "flights.csv": "carrier,origin,tailnum,dep_delay,time_hour\nUA,JFK,N1,75,2013-12-02T10:00:00Z\n",
    "clicks.csv": "page,at\nhome,2020-01-01T00:00:00Z\n",
    "invoices.csv": "id,due\n1,03/04/2025\n2,NA\n",
    "exports/2019.csv": "order_id,customer_id,ordered_at,total\n1,7,2019-05-01T10:00:00Z,9.5\n",
    "shared/operations/winter.txt": "Late payments\nAuthor: Network planning\n\nFlights are late in winter.\n",
}
SETTINGS = '[tables.clicks]\nevent_time = "at"\nretain = "90d"\n'
PREPARATION = """
reservoir load flights.csv --table flights
reservoir load clicks.csv --table clicks
reservoir load contacts.csv --table contacts
reservoir imp index shared/operations
"""


def examples():
    return [
        block
        for page in PAGES
        for block in blocks(page, "sh")
        if page not in OWN_TESTS and not any(re.search(rule, block, re.MULTILINE) for rule in NOT_RUN)
    ]


@pytest.mark.timeout(900)  # some eighty commands, on a machine that may be busy
def test_the_tutorial_and_then_the_other_pages_examples_work(tmp_path):
    reader, shop = Reader(tmp_path), tmp_path / "shop"
    *story, ending = steps(TUTORIAL)
    lines = [" ".join(words) for block in examples() for words in commands(block)]
    assert [line for line in lines if not RUNNABLE.match(line)] == [], "Extend RUNNABLE or NOT_RUN."
    try:
        for step in story:
            reader.follow(step)

        prepare(shop)
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), lean_process) as one_process:
            for block in [PREPARATION, *examples()]:
                print(block)  # a failure's report then ends with its block
                one_process.submit(call, shop, block).result() if is_plain(block) else reader.type(block)

        reader.follow(ending)
    finally:
        run_cli(shop, "down", check=False)


def prepare(shop):
    for name, text in FILES.items():
        (shop / name).parent.mkdir(parents=True, exist_ok=True)
        (shop / name).write_text(text)
    with (shop / "reservoir.toml").open("a") as settings:
        settings.write(SETTINGS)
    csv.write_csv(mailing_list(20), shop / "contacts.csv")
    with closing(sqlite3.connect(shop / "shop.db")) as database:
        database.execute("create table orders as select 1 as id, 250 as total")
    (shop / "examples").symlink_to(ROOT / "examples")


@pytest.fixture
def old_sinks_folder(make_project):
    """It has offsets 0 to 799 of shop.orders, and Kafka has 500 to 999."""
    feed = Feed(make_project(), "shop.orders")
    schema = record_schema(id="long", ordered_at=TIME)
    orders = [{"id": number, "ordered_at": 1_741_000_000_000 + number} for number in range(1000)]
    feed.send(*orders, schema=schema)
    sink = OldSink(feed)
    for first in (0, 400):
        sink.write(dict(enumerate(orders[first : first + 400], first)), schema=schema)
    for deletion in feed.cluster.admin.delete_records([TopicPartition(feed.topic, 0, 500)]).values():
        deletion.result()
    yield sink.root / "topics" / feed.topic
    feed.cluster.admin.delete_topics([feed.topic])[feed.topic].result()


def test_the_way_from_kafka_connect_and_back_loses_and_repeats_nothing(
    broker, registry_url, old_sinks_folder, tmp_path
):
    log, copy = tmp_path / "app.log", tmp_path / "app.log.copy"
    log.write_text("first\nsecond\n")
    sign_in = {
        f"RESERVOIR_KAFKA_{key.upper().replace('.', '_')}": value
        for key, value in broker.config.items()
        if key != "bootstrap.servers"
    }
    with KafkaConnect(tmp_path / "connect", broker.config, distributed=True) as there:
        there.create("app-log", {"connector.class": "FileStreamSource", "file": str(log), "topic": "app-log"})
        there.create(
            "app-log-copy", {"connector.class": "FileStreamSink", "file": str(copy), "topics": "app-log"}
        )
        wait_until(lambda: copy.exists() and copy.read_text() == log.read_text())
        reader = Reader(
            tmp_path,
            KAFKA_BROKERS=broker.config["bootstrap.servers"],
            REGISTRY_URL=registry_url,
            CONNECT_URL=there.url,
            WORKER_CONFIG=str(there.folder / "worker.properties"),
            SINK_FOLDER=str(old_sinks_folder),
            APP_LOG=str(log),
        )
        setting_up, *moving = steps(GUIDE)
        reader.follow(setting_up)
        reader.variables |= sign_in
        try:
            for step in moving:
                reader.follow(step)
        finally:
            run_cli(tmp_path / "moved", "down", check=False)


def test_the_readmes_first_project_works(tmp_path):
    [script] = [block for block in blocks(ROOT / "README.md", "sh") if "reservoir init" in block]
    *start, query, stop = script.replace("source .venv/bin/activate", "").splitlines()
    reader = Reader(tmp_path)
    try:
        reader.type("\n".join(start))
        reader.follow(Step(query, "count_star() sum(total)\n2 34.9"))
        reader.follow(Step(stop, "Stopped."))
    finally:
        run_cli(tmp_path / "shop", "down", check=False)
