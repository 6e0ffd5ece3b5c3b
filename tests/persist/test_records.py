"""What each kind of record becomes, before its commit and after."""

import json
import struct
from datetime import UTC, datetime, timedelta

import pytest
from confluent_kafka import TopicPartition
from confluent_kafka.serialization import MessageField

from reservoir import ReservoirError
from reservoir.persist.worker import Worker
from support import run_cli, wait_until
from topics import IDS, TIME, field, make_feed, record_schema

TIMED = record_schema(id="long", at=["null", TIME])


def test_stock_serializer_records_show_before_any_commit_and_once_after(make_project):
    feed = make_feed(make_project, partitions=3)
    for partition in range(3):
        feed.send_ids(range(partition, 30, 3), partition=partition)

    def ids():
        answer = run_cli(
            feed.project.root, "query", f"select id from {feed.table} order by id", "--format", "json"
        )
        return [row["id"] for row in json.loads(answer.stdout)]

    assert ids() == list(range(30))
    assert feed.head() is None

    run_cli(feed.project.root, "persist", feed.topic, "--until-caught-up", "--workers", 2)

    assert ids() == feed.stored_ids() == list(range(30))


def test_a_bad_record_costs_that_record_alone(make_project):
    feed = make_feed(make_project)
    schema = record_schema(id="long", name="string")
    whole = feed.encode({"id": 9, "name": "truncated"}, schema)
    unknown = b"\0" + struct.pack(">i", 2_000_000_000) + b"\x02"
    feed.send(
        {"id": 1, "name": "a"},
        None,
        b"plain text",
        whole[:-3],
        unknown,
        {"id": 2, "name": "b"},
        schema=schema,
    )

    both = feed.settled(
        "select _offset, id, _deleted, null as value, null as reason from {t} union all "
        "select _offset, null, null, value, reason from {t}__rejects order by 1"
    )

    assert [row[:4] for row in both] == [
        (0, 1, False, None),
        (1, None, True, None),
        (2, None, None, b"plain text"),
        (3, None, None, whole[:-3]),
        (4, None, None, unknown),
        (5, 2, False, None),
    ]
    assert "not Avro" in both[2][4]
    assert "name" in both[3][4]
    assert "no schema with id 2000000000" in both[4][4]


def test_keys_headers_and_timestamps_are_kept(make_project):
    feed = make_feed(make_project)
    feed.send_ids(
        [1], key=b"\xff\0k", headers=[("a", b"1"), ("a", None), ("é", b"")], timestamp=1_500_000_000_123
    )
    feed.send_ids([2], timestamp=86_400_000)

    assert feed.settled("select _key, _headers, _timestamp, _period, _epoch from {t} order by id") == [
        (
            b"\xff\0k",
            [{"key": "a", "value": b"1"}, {"key": "a", "value": None}, {"key": "é", "value": b""}],
            datetime(2017, 7, 14, 2, 40, 0, 123000, UTC),
            "2017-07",
            0,
        ),
        (None, None, datetime(1970, 1, 2, tzinfo=UTC), "1970-01", 0),
    ]


def test_only_committed_transactions_are_seen(make_project):
    feed = make_feed(make_project)
    committed, aborted, still_open = (feed.transaction() for _ in range(3))
    feed.send_ids([1, 2], producer=committed)
    committed.commit_transaction()
    feed.send_ids([3], producer=aborted)
    aborted.abort_transaction()
    feed.send_ids([4], producer=still_open)
    wait_until(feed.rows)

    assert feed.settled("select id from {t} order by id") == [(1,), (2,)]

    still_open.commit_transaction()
    wait_until(lambda: len(feed.ids()) == 3)
    assert feed.settled("select id from {t} order by id") == [(1,), (2,), (4,)]


def test_the_gaps_of_a_compacted_topic_are_normal(make_project):
    config = {"cleanup.policy": "compact", "segment.ms": "1", "min.cleanable.dirty.ratio": "0"}
    feed = make_feed(make_project, config=config)
    for number, key in enumerate("abbbbccccc"):
        feed.send_ids([number], key=key, timestamp=1_000_000 + 1000 * number)

    def compacted():
        feed.project.tails = type(feed.project.tails)(feed.project)
        return feed.ids() in ([0, 4, 9], [0, 4, 8, 9])  # Kafka leaves its newest segment alone

    wait_until(compacted)
    held = feed.settled("select _offset from {t} order by 1")

    assert [offset for (offset,) in held if offset != 8] == [0, 4, 9]


