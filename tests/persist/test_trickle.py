"""Records that come a few at a time wait undecoded, and are as safe as any others."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from reservoir.errors import Unavailable
from reservoir.kafka.scan import scan
from reservoir.lake.table import Superseded
from reservoir.persist.decoding import TopicDecoder
from reservoir.persist.worker import Worker
from reservoir.persist.writer import TopicWriter
from support import unique, wait_until
from topics import Feed, make_feed


@pytest.fixture
def dripped(make_project):
    """A feed of six records, and a writer that was given them one by one."""
    feed = make_feed(make_project)
    feed.send_ids(range(6))
    messages = [one for batch in scan(feed.cluster, feed.topic, {0: range(6)}) for one in batch]
    with ThreadPoolExecutor(1) as threads:
        writer = TopicWriter(feed.project, feed.cluster, feed.topic, [0], threads)
        for message in messages:
            writer.add([message], {0: message.offset() + 1})
        yield feed, writer, messages


def test_a_trickle_is_decoded_once_for_a_commit(dripped, monkeypatch):
    (feed, writer, _), sizes, decode = dripped, [], TopicDecoder.decode
    monkeypatch.setattr(
        TopicDecoder, "decode", lambda self, rows: sizes.append(len(rows)) or decode(self, rows)
    )

    writer.finish()

    assert (sizes, writer.committed) == ([5], {0: 6})
    assert feed.stored_ids() == list(range(6))


def test_held_records_that_cannot_be_decoded_yet_are_not_passed_over(dripped, monkeypatch):
    feed, writer, _ = dripped

    def without_registry(*_):
        raise Unavailable("The registry did not answer.")

    with monkeypatch.context() as patch, pytest.raises(Unavailable):
        patch.setattr(TopicDecoder, "decode", without_registry)
        writer.flush()
    writer.finish()

    assert (writer.committed, feed.stored_ids()) == ({0: 1}, [0])
    feed.persist()
    assert feed.stored_ids() == list(range(6))


def test_a_held_record_that_kafka_sends_again_is_stored_once(dripped):
    feed, writer, messages = dripped

    with pytest.raises(Superseded):
        writer.add(messages[3:4], {})
        writer.flush()
    writer.finish()
    feed.persist()

    assert feed.stored_ids() == list(range(6))


def test_one_of_many_topics_is_recreated_and_keeps_what_was_held(make_project):
    project = make_project()
    feeds = [Feed(project, unique("topic")) for _ in range(2)]
    worker = Worker(project, project.cluster(), lambda part, problem: None)
    worker.assign({feed.topic: [0] for feed in feeds})
    try:
        for number in range(3):
            if number == 2:
                feeds[0].recreate()
            for feed in feeds:
                feed.send_ids([number])
            wait_until(lambda sent=2 * number + 2: worker.step() or worker.records == sent)
    finally:
        worker.close()

    sql = "select _epoch, id from {t} order by id"
    assert feeds[0].values(sql, committed=True) == [(0, 0), (0, 1), (1, 2)]
    assert feeds[1].values(sql, committed=True) == [(0, 0), (0, 1), (0, 2)]
