import json
import random
import socket
import threading
from datetime import UTC, date, datetime
from decimal import Decimal

import numpy as np
import pytest
from confluent_kafka.serialization import MessageField

from reservoir.errors import ReservoirError, Unavailable
from reservoir.search_cluster.client import Client
from reservoir_connectors.configs import read_keys
from reservoir_connectors.contract import check_sink
from reservoir_connectors.elasticsearch.versions import versions_after
from reservoir_connectors.runner import follow
from reservoir_connectors.status import StatusFile
from stores_support import JSON, TOLERANT, Connector, http_server, passed_on
from support import wait_until
from topics import TIME, Feed, nested, record_schema

NOON = 1_700_000_000_000
DELETING = {"behavior.on.null.values": "delete"}


def address(search):
    user, password = search.auth or ("", "")
    return {"connection.url": search.url, "connection.username": user, "connection.password": password}


@pytest.fixture
def sink_to(make_project):
    def make(search, keys=None):
        kind = {
            "connector.class": "ElasticsearchSinkConnector",
            "key.converter": "org.apache.kafka.connect.storage.StringConverter",
        }
        return Connector(make_project(), {**kind, **address(search), **(keys or {})})

    return make


def test_it_keeps_the_contract(sink_to, elasticsearch):
    sink = sink_to(elasticsearch, {"key.ignore": "true"})
    sink.keys["topics"] = sink.name

    check_sink(
        sink.project,
        sink.keys,
        lambda: [one["id"] for one in elasticsearch.documents(sink.name).values()],
        kills=1,
    )


def test_the_newer_record_wins_across_partitions_in_either_order(sink_to, search):
    sink = sink_to(search, DELETING)
    feed = sink.feed(2)
    feed.send_ids(range(50), key="filler", timestamp=NOON)
    feed.send({"id": 1}, key="k", timestamp=NOON)
    feed.send({"id": 1}, key="gone", timestamp=NOON)
    sink.drain()
    feed.send({"id": 2}, key="k", partition=1, timestamp=NOON + 9)
    feed.send({"id": 2}, key="late", partition=1, timestamp=NOON + 9)
    feed.send(None, key="gone", partition=1, timestamp=NOON + 9)
    sink.drain()
    for key in ("late", "gone"):
        feed.send({"id": 1}, key=key, timestamp=NOON + 5)
    sink.drain()

    assert search.documents(sink.name) == {"filler": {"id": 49}, "k": {"id": 2}, "late": {"id": 2}}


def test_within_a_partition_the_offset_decides_even_across_a_restart(sink_to, elasticsearch):
    sink = sink_to(elasticsearch)
    feed = sink.feed()
    for number, timestamp in enumerate([NOON, NOON, NOON - 60_000]):
        feed.send({"id": number}, key="k", timestamp=timestamp)
        sink.drain()

        assert elasticsearch.documents(sink.name) == {"k": {"id": number}}


def test_a_zombie_cannot_bring_back_an_older_document(sink_to, elasticsearch):
    sink = sink_to(elasticsearch, DELETING)
    feed = sink.feed()
    feed.send({"id": 1}, key="a", timestamp=NOON)
    feed.send({"id": 1}, key="b", timestamp=NOON)
    sent = []

    def record(method, path, body):
        sent.append((method, path, body))
        return passed_on(elasticsearch, method, path, body)

    with http_server(record) as port:
        sink.keys["connection.url"] = f"http://127.0.0.1:{port}"
        sink.drain()
    sink.keys["connection.url"] = elasticsearch.url
    feed.send({"id": 2}, key="a", timestamp=NOON - 1)
    feed.send(None, key="b", timestamp=NOON)
    sink.drain()
    assert [passed_on(elasticsearch, *request)[0] for request in sent if "_bulk" in request[1]] == [200]

    assert elasticsearch.documents(sink.name) == {"a": {"id": 2}}


def test_versions_rise_and_do_not_depend_on_batching():
    print("SEED", seed := random.randrange(2**32))
    chance = np.random.default_rng(seed)
    times = NOON + chance.integers(-3, 4, 1000).cumsum()
    offsets = 2**20 - 500 + chance.integers(1, 3, 1000).cumsum()
    whole, cut = versions_after(0, times, offsets), chance.integers(1, 999)

    assert (np.diff(whole) > 0).all()
    assert (versions_after(whole[cut - 1], times[cut:], offsets[cut:]) == whole[cut:]).all()


