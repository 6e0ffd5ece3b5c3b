"""Event-time windows."""

import random
import secrets
import time
from collections import Counter

import pytest

from reservoir.errors import ReservoirError
from reservoir.jobs.streaming import open_rows
from reservoir.jobs.streaming.options import Window
from reservoir.jobs.streaming.topics import TopicOutput
from reservoir.jobs.streaming.unread import first_unread
from reservoir.jobs.streaming.watermark import NEVER, Watermark
from streams import MINUTE

START = "epoch(window_start) // 60"
COUNTS = f"select {START}, who, n from counts order by all"
LATE = f"select id, {START}, late_reason from job__counts__late order by all"


def counting(window="size: 10m, lateness: 0s", more=""):
    return f"""
  counts:
    sql: select who, count(*) as n from SOURCE group by who
    window: {{time: happened, {window}}}
    into: counts
{more}"""


def test_a_window_counts_all_partitions_and_its_rows_outlast_the_process(stream):
    stream.write(counting()).send((1, "ada", 1), (2, "bob", 2), (3, "ada", 11))
    stream.send((4, "ada", 3), partition=1)
    stream.run()
    assert stream.values(COUNTS) == [(0, "ada", 2), (0, "bob", 1)]

    stream.send((5, "ada", 12), (6, "cy", 20), partition=1)
    stream.run()

    assert stream.values(COUNTS) == [(0, "ada", 2), (0, "bob", 1), (10, "ada", 2)]
    cluster = stream.feed.cluster
    assert first_unread(stream.project, cluster)(cluster.describe(stream.feed.topic)) == {0: 3, 1: 1}


def test_a_late_row_is_kept_once_for_each_window_that_it_missed(stream):
    stream.write(counting("size: 10m, every: 5m, lateness: 0s")).send((1, "ada", 7), (2, "ada", 11))
    stream.run()
    stream.send((3, "ada", 8), (4, "ada", 1), (5, "ada", time.time() / 60 + 10_000), (6, "bob", 15))
    stream.feed.send(None, key=b"gone")
    stream.run()
    stream.run()

    assert stream.values(COUNTS) == [(0, "ada", 1), (5, "ada", 3)]
    assert stream.values(LATE) == [
        (3, 0, "its window had closed"),
        (4, -5, "its window had closed"),
        (4, 0, "its window had closed"),
        (5, None, "its time is over a day ahead"),
        (None, None, "it has no time"),
    ]


def test_any_sql_function_or_check_works_on_one_window_at_a_time(stream):
    stream.code("def most(batch):\n    return {'most': [max(batch['n'].to_pylist())]}")
    later = """
    checks: [{unique: who}, {sql: count(*) <= 2}]
  top: {sql: "select who, sum(n) over () as total from counts order by n desc limit 1", into: {topic: SINK}}
  most: {python: code.py:most, input: counts, whole: true, into: most}
"""
    stream.write(counting(more=later[1:]))
    stream.send((1, "ada", 1), (2, "ada", 2), (3, "bob", 3), (4, "bob", 11), (5, "cy", 20))
    stream.run()

    assert stream.values(f"select {START}, who, total from SINK order by all") == [
        (0, "ada", 3),
        (10, "bob", 1),
    ]
    assert stream.values(f"select {START}, most from most order by all") == [(0, 2), (10, 1)]

    stream.send((6, "ada", 21), (7, "bob", 22), (8, "ada", 30))
    with pytest.raises(ReservoirError, match=r"check .* failed.*No result was written"):
        stream.run()
    assert stream.column("select count(*) from counts") == [3]


def test_an_output_that_missed_a_closing_gets_the_same_rows_as_the_others(stream, monkeypatch):
    stream.write(counting(more="  sent: {sql: from counts, into: {topic: SINK}}"))
    stream.send((1, "ada", 1), (2, "ada", 10))
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(TopicOutput, "commit", lambda *_: 1 / 0)
        stream.run()
    stream.send((3, "ada", 2))
    stream.run()

    assert stream.values(COUNTS) == stream.values(COUNTS.replace("counts", "SINK")) == [(0, "ada", 1)]
    assert stream.values(LATE) == [(3, 0, "its window had closed")]


def test_idle_partitions_hold_up_no_window_and_the_clock_closes_the_last(stream):
    stream.write(counting("size: 200ms, lateness: 0s, idle: 100ms"))
    stream.send((1, "ada", 1), (2, "bob", 2))
    with stream.running():
        stream.until(COUNTS, [(1, "ada", 1), (2, "bob", 1)])


def test_a_changed_window_or_a_new_output_is_refused_with_the_way_to_start_over(stream):
    stream.write(counting()).send((1, "ada", 1), (2, "ada", 10))
    stream.run()

    for changed in (counting("size: 5m"), counting(more="  more: {sql: from counts, into: more}")):
        with pytest.raises(ReservoirError, match=r"cannot go on.*delete .*job__counts__late"):
            stream.write(changed).run()


def test_random_events_are_each_counted_or_late_although_rows_spill_and_close_in_parts(stream, monkeypatch):
    print("seed", seed := secrets.randbelow(10**6))
    chance, sent = random.Random(seed), []
    monkeypatch.setattr(open_rows, "IN_MEMORY", 500)
    monkeypatch.setattr(open_rows, "_CLOSED_AT_ONCE", 150)
    kept = "  kept: {sql: select * from SOURCE where id % 7 > 0}"
    stream.write(kept + counting("size: 15m, every: 5m, lateness: 3m").replace("SOURCE", "kept"))
    for turn in range(3):
        for partition in range(2):
            times = (chance.uniform(-40, 20) + 30 * turn for _ in range(40))
            new = [(len(sent) + number, chance.choice("abc"), at) for number, at in enumerate(times)]
            stream.send(*new, partition=partition)
            sent += new
        stream.run()
    stream.send((1, "end", 1000))
    stream.run()

    found = Counter({(start, who): n for start, who, n in stream.values(COUNTS)})
    found += Counter(stream.values(f"select {START}, who from job__counts__late"))
    fives = ((int(at * MINUTE) // MINUTE // 5, who) for number, who, at in sent if number % 7)
    assert found == Counter((5 * (five - back), who) for five, who in fives for back in range(3))
    assert stream.column("select count(*) = count(distinct (window_end, who)) from counts") == [True]


def test_the_watermark_waits_for_the_slowest_partition_that_is_not_idle():
    watermark = Watermark(Window(size=10**7, every=10**7, lateness=10**6, idle=5), [0, 1], now=0)

    watermark.see(0, 35 * 10**6, now=4)
    assert (watermark.quiet(now=6), watermark.closable([], now=6)) == ({1}, NEVER)
    assert watermark.closable([1], now=6) == 30 * 10**6
    watermark.see(1, 20 * 10**6, now=7)
    assert watermark.closable([], now=7) == 10 * 10**6
    assert [watermark.closable([0, 1], now) // 10**6 for now in (12, 13, 1000)] == [30, 40, 40]
