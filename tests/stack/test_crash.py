from support import wait_until
from topics import make_feed


def test_a_transaction_committed_just_before_the_broker_is_killed_becomes_readable(broker, make_project):
    feed = make_feed(make_project, partitions=40)  # each needs a marker, which keeps the commit under way
    producer = feed.transaction()
    for partition in range(40):
        producer.produce(feed.topic, feed.encode({"id": partition}), partition=partition)
    producer.commit_transaction()

    broker.restart()

    wait_until(lambda: len(feed.ids()) == 40, timeout=30)