def test_a_date_far_ahead_does_not_outrank_what_other_partitions_write_later():
    stray = versions_after(0, np.array([NOON, 253_402_300_799_000]), np.arange(2))

    assert stray[0] < stray[1] < versions_after(0, np.array([NOON + 1]), np.arange(1))[0]


def test_it_takes_over_an_index_whose_versions_are_offsets(sink_to, elasticsearch):
    sink = sink_to(elasticsearch)
    elasticsearch.call("PUT", f"/{sink.name}/_doc/k?version=9000000000&version_type=external", {"id": 1})
    sink.feed().send({"id": 2}, key="k")
    sink.drain()

    assert elasticsearch.documents(sink.name) == {"k": {"id": 2}}


@pytest.mark.parametrize("method", ["insert", "upsert"])
def test_a_busy_item_is_retried_in_order_and_a_refused_one_is_a_dead_letter(sink_to, elasticsearch, method):
    sink = sink_to(elasticsearch, {**JSON, **TOLERANT, "write.method": method})
    feed, statuses = sink.feed(), []
    for key, value in [("a", b'{"n": 1}'), ("b", b'{"n": 2}'), ("c", b'{"n": "text"}'), ("b", b'{"n": 3}')]:
        feed.send(value, key=key)

    def turn_the_second_away(verb, path, body):
        if "_bulk" not in path or statuses:
            return passed_on(elasticsearch, verb, path, body)
        lines = body.splitlines(keepends=True)
        reply = json.loads(passed_on(elasticsearch, verb, path, b"".join(lines[:2] + lines[4:]))[1])
        reply["items"].insert(
            1, {"index": {"status": 429, "error": {"type": "es_rejected_execution_exception"}}}
        )
        statuses.extend(outcome["status"] for item in reply["items"] for outcome in item.values())
        return 200, json.dumps(reply).encode()

    with http_server(turn_the_second_away) as port:
        sink.keys["connection.url"] = f"http://127.0.0.1:{port}"
        sink.drain()

    assert statuses == [201, 429, 400, 201]
    assert elasticsearch.documents(sink.name) == {"a": {"n": 1}, "b": {"n": 3}}
    assert [letter.key() for letter in sink.dead_letters()] == [b"c"]


@pytest.mark.parametrize(
    ("search", "method"), [("elasticsearch", "insert"), ("opensearch", "upsert")], indirect=["search"]
)
def test_a_record_that_makes_no_document_costs_no_other(sink_to, search, method):
    sink = sink_to(search, {**JSON, **TOLERANT, "write.method": method})
    feed, odd = sink.feed(), 'a"}}\n\\/ü'
    bad = [
        (None, b"{}"),
        ("", b"{}"),
        ("x" * 513, b"{}"),
        ("list", b"[1]"),
        ("null", None),
        ("twice", b'{"a":1,"a":2}'),
    ]
    for key, value in [(odd, b'{\n "n": 1.10\n}'), *bad, ("last", b"{}")]:
        feed.send(value, key=key)
    sink.drain()

    assert search.documents(sink.name) == {odd: {"n": 1.1}, "last": {}}
    assert len(sink.dead_letters()) == len(bad)


def test_a_refused_document_stops_the_sink_unless_it_may_be_dropped(sink_to, elasticsearch):
    sink = sink_to(elasticsearch, {**JSON, "key.ignore": "true"})
    sink.feed().send(b'{"n": 1}', b'{"n": {}}', b'{"n": 3}')
    with pytest.raises(ReservoirError, match=r"Offset 1 .* refused the document"):
        sink.drain()

    sink.keys["behavior.on.malformed.documents"] = "warn"
    sink.drain()

    assert elasticsearch.documents(sink.name) == {f"{sink.name}+0+0": {"n": 1}, f"{sink.name}+0+2": {"n": 3}}


def test_a_routed_topic_is_never_taken_for_a_pattern(sink_to, elasticsearch):
    router = {"type": "org.apache.kafka.connect.transforms.RegexRouter", "regex": ".+", "replacement": "t_*"}
    keys = {"transforms": "r", **{f"transforms.r.{key}": value for key, value in router.items()}}
    sink = sink_to(elasticsearch, TOLERANT | keys)
    sink.feed().send_ids([1], key="k")
    sink.drain()

    assert len(sink.dead_letters()) == 1


