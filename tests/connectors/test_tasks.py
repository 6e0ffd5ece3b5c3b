"""What every source and sink gets from the runtime, on the real broker."""

import json
import os
import random
import re
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import pytest
from confluent_kafka import TopicPartition

from connectors_support import Connector, messages, source_of
from reservoir.errors import ReservoirError, Unavailable
from reservoir.lake.rows import HEADERS
from reservoir.lineage import Edge, Node, all_edges
from reservoir.records import Records
from reservoir.sinks import Sink
from reservoir.sources import Batch, Reject
from reservoir_connectors.configs import parse_config, read_config
from reservoir_connectors.contract import check_sink, check_source
from reservoir_connectors.positions import alter_positions, clear_positions, stored_positions
from reservoir_connectors.runner import drain
from reservoir_connectors.task import open_task
from support import unique, wait_until

GUIDE = Path(__file__).parents[2] / "docs" / "connectors" / "writing.md"
TEXT = {"key.converter": "StringConverter", "value.converter": "StringConverter"}
JSON = {"value.converter": "JsonConverter", "value.converter.schemas.enable": "false"}
SMT = "org.apache.kafka.connect.transforms."


@pytest.fixture
def project(make_project):
    return make_project()


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Installs a module's class as the source `Numbers`, for this process and its children."""

    def install(code):
        module = unique("numbers").replace("-", "_")
        (tmp_path / f"{module}.py").write_text(code)
        (info := tmp_path / "numbers-1.dist-info").mkdir()
        (info / "METADATA").write_text("Name: numbers\nVersion: 1\n")
        (info / "entry_points.txt").write_text(f"[reservoir.sources]\nNumbers = {module}:Numbers\n")
        monkeypatch.syspath_prepend(tmp_path)
        monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
        return {
            "name": "n",
            "connector.class": "Numbers",
            "topic": unique("n"),
            "limit": "60",
            "batch.size": "7",
        }

    return install


def example():
    return re.search(r"```python\n(.*?)```", GUIDE.read_text(), re.DOTALL)[1]


def one_round(task):
    task.round(lambda: False, lambda: None)


def sink_of(topic, keys=None, refuses=None):
    """A sink, and the list in which it keeps `(topic, key, value)`."""
    kept = []

    class Keeping(Sink):
        def __init__(self, settings, context):
            self.reject = context.reject

        def write(self, records):
            keys = [None] * len(records) if records.key is None else records.key.to_pylist()
            values = records.value.to_pylist()
            self.reject(
                records, {at: "not wanted" for at, value in enumerate(values) if refuses and value == refuses}
            )
            kept.extend(
                (records.topic, *pair)
                for pair in zip(keys, values, strict=True)
                if not refuses or pair[1] != refuses
            )

    base = {"name": unique("keep"), "connector.class": "FileStreamSink", "topics": topic}
    return replace(parse_config(base | (keys or {})), connector_type=Keeping), kept


def produce(project, topic, values, partitions=1, **options):
    project.cluster().ensure_topic(topic, partitions)
    producer = project.cluster().producer({})
    for at, value in enumerate(values):
        producer.produce(topic, value, partition=at % partitions, **options)
    assert not producer.flush(60)


def test_the_guides_source_is_short_and_passes_the_contract(project, install):
    assert len(example().splitlines()) < 40
    sent = check_source(project, install(example()))
    assert sorted(record.value["n"] for record in sent) == list(range(60))


def test_an_entry_point_may_name_a_factory(project, install):
    factory = """
class Factory:
    KEYS, parse, __call__ = Numbers.KEYS, staticmethod(Numbers.KEYS.parse), staticmethod(Numbers)
Numbers = Factory()
"""
    config = parse_config(install(example() + factory) | JSON | {"tasks.max": "2"})

    assert (config.tasks, drain(project, config)) == (1, 60)
    assert config.hook("to_connect")(config.settings, "p", {"n": 1}) == ({"partition": "p"}, {"n": 1})