def test_records_that_expired_unstored_stop_the_topic_until_the_loss_is_accepted(make_project):
    feed = make_feed(make_project)
    feed.send_ids(range(10))
    feed.persist()
    feed.send_ids(range(10, 25))
    [deleted] = feed.cluster.admin.delete_records([TopicPartition(feed.topic, 0, 20)]).values()
    deleted.result()

    for attempt in (feed.persist, feed.ids):
        with pytest.raises(
            ReservoirError, match=rf"offsets 10-19 .*table skip {feed.table} --partition 0 --to 20"
        ):
            attempt()
    assert feed.stored_ids() == list(range(10))

    run_cli(feed.project.root, "table", "skip", feed.table, "--partition", 0, "--to", 20, "--yes")

    assert feed.settled("select id from {t} where id >= 9 order by 1") == [
        (n,) for n in (9, 20, 21, 22, 23, 24)
    ]
    assert "10-19" in run_cli(feed.project.root, "table", "history", feed.table).stdout


def test_a_recreated_topic_starts_a_new_epoch_and_skips_nothing(make_project):
    feed = make_feed(make_project)
    feed.send_ids(range(3))
    assert feed.settled("select count(*) from {t}") == [(3,)]
    feed.recreate()
    feed.send_ids(range(3, 8))

    assert feed.settled("select id, _epoch, _offset from {t} order by id") == [
        *((number, 0, number) for number in range(3)),
        *((number, 1, number - 3) for number in range(3, 8)),
    ]