def test_a_closed_index_is_not_blamed_on_records(sink_to, search):
    sink = sink_to(search, TOLERANT)
    search.call("PUT", f"/{sink.name}")
    search.call("POST", f"/{sink.name}/_close")
    sink.feed().send({"id": 1}, key="k")

    with pytest.raises(ReservoirError, match="index_closed"):
        sink.drain()
    assert not sink.dead_letters()


def test_schemas_give_the_mappings_as_they_grow(sink_to, search):
    sink = sink_to(search)
    feed = sink.feed()
    first = {
        "at": TIME,
        "fine": {"type": "long", "logicalType": "timestamp-micros"},
        "day": {"type": "int", "logicalType": "date"},
        "code": "string",
    }
    later = {
        "price": {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2},
        "inner": nested("Inner", raw="bytes"),
    }
    moment = datetime(2024, 2, 29, 12, tzinfo=UTC)
    feed.send(
        {"at": moment, "fine": moment, "day": date(2024, 2, 29), "code": "2024-01-01"},
        schema=record_schema(**first),
        key="a",
    )
    feed.send({"price": Decimal("3.00"), "inner": {"raw": b"\xff"}}, schema=record_schema(**later), key="b")
    sink.drain()

    assert search.documents(sink.name)["b"] == {"price": 3.0, "inner": {"raw": "/w=="}}
    mapped = search.call("GET", f"/{sink.name}/_mapping")[sink.name]["mappings"]["properties"]
    types = {name: one.get("type") for name, one in mapped.items()}
    assert types == {
        "at": "date",
        "fine": "date",
        "day": "date",
        "code": "text",
        "price": "double",
        "inner": None,
    }
    that_day = [
        {"range": {name: {"gte": "2024-02-29", "lte": "2024-02-29"}}} for name in ("at", "fine", "day")
    ]
    assert (
        search.call("POST", f"/{sink.name}/_count", {"query": {"bool": {"filter": that_day}}})["count"] == 1
    )


def test_upserts_merge_and_a_header_can_give_the_version(sink_to, opensearch):
    merging = sink_to(opensearch, {**JSON, "write.method": "UPSERT", "connection.compression": "true"})
    merging.feed().send(b'{"a": 1, "b": 1}', b'{"b": 2}', key="k")
    merging.drain()
    versioned = sink_to(opensearch, {"external.version.header": "v"})
    feed = versioned.feed()
    for number in (7, 3):
        feed.send({"id": number}, key="k", headers={"other": b"x", "v": str(number)})
    versioned.drain()

    assert opensearch.documents(merging.name) == {"k": {"a": 1, "b": 2}}
    assert opensearch.documents(versioned.name) == {"k": {"id": 7}}


def test_a_data_stream_gets_each_record_once_with_a_time(sink_to, opensearch):
    keys = {"data.stream.type": "LOGS", "data.stream.dataset": "web", "data.stream.timestamp.field": "at"}
    sink = sink_to(opensearch, {**JSON, **keys, "connector.class": "OpensearchSinkConnector"})
    stream = f"logs-web-{sink.name}"
    opensearch.call("PUT", f"/_index_template/{stream}", {"index_patterns": [stream], "data_stream": {}})
    sink.feed().send(b'{"at": 5}', b"{ }", b'{"@timestamp": 7}', key="same", timestamp=NOON)
    sink.drain()
    sink.keys["name"] += "-again"
    sink.drain()

    assert sorted(one["@timestamp"] for one in opensearch.documents(stream).values()) == [5, 7, NOON]
    assert opensearch.call("GET", f"/_data_stream/{stream}")["data_streams"]


def test_a_topic_that_is_created_again_overwrites_no_earlier_record(sink_to, elasticsearch):
    sink = sink_to(elasticsearch, {"key.ignore": "true"})
    feed = sink.feed()
    feed.send_ids([1])
    sink.drain()
    feed.recreate()
    feed.send_ids([2])
    sink.drain()

    assert sorted(one["id"] for one in elasticsearch.documents(sink.name).values()) == [1, 2]