def test_the_contract_catches_a_source_that_repeats_a_row(project, install):
    with pytest.raises(AssertionError, match="lost, repeated or changed"):
        check_source(project, install(example().replace("some[-1] + 2", "some[-1]")))


def test_the_contract_catches_a_sink_that_repeats_records(project):
    out = project.root / "out.txt"
    keys = {"name": "twice", "connector.class": "FileStreamSink", "topics": unique("t"), "file": str(out)}
    with pytest.raises(AssertionError, match="the sink stored"):
        check_sink(project, keys, lambda: map(int, re.findall(r"id=(\d+)", out.read_text() * 2)), kills=0)


@pytest.mark.parametrize(("before", "after"), [(1, 2), (2, 1)])
def test_tasks_of_another_count_are_fenced(project, install, before, after):
    config = parse_config(install(example()) | JSON)
    with ExitStack() as stack:
        zombies = [stack.enter_context(open_task(project, config, n, before)) for n in range(before)]
        heirs = [stack.enter_context(open_task(project, config, n, after)) for n in range(after)]
        for heir in heirs:
            one_round(heir)
        for zombie in zombies:
            with suppress(Unavailable):
                one_round(zombie)
    assert sum(heir.rows for heir in heirs) == 60
    assert sorted(json.loads(one.value())["n"] for one in messages(project, config.topic)) == list(range(60))


def test_tombstones_times_and_headers_arrive_and_a_split_batch_keeps_its_order(project):
    headers = pa.array([[{"key": "h", "value": b"1"}], None, [], [{"key": "h", "value": None}]], HEADERS)
    values = pa.array([{"n": 0}, {"n": 1}, None, {"n": 3}])
    config = source_of(
        lambda topic: Batch([Records(topic, values, None, pa.array([5, 6, 7, 8]), headers)], {"at": 1}),
        JSON
        | {
            "transforms": "mark",
            "transforms.mark.type": f"{SMT}InsertField$Value",
            "transforms.mark.predicate": "h",
        }
        | {"transforms.mark.static.field": "m", "transforms.mark.static.value": "x", "predicates": "h"}
        | {"predicates.h.type": f"{SMT}predicates.HasHeaderKey", "predicates.h.name": "h"},
    )
    drain(project, config)
    assert [(one.value(), one.timestamp()[1], one.headers()) for one in messages(project, config.topic)] == [
        (b'{"n":0,"m":"x"}', 5, [("h", b"1")]),
        (b'{"n":1}', 6, None),
        (None, 7, None),
        (b'{"n":3,"m":"x"}', 8, [("h", None)]),
    ]


def test_a_sources_bad_records_stop_it_until_they_may_become_dead_letters(project):
    def batch(topic):
        return Batch(
            pa.record_batch({"n": ["1", "two", "3"]}), {"at": 1}, rejects=[Reject(b"\xff", "not text")]
        )

    keys = JSON | {"name": unique("cast"), "topic": unique("cast"), "transforms": "cast"}
    keys |= {"transforms.cast.type": f"{SMT}Cast$Value", "transforms.cast.spec": "n:int32"}
    with pytest.raises(ReservoirError, match=r"not text.*errors\.tolerance"):
        drain(project, source_of(batch, keys))
    assert messages(project, keys["topic"]) == []

    drain(project, source_of(batch, keys | {"errors.tolerance": "all"}))
    assert [one.value() for one in messages(project, keys["topic"])] == [b'{"n":1}', b'{"n":3}']
    letters = messages(project, f"{keys['name']}.dlq")
    assert [(one.value(), dict(one.headers())["__connect.errors.stage"]) for one in letters] == [
        (b"\xff", b"TASK_POLL"),
        (b'{"n":"two"}', b"TRANSFORMATION"),
    ]