def test_alternating_schemas_and_months_give_one_file_a_month(make_project):
    feed = make_feed(make_project, 'event_time = "at"')
    wider = record_schema(id="long", at=["null", TIME], extra=["null", "string"])
    for number in range(1000):
        value = {"id": number, "at": datetime(2024, 1 + number // 2 % 2, 15, tzinfo=UTC), "extra": "x"}
        feed.producer.produce(feed.topic, feed.encode(value, wider if number % 2 else TIMED))
    feed.send()

    assert feed.settled("select _period, count(*), count(extra) from {t} group by 1 order by 1") == [
        ("2024-01", 500, 250),
        ("2024-02", 500, 250),
    ]
    assert len(feed.head().paths) == 2


def test_a_record_a_day_for_years_is_stored_under_a_small_budget(make_project):
    feed = make_feed(make_project, 'event_time = "at"\npartition = "day"', '[persist]\nmemory = "1MB"')
    start = datetime(2010, 1, 1, tzinfo=UTC)
    days = ({"id": day, "at": start + timedelta(days=day)} for day in range(5113))
    feed.send(*days, schema=TIMED, key="k" * 500)
    worker = Worker(feed.project, feed.cluster, lambda topic, problem: None)
    worker.assign({feed.topic: [0]})

    while worker.records < 5113:
        worker.step()
        writer = worker.writers[feed.topic]
        assert writer.buffered + writer.committing <= feed.project.settings.persist.memory
    worker.close()

    sql = "select count(distinct id), count(distinct _period), max(_period) from {t}"
    assert feed.values(sql, committed=True) == [(5113, 5113, "2023-12-31")]


@pytest.mark.parametrize(
    ("partition", "last"), [("month", "9999-12"), ("day", "9999-12-31"), ("hour", "9999-12-31T23")]
)
def test_null_and_extreme_event_times_are_stored_and_found(make_project, partition, last):
    feed = make_feed(make_project, f'event_time = "at"\npartition = "{partition}"')
    times = [None, datetime(9999, 12, 31, 23, 59, 59, 999000, UTC), datetime(1, 1, 1, tzinfo=UTC), 2**63 - 1]
    feed.send(*({"id": n, "at": at} for n, at in enumerate(times)), schema=TIMED, timestamp=86_400_000)

    assert feed.settled('select id, _period[:7] from {t} where "at" is null') == [(0, "1970-01")]
    assert feed.values("select id, _period from {t} where \"at\" > '9999-01-01' order by 1") == [
        (1, last),
        (3, last),
    ]
    assert feed.values("select id from {t} where \"at\" < '1000-01-01'") == [(2,)]
    assert feed.values("select id from {t} where \"at\" = 'infinity'") == [(3,)]


def test_a_time_beyond_any_calendar_rejects_its_record_alone(make_project):
    feed = make_feed(make_project)
    feed.send(*({"id": n, "at": 1_700_000_000 * 10**9 if n == 5 else n} for n in range(9)), schema=TIMED)

    assert feed.settled("select (select count(*) from {t}), _offset from {t}__rejects") == [(8, 5)]


def test_an_explicit_null_stays_null_where_the_field_has_a_default(make_project):
    feed = make_feed(make_project)
    feed.send_ids([1])
    feed.send(
        {"id": 2, "tier": None},
        schema=record_schema(id="long", tier=field(["string", "null"], default="free")),
    )

    assert feed.settled("select id, tier from {t} order by id") == [(1, "free"), (2, None)]


def test_a_misspelt_event_time_is_refused_before_the_table_exists(make_project):
    feed = make_feed(make_project, 'event_time = "att"')
    feed.send({"id": 1, "at": 0}, schema=TIMED)

    with pytest.raises(ReservoirError, match="Did you mean `at`"):
        feed.persist()
    assert feed.head() is None


def test_avro_keys_are_decoded_and_binary_numbers_are_not(make_project):
    keyed, numbered = make_feed(make_project), make_feed(make_project)
    key = keyed.encode({"id": 7}, IDS, MessageField.KEY)
    keyed.send({"id": 1}, None, key=key)
    keyed.send_ids([2], key=b"plain")
    numbered.send_ids([1], key=key)

    assert keyed.settled("select _key, _key_fields from {t} order by _offset") == [
        (key, {"id": 7}),
        (key, {"id": 7}),
        (b"plain", None),
    ]
    assert "_key_fields" not in numbered.rows()[0]


def test_plain_json_is_typed_by_its_values_or_by_the_settings(make_project):
    feed = make_feed(make_project, 'event_time = "seen"\ncolumns = {cost = "decimal(9,2)"}')
    feed.send(
        b"not json", b'{"id": 1, "size": 2, "tags": [], "cost": 0.1, "seen": "2020-02-01T00:30:00+01:00"}'
    )
    feed.persist()
    feed.send(b'{"id": 2, "size": 2.5, "tags": ["a"], "geo": {"lat": 1.5}, "seen": "2021-03-04"}')

    assert feed.settled("select id, size, tags, cost::varchar, geo, _period from {t} order by id") == [
        (1, 2.0, [], "0.10", None, "2020-01"),
        (2, 2.5, ["a"], None, {"lat": 1.5}, "2021-03"),
    ]
    assert feed.values("select value from {t}__rejects") == [(b"not json",)]


def test_json_in_an_avro_topic_is_a_reject_even_if_it_comes_first(make_project):
    feed = make_feed(make_project, partitions=2)
    feed.send(*[b'{"id": 1}'] * 150)
    feed.send_ids([2], partition=1)

    assert feed.settled("select id, (select count(*) from {t}__rejects) from {t}") == [(2, 150)]


def test_a_topic_in_another_format_stops_by_name_unless_it_is_declared_avro(make_project):
    feed = make_feed(make_project)
    feed.send(b"\x08\x96\x01", b"a,b,c")

    with pytest.raises(ReservoirError, match=f"Cannot read topic {feed.topic}"):
        feed.persist()
    assert feed.project.lake.folder.list() == []

    declared = make_feed(make_project, 'format = "avro"')
    declared.send(b"a,b,c")
    assert declared.settled("select value from {t}__rejects") == [(b"a,b,c",)]


def test_an_avro_key_without_fields_is_a_key_like_any_other(make_project):
    feed = make_feed(make_project)
    feed.send_ids([1, 2], key=feed.encode({}, record_schema(), MessageField.KEY))

    assert feed.settled("select id from {t}_current") == [(2,)]


def test_an_event_time_in_text_goes_to_its_period_in_utc_however_its_zone_is_spelt(make_project):
    feed = make_feed(make_project, 'event_time = "at"\npartition = "hour"')
    endings = ["T00:30:00+01", " 00:30:00.5+01:00", "t00:30+0100", "T05:15:00+05:30", "T00:30:00Z", ""]
    feed.send(*(json.dumps({"at": f"2021-01-01{ending}"}).encode() for ending in endings))

    periods = feed.settled("select _period from {t} order by _offset")

    assert periods == [("2020-12-31T23",)] * 4 + [("2021-01-01T00",)] * 2