def test_a_user_who_may_only_write_to_existing_indices_can_run_it(sink_to, elasticsearch):
    sink = sink_to(elasticsearch)
    sink.keys["connection.username"] = "writer"
    elasticsearch.call("PUT", f"/{sink.name}")
    sink.feed().send_ids([1, 2], key="k")
    sink.drain()

    assert elasticsearch.documents(sink.name) == {"k": {"id": 2}}


def test_a_wrong_password_is_named_and_not_shown(sink_to, elasticsearch):
    sink = sink_to(elasticsearch, {"connection.password": "", "connection.username": ""})
    sink.keys["connection.url"] = elasticsearch.url.replace("//", "//tester:hunter22@")
    sink.feed().send_ids([1], key="k")

    with pytest.raises(ReservoirError, match="Check the user and password") as raised:
        sink.drain()
    assert "hunter22" not in str(raised.value)


def test_status_shows_the_last_success_the_error_and_the_lag_while_the_server_is_silent(
    sink_to, elasticsearch
):
    sink, stop, replying = (
        sink_to(elasticsearch, {"key.ignore": "true"}),
        threading.Event(),
        threading.Event(),
    )
    feed = sink.feed()

    def answer(*request):
        replying.wait(120)
        return passed_on(elasticsearch, *request)

    with http_server(answer) as port:
        sink.keys["connection.url"] = f"http://127.0.0.1:{port}"
        replying.set()
        feed.send_ids([1])
        sink.drain()
        replying.clear()
        feed.send_ids([2, 3])
        sink.keys["read.timeout.ms"] = "300"
        (running := threading.Thread(target=follow, args=[sink.project, sink.config, stop])).start()
        try:
            file = StatusFile(sink.project, sink.name)
            wait_until(lambda: "did not answer" in str(file.read().last_error))
            status = file.read()
        finally:
            stop.set()
            replying.set()
            running.join()

    assert status.last_success and status.lag == 2


def test_a_silent_node_times_out_and_the_next_is_tried(sink_to, elasticsearch):
    sink = sink_to(elasticsearch, {"read.timeout.ms": "1000", "topics": "t"})
    with socket.create_server(("127.0.0.1", 0)) as silent:
        sink.keys["connection.url"] = url = f"http://127.0.0.1:{silent.getsockname()[1]}"
        with pytest.raises(Unavailable, match="did not answer within 1 s"):
            Client(sink.config.settings.server, sink.project.root).call("GET", "/_cluster/health")

        sink.keys["connection.url"] = f"{url},{elasticsearch.url}"
        assert Client(sink.config.settings.server, sink.project.root).call("GET", "/_cluster/health")[
            "status"
        ]


def sample(sink, test_data, name, search):
    sink.keys = {**read_keys(test_data / "connect-configs" / name), **address(search)}
    return Feed(sink.project, sink.keys["topics"])


def test_the_sample_with_dead_letters_runs(sink_to, elasticsearch, test_data):
    sink = sink_to(elasticsearch)
    feed = sample(sink, test_data, "12-es-sink-dlq.json", elasticsearch)
    feed.send(b'{"a": 1}', b"not json", key="k")
    sink.drain()

    assert elasticsearch.documents("test03") == {"k": {"a": 1}}
    assert [letter.value() for letter in sink.dead_letters()] == [b"not json"]


def test_the_sample_for_change_capture_runs(sink_to, elasticsearch, test_data):
    sink = sink_to(elasticsearch)
    feed = sample(sink, test_data, "13-es-sink-cdc-unwrap-delete.json", elasticsearch)
    row = nested("Value", id="long", name="string")
    envelope = {
        **record_schema(before=["null", row], after=["null", "Value"], op="string"),
        "name": "shop.customers.Envelope",
    }
    ada, bob = {"id": 1, "name": "Ada"}, {"id": 2, "name": "Bob"}
    for before, after, op in [
        (None, ada, "c"),
        (None, bob, "c"),
        (ada, {**ada, "name": "Eve"}, "u"),
        (bob, None, "d"),
    ]:
        key = feed.encode({"id": (before or after)["id"]}, part=MessageField.KEY)
        feed.send(
            {"before": before, "after": after, "op": op}, *[None] * (op == "d"), schema=envelope, key=key
        )
    sink.drain()

    assert elasticsearch.documents("customers") == {"1": {"id": 1, "name": "Eve"}}