def test_a_sources_dead_letter_holds_the_record_as_it_stood_when_it_failed(project):
    rows = pa.record_batch({"n": ["1", "two", "3", "4"], "card": ["4111"] * 4, "word": ["€", "a", "b", "€"]})
    keys = {"name": unique("mask"), "errors.tolerance": "all", "transforms": "mask,cast,key", **TEXT}
    keys |= {"transforms.mask.type": "MaskField$Value", "transforms.mask.fields": "card"}
    keys |= {"transforms.cast.type": "Cast$Value", "transforms.cast.spec": "n:int32"}
    keys |= {"transforms.key.type": "ValueToKey", "transforms.key.fields": "n"}
    config = source_of(lambda topic: Batch(rows, {"at": 1}), keys | {"value.converter.encoding": "ascii"})

    drain(project, config)

    assert [one.key() for one in messages(project, config.topic)] == [b"Struct{n=3}"]
    assert [(one.key(), json.loads(one.value())) for one in messages(project, f"{keys['name']}.dlq")] == [
        (b'{"n":1}', {"n": 1, "card": "", "word": "€"}),
        (None, {"n": "two", "card": "", "word": "a"}),
        (b'{"n":4}', {"n": 4, "card": "", "word": "€"}),
    ]


def test_a_files_columns_keep_their_types_behind_a_transform_and_across_restarts(project):
    keys = JSON | {"transforms": "name", "transforms.name.type": "ReplaceField$Value"}
    connector = Connector(project, unique("typed"), keys | {"transforms.name.renames": "zip:code"})
    config = read_config(connector.path)
    for name, text in (("a.csv", "zip,total\n01234,9.90\n"), ("b.csv", "zip,total\n12345,25\n")):
        (connector.folder / name).write_text(text)
        drain(project, config)

    assert [one.value() for one in messages(project, config.topic)] == [
        b'{"code":"01234","total":9.9}',
        b'{"code":"12345","total":25.0}',
    ]
    assert not any("arrow" in position for position in stored_positions(project.cluster(), config).values())

    (connector.folder / "a.csv").unlink()
    clear_positions(project.cluster(), config)
    drain(project, config)
    assert messages(project, config.topic)[-1].value() == b'{"code":12345,"total":25}'


def test_a_sink_stops_just_before_a_bad_record_until_it_may_become_a_dead_letter(project):
    topic = unique("mixed")
    produce(project, topic, [b"1", b"{", b"2", b"3"], key=b"k", headers=[("mine", b"kept")])
    keys = JSON | {"name": unique("keep")}
    strict, kept = sink_of(topic, keys)
    with pytest.raises(ReservoirError, match=rf"Offset 1 of {topic}\[0\] was refused by JsonConverter"):
        drain(project, strict)
    assert kept == [(topic, "k", "1")]
    assert Edge(Node("topic", topic), Node("connector", keys["name"])) in all_edges(project)  # for a purge

    tolerant, kept = sink_of(topic, keys | {"errors.tolerance": "all"}, refuses="2")
    drain(project, tolerant)
    assert kept == [(topic, "k", "3")]
    letters = {one.value(): dict(one.headers()) for one in messages(project, f"{keys['name']}.dlq")}
    told = ("mine", "__connect.errors.offset", "__connect.errors.stage")
    assert {value: [headers[name] for name in told] for value, headers in letters.items()} == {
        b"{": [b"kept", b"1", b"VALUE_CONVERTER"],
        b"2": [b"kept", b"2", b"TASK_PUT"],
    }


def test_a_sink_gets_mixed_schemas_and_tombstones_in_order(project):
    topic = unique("mixed")
    config, kept = sink_of(topic)
    rows = [{"a": 1}, {"a": 2, "b": "x"}, None, {"a": 3}, {"a": 4, "b": "y"}]
    converters = [config.value_converter.open(project) for _ in range(2)]
    produce(
        project,
        topic,
        [row and converters[len(row) - 1].encode(topic, pa.array([row]), None)[0].as_py() for row in rows],
    )
    assert drain(project, config) == 5
    assert [value for *_, value in kept] == rows


