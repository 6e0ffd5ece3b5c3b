"""The persister as a role: many topics, several workers, and no end."""

import threading
from contextlib import contextmanager

from confluent_kafka import ConsumerGroupTopicPartitions

from reservoir.naming import persisted_topics, table_of
from reservoir.persist.group import persist_forever
from reservoir.roles import Duty
from support import run_cli, unique, wait_until
from topics import Feed, make_feed

QUICK = 'commit_interval = "200ms"\nsession_timeout = "2s"'


@contextmanager
def persister(project):
    """Yields what it reports, by topic, and how many records it has read, under `records`."""
    seen = {}
    duty = Duty(report=seen.__setitem__)
    arguments = (
        lambda topics: persisted_topics(project.settings, topics),
        lambda count: seen.update(records=count),
    )
    thread = threading.Thread(target=persist_forever, args=(project, duty, *arguments))
    thread.start()
    try:
        yield seen
    finally:
        duty.stop.set()
        thread.join()


def test_a_topic_that_clashes_or_cannot_be_read_stops_alone(make_project):
    shop = unique("shop")
    project = make_project(f'[persist]\ntopics = ["{shop}.*"]\n{QUICK}')
    (project.root / "views" / f"{shop}_report.sql").write_text("select 1")
    orders, shouting, binary, report, dead = (
        Feed(project, f"{shop}.{name}") for name in ("orders", "Orders", "binary", "report", "orders.dlq")
    )
    orders.send_ids([1])
    binary.send(b"\x08\x96\x01")
    for feed in (report, dead):
        feed.send_ids([9])

    with persister(project) as seen:
        wait_until(orders.stored_ids)
        shouting.send_ids([2])
        wait_until(lambda: all(seen.get(feed.topic) for feed in (shouting, binary, report)))
        later = Feed(project, f"{shop}.later")
        later.send_ids([3])
        wait_until(later.stored_ids)

        assert f'[tables.NAME] with `topic = "{shouting.topic}"`' in seen[shouting.topic]
        assert f"Cannot read topic {binary.topic}" in seen[binary.topic]
        assert "defines a view" in seen[report.topic]
    assert orders.ids() == [1]
    assert project.lake.names() == [later.table, orders.table]


def test_workers_share_partitions_and_hand_over_without_loss(make_project):
    topic = unique("shared")
    feed = Feed(make_project(f'[persist]\ntopics = ["{topic}"]\n{QUICK}'), topic, partitions=4)
    sent = []

    def send_more():
        for partition in range(4):
            feed.send_ids([len(sent)], partition=partition)
            sent.append(len(sent))

    with persister(feed.project) as first:
        wait_until(lambda: send_more() or first.get("records"))
        with persister(feed.project) as second:
            wait_until(lambda: send_more() or second.get("records", 0) > 10)
        send_more()
        wait_until(lambda: feed.stored_ids() == sent)

        def advised():
            group = ConsumerGroupTopicPartitions(feed.cluster.own_name("persist"))
            [answer] = feed.cluster.admin.list_consumer_group_offsets([group]).values()
            return sum(place.offset for place in answer.result().topic_partitions)

        wait_until(lambda: advised() == len(sent))


def test_a_guest_persists_only_what_is_listed(make_project, offline_project):
    topics = ["_schemas", "__consumer_offsets", "connect-offsets", "shop.orders", "shop.orders-dlq", "other"]
    listed = make_project(
        '[persist]\ntopics = ["*.orders*", "_schemas"]\n[tables.mine]\ntopic = "other"'
    ).settings

    assert persisted_topics(make_project().settings, topics) == []
    assert persisted_topics(offline_project.settings, topics) == ["shop.orders", "other"]
    assert persisted_topics(listed, topics) == ["_schemas", "shop.orders", "other"]
    assert [table_of(listed, topic) for topic in ("Shop.Orders-2", "other")] == ["shop_orders_2", "mine"]


def test_a_read_only_project_persists_and_queries_but_creates_no_topic(make_project):
    feed = make_feed(make_project)
    feed.send_ids([1, 2])
    guest = make_project("read_only = true")
    before = feed.cluster.topic_names()

    run_cli(guest.root, "persist", feed.topic, "--until-caught-up")
    missing = run_cli(guest.root, "persist", feed.topic + "x", "--until-caught-up", check=False)

    assert guest.sql(f"select count(*) n from {feed.table}", committed=True)["n"].to_pylist() == [2]
    assert missing.returncode == 1
    assert f"Did you mean `{feed.topic}`" in missing.stderr
    assert feed.cluster.topic_names() == before
