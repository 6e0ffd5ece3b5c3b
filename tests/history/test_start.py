"""`[tables.T] start`."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from confluent_kafka.admin import NewPartitions

from reservoir.errors import ReservoirError
from reservoir.lake.facts import Gap
from reservoir.lake.table import Table
from reservoir.persist.starting import begun
from reservoir.project import open_project
from reservoir.start import Start
from reservoir.upkeep import trimming
from reservoir.upkeep.rewinding import rewind
from sink_files import verified
from support import wait_until
from topics import make_feed
from upkeep_support import DAY, expire


def change(feed, old, new):
    settings = feed.project.root / "reservoir.toml"
    settings.write_text(settings.read_text().replace(old, new))
    feed.project = open_project(feed.project.root)


def test_a_query_before_the_persister_fixes_what_latest_means(make_project):
    feed = make_feed(make_project, 'start = "latest"', partitions=2)
    feed.send_ids(range(5))
    assert feed.ids() == []
    feed.send_ids([5])
    feed.send_ids([6], partition=1)

    assert feed.settled("select id from {t} order by id") == [(5,), (6,)]
    verdict = verified(feed)
    assert (verdict.left_out, verdict.unchecked) == ([Gap(0, 0, 0, 5)], [])


@pytest.mark.parametrize(
    ("start", "ids"),
    [
        ("2024-01-01T01:00:02+01:00", [2, 3]),
        ('"2024-01-01 00:00:00.5"', [1, 2, 3]),
        ("2024-06-01", []),
        ("{ 0 = 3 }", [3, 9]),
        ('"0:1, 1:1"', [1, 2, 3]),
    ],
)
def test_a_table_starts_at_a_time_or_at_offsets(make_project, start, ids):
    feed = make_feed(make_project, f"start = {start}", partitions=2, config={"retention.ms": "-1"})
    for number in range(4):
        feed.send_ids([number], timestamp=1_704_067_200_000 + 1000 * number)
    feed.send_ids([9], partition=1, timestamp=1000)
    feed.persist()

    assert feed.ids() == ids
    verified(feed)


def test_rivals_agree_even_if_the_first_dies_between_its_commits(make_project, monkeypatch):
    feed = make_feed(make_project, 'start = "latest"')
    feed.send_ids([0])
    topic = feed.cluster.describe(feed.topic)
    with monkeypatch.context() as patched, pytest.raises(ZeroDivisionError):
        patched.setattr(Table, "commit", lambda *_: 1 / 0)
        begun(feed.project, feed.cluster, topic, None)
    feed.send_ids([1])
    with ThreadPoolExecutor(3) as threads:
        list(threads.map(lambda _: begun(feed.project, feed.cluster, topic, None), range(3)))

    assert feed.settled("select id from {t}") == [(1,)]


def test_later_partitions_and_a_new_topic_are_read_whole(make_project):
    feed = make_feed(make_project, 'start = "latest"')
    feed.send_ids([0])
    feed.persist()
    feed.cluster.admin.create_partitions([NewPartitions(feed.topic, 2)])[feed.topic].result()
    wait_until(lambda: feed.cluster.describe(feed.topic).partitions == 2)
    feed.send_ids([1], partition=1, producer=(producer := feed.transaction()))
    producer.commit_transaction(30)
    wait_until(lambda: feed.ids() == [1])
    feed.persist()
    feed.recreate()
    feed.send_ids([2, 3])

    assert feed.settled("select id from {t} order by id") == [(1,), (2,), (3,)]
    verified(feed)


@pytest.mark.parametrize(
    ("start", "told"),
    [
        ("{ 0 = 1 }", "no longer holds .* oldest is 2"),
        ("{ 0 = 5 }", "yet, whose next is 4"),
        ("{ 1 = 0 }", "only the partitions 0 to 0"),
        ("2999-01-01", "in the future"),
    ],
)
def test_a_start_that_kafka_does_not_hold_is_refused_and_not_recorded(make_project, start, told):
    feed = make_feed(make_project, f"start = {start}")
    feed.send_ids(range(4))
    expire(feed, 2)

    with pytest.raises(ReservoirError, match=told):
        feed.persist()
    assert feed.head() is None


@pytest.mark.parametrize("written", ["newest", 5, "20240101", {}, {"a": 1}, {"0": -1}, "0:1,0:2", True, [1]])
def test_any_other_start_is_no_setting(written):
    with pytest.raises(ValueError, match="Expected"):
        Start.parse(written)


def test_a_changed_start_names_a_remedy_that_works(make_project):
    feed = make_feed(make_project, 'start = "latest"')
    feed.send_ids(range(4))
    feed.persist()
    change(feed, '"latest"', '"earliest"')
    with pytest.raises(ReservoirError, match=r'began with start = "latest".*table rewind'):
        feed.persist()

    change(feed, '"earliest"', '"latest"')
    rewind(feed.project, feed.table, "0:1", accept=True)
    feed.persist()

    assert feed.ids(committed=True) == [1, 2, 3]
    assert verified(feed).left_out == [Gap(0, 0, 0, 1)]


def test_a_misspelt_event_time_can_be_corrected_and_keeps_the_start(make_project):
    feed = make_feed(make_project, 'start = "latest"\nevent_time = "idd"')
    feed.send_ids([0])
    feed.persist()
    feed.send_ids([1])
    with pytest.raises(ReservoirError, match="Correct `event_time`"):
        feed.persist()

    change(feed, "idd", "id")
    feed.persist()
    assert feed.ids(committed=True) == [1]


def test_trimming_spares_records_that_were_left_out(make_project):
    feed = make_feed(make_project, "start = { 0 = 2 }", '[persist]\ntopics = ["*"]', partitions=2)
    feed.send_ids(range(4))
    feed.send_ids(range(3), partition=1)
    feed.persist()

    trimming._trim(feed.project, feed.project.lake.table(feed.table), time.time() + 8 * DAY)

    assert feed.cluster.offsets(feed.cluster.describe(feed.topic), "oldest") == {0: 0, 1: 3}