def test_a_sinks_tasks_share_its_partitions_and_skip_aborted_records(project):
    topic = unique("wide")
    produce(project, topic, [str(n) for n in range(30)], partitions=3)
    aborting = project.cluster().producer({"transactional.id": unique("abort")})
    aborting.init_transactions()
    aborting.begin_transaction()
    aborting.produce(topic, "never")
    aborting.flush()
    aborting.abort_transaction()
    config, kept = sink_of(topic, TEXT)
    for number in range(2):
        with open_task(project, config, number, 2) as task:
            one_round(task)
            assert (task.lag(), task.rows in (10, 20)) == (0, True)
    assert sorted(int(value) for *_, value in kept) == list(range(30))


def test_a_sink_follows_new_and_recreated_topics(project):
    prefix = unique("shop")
    config, kept = sink_of("", TEXT | {"topics.regex": f"{prefix}.*"})
    cluster = project.cluster()
    with open_task(project, config) as task:
        one_round(task)
        produce(project, f"{prefix}.a", ["1", "2"])
        wait_until(lambda: one_round(task) or len(kept) == 2)
        cluster.admin.delete_topics([f"{prefix}.a"])[f"{prefix}.a"].result()
        wait_until(lambda: not cluster.describe(f"{prefix}.a"))
        produce(project, f"{prefix}.a", ["3", "4", "5"])
        wait_until(lambda: one_round(task) or len(kept) >= 5)
    assert [value for *_, value in kept] == ["1", "2", "3", "4", "5"]


def test_a_sink_stops_at_lost_records_until_its_offsets_are_set(project):
    topic, cluster = unique("lossy"), project.cluster()
    config, kept = sink_of(topic, TEXT)
    produce(project, topic, ["0"])
    drain(project, config)
    produce(project, topic, ["1", "2", "3"])
    [deleted] = cluster.admin.delete_records([TopicPartition(topic, 0, 2)]).values()
    deleted.result()
    with pytest.raises(ReservoirError, match="at offset 1: Kafka holds only 2 to 4"):
        drain(project, config)

    alter_positions(cluster, config, {f"{topic}:0": {"offset": 3}})
    drain(project, config)
    assert stored_positions(cluster, config)[f"{topic}:0"]["offset"] == 4
    clear_positions(cluster, config)
    assert stored_positions(cluster, config) == {}
    drain(project, config)
    assert [value for *_, value in kept] == ["0", "3", "2", "3"]


def test_topics_are_created_by_their_groups_rule(project):
    prefix = unique("made")
    rules = {"groups": "kept", "default.partitions": "2", "default.replication.factor": "3"}
    rules |= {"kept.include": ".*-b", "kept.cleanup.policy": "compact"}
    one = pa.array(["x"])
    drain(
        project,
        source_of(
            lambda _: Batch([Records(f"{prefix}-{end}", one, one) for end in "ab"], {"at": 1}),
            TEXT | {f"topic.creation.{name}": value for name, value in rules.items()},
        ),
    )
    cluster = project.cluster()
    made = [
        (cluster.describe(name).partitions, cluster.topic_config(name)["cleanup.policy"])
        for name in (f"{prefix}-a", f"{prefix}-b")
    ]
    assert made == [(2, "delete"), (2, "compact")]


def test_a_topic_with_a_small_limit_gets_small_batches(project):
    topic, noise = unique("narrow"), [random.Random(n).randbytes(500).hex() for n in range(300)]
    project.cluster().ensure_topic(topic, 1, {"max.message.bytes": "20000"})
    drain(project, source_of(lambda _: Batch([Records(topic, pa.array(noise))], {"at": 1}), TEXT))
    assert [one.value().decode() for one in messages(project, topic)] == noise
