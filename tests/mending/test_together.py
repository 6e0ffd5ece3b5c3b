"""Where deletions, rewinds and purges meet `start`, backfills and a persister's buffer."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from reservoir.erasure.purging import purge
from reservoir.errors import ReservoirError
from reservoir.kafka.scan import scan
from reservoir.lake.table import Superseded
from reservoir.persist.writer import TopicWriter
from reservoir.upkeep.deleting import delete_rows
from reservoir.upkeep.rewinding import rewind
from reservoir_console.backfilling import backfill_source
from residue import files_with
from sink_files import OldSink, verified
from topics import make_feed
from upkeep_support import expire

SECRET = 987654321


def delete(feed, where):
    delete_rows(feed.project, feed.table, where, accept=True)


def back(feed, to):
    rewind(feed.project, feed.table, str(to), accept=True)


def assert_holds(feed, ids):
    assert feed.settled("select id from {t} order by id") == [(number,) for number in ids]
    verified(feed)


@pytest.mark.parametrize(
    ("gone", "to"),
    [(1, None), (5, None), (None, "0:2"), (5, "0:4")],
    ids=["stored", "buffered", "back", "both"],
)
def test_a_persisters_buffer_neither_repeats_nor_revives_a_record(make_project, gone, to):
    feed = make_feed(make_project)
    feed.send_ids(range(4))
    feed.persist()
    feed.send_ids(range(4, 8))
    with ThreadPoolExecutor(1) as threads:
        writer = TopicWriter(feed.project, feed.cluster, feed.topic, [0], threads)
        for messages in scan(feed.cluster, feed.topic, {0: range(4, 8)}):
            writer.add(messages, {})
        assert writer.buffered
        if gone:
            delete(feed, f"id = {gone}")
        if to:
            back(feed, to)
        with suppress(Superseded):
            writer.finish()

    assert_holds(feed, [number for number in range(8) if number != gone])


def test_what_was_deleted_or_purged_stays_out_through_backfills_and_rewinds(make_project):
    feed = make_feed(make_project, "start = { 0 = 8 }")
    ids = [*range(5), SECRET, *range(6, 12)]
    feed.send_ids(ids)
    expire(feed, 3)
    feed.persist()
    (old := feed.project.root / "old.csv").write_text(f"id\n-2\n-1\n{SECRET}\n")
    sink = OldSink(feed)
    sink.write({offset: {"id": number} for offset, number in enumerate(ids[:10])})
    delete(feed, "id = 9")
    back(feed, "0:7")
    assert_holds(feed, [7, 8, 10, 11])

    backfill_source(feed.project, str(old), feed.table, {})
    sink.load()
    delete(feed, "id in (-2, 1, 4)")
    done = purge(feed.project, feed.table, f"id = {SECRET}", accept=True)
    assert (done.rows, any(f"{sink.root}, {old}" in line for line in done.not_reached)) == (2, True)
    left = [-1, 0, 2, 3, 6, 7, 8, 10, 11]
    with pytest.raises(ReservoirError, match="no longer holds 2 of"):
        back(feed, "0:0")
    back(feed, "0:3")
    assert feed.ids() == left
    sink.write({offset: {"id": ids[offset]} for offset in range(1, 11)})
    sink.load()
    backfill_source(feed.project, str(old), feed.table, {})

    assert_holds(feed, left)
    assert files_with(feed.project, SECRET) == []


def test_a_rewind_to_the_first_version_keeps_the_start(make_project):
    feed = make_feed(make_project, "start = { 0 = 2 }", partitions=2)
    feed.send_ids(range(4))
    feed.persist()

    back(feed, 0)

    assert feed.stored_ids() == []
    assert_holds(feed, [2, 3])


def test_history_that_would_expire_for_want_of_a_time_is_refused(make_project):
    feed = make_feed(make_project, 'retain = "90d"')
    feed.send_ids(range(3))
    (sink := OldSink(feed)).write(range(3))

    with pytest.raises(ReservoirError, match="expire at once"):
        sink.load()

    assert_holds(feed, range(3))
