"""Giving Kafka what it lacks of a backup. What it still holds is newer, and stays."""

import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import closing, contextmanager

import msgspec

from reservoir.errors import ReservoirError
from reservoir.kafka.cluster import Cluster
from reservoir.kafka.compacted import latest_values
from reservoir.kafka.sending import TRANSACTION_SECONDS, fence
from reservoir.lake.snapshot import Snapshot
from reservoir.project import Project
from reservoir.registry.catalog import Catalog, fingerprint
from reservoir.registry.records import Record, Retired, Version, decode, retired_key
from reservoir.registry.topic import TOPIC as SCHEMAS
from reservoir.registry.topic import SchemasTopic
from reservoir.versions import HEADERS
from reservoir_connectors.cluster.entries import Entry
from reservoir_connectors.cluster.host import Host
from reservoir_connectors.cluster.store import Store
from reservoir_connectors.positions import Key, Progress, positions_topic, sink_place
from reservoir_deploy.backup.standing import judge
from reservoir_deploy.backup.streams import Streams
from reservoir_deploy.broker import Broker
from reservoir_deploy.logs import last_words
from reservoir_deploy.ports import LOOPBACK, free_port
from reservoir_deploy.stack import STOP_LIMIT
from reservoir_deploy.status import KAFKA, START_LIMIT

SPARE_IDS = 1000  # producers may still use schema ids that were given out after the backup
_SCHEMAS_AT_ONCE = 200


def restore_streams(
    project: Project, streams: Streams, heads: Collection[Snapshot], lock: int, notes: list[str]
) -> list[str]:
    """Returns the connectors that were paused. It can be repeated after a crash. `lock` is the stack's."""
    with _broker(project, lock):
        cluster = project.cluster()
        _create_topics(project, cluster, streams)
        if project.settings.builtin_registry:
            _restore_schemas(project, streams, heads, notes)
        return _restore_connectors(project, cluster, streams, heads, notes)


@contextmanager
def _broker(project: Project, lock: int) -> Iterator[None]:
    """The local broker without a supervisor, so that the stack stays locked."""
    if not project.settings.local_broker:
        yield
        return
    broker, deadline = Broker(project), time.monotonic() + START_LIMIT
    process = broker.start(free_port(), [lock])
    try:
        while not broker.answers():
            if process.wait(0.05) is not None or time.monotonic() > deadline:
                raise ReservoirError(f"Kafka did not start. {last_words(broker.log)}")
        with project.state.announce(KAFKA, f"{LOOPBACK}:{broker.port}"):
            yield
    finally:
        process.terminate()
        process.wait(STOP_LIMIT)
        process.kill()


def _create_topics(project: Project, cluster: Cluster, streams: Streams) -> None:
    """With their partitions and settings, or keys would go elsewhere and compacted topics would not be."""
    filled = {topic for topics in streams.fills.values() for topic in topics}
    for saved in streams.topics:
        if project.settings.owns_cluster or saved.name in filled or saved.records:
            topic = cluster.ensure_topic(saved.name, len(saved.ends), saved.config)
            if saved.records and not latest_values(cluster, topic):
                _write(cluster, topic.name, saved.records)


def _restore_schemas(
    project: Project, streams: Streams, heads: Collection[Snapshot], notes: list[str]
) -> None:
    topic, catalog = SchemasTopic(project, None), Catalog()
    held = dict(topic.take_over())
    for record in held.items():
        catalog.apply(Record(*record))
    saved = list(filter(None, (decode(*record) for record in streams.schemas)))
    taken = {
        value.id
        for _, value in saved
        if isinstance(value, Version) and (uses := catalog.uses(value.id))
        if fingerprint(uses[0], normalize=True) != fingerprint(value, normalize=True)
    }
    if taken:
        notes.append(
            f"Since the backup, the registry has given the ids {', '.join(map(str, sorted(taken)))} to other "
            "schemas, which keep them. In rows from before, `_schema_id` names the wrong schema."
        )
    records = [
        Record(key, value)
        for key, value in saved
        if not held.get(key) and not (isinstance(value, Version) and value.id in taken)
    ]
    if topic.id != streams.own_ids.get(SCHEMAS):
        used = [value.id for _, value in saved if isinstance(value, Version | Retired)]
        used += (id for head in heads for column in head.facts.columns for id in column.schema_ids)
        if (highest := max(used, default=0)) > catalog.highest_id:
            records.insert(0, Record(retired_key(highest + SPARE_IDS), Retired(highest + SPARE_IDS, "")))
    for start in range(0, len(records), _SCHEMAS_AT_ONCE):
        topic.append(records[start : start + _SCHEMAS_AT_ONCE])


def _restore_connectors(
    project: Project, cluster: Cluster, streams: Streams, heads: Collection[Snapshot], notes: list[str]
) -> list[str]:
    """A source is paused before it gets its position, so that a crash in between lets none run."""
    store, host = positions_topic(cluster), Host(project)
    keys = (msgspec.json.decode(key, type=Key) for key in latest_values(cluster, store))
    placed = {key.connector for key in keys if key.is_position}
    survived = store.id in streams.own_ids.values()
    with closing(Store(cluster)) as connectors:
        held = {name: one for name, one in connectors.entries().items() if one.exists}
        last = held if survived else host.mirror().entries or streams.connectors
        halted = sorted(_running(streams.connectors) - _running(last) - held.keys())
        saved = streams.connectors | {name: streams.connectors[name].aimed_at("paused") for name in halted}
        connectors.change(lambda now: saved | {name: one for name, one in now.items() if one.exists})
        host.settle(connectors, lambda name: True)  # a file that is newer than the backup has a source too
        lost = {name: one for name, one in connectors.entries().items() if one.exists and name not in placed}
        if survived:  # then no position is lost: some were never set, or cleared
            lost = {}
        verdicts = judge(
            project, streams, heads, {name: one.topic for name, one in lost.items() if not one.is_sink}
        )
        connectors.change(
            lambda now: {
                name: now[name].aimed_at("paused") for name in verdicts if now[name].target == "running"
            }
        )
        host.reflect(connectors.view())
    notes += (verdict.reason for verdict in verdicts.values())
    notes += (
        f"Connector {name} was removed or halted after the backup, and is back paused. If its positions went with "
        f"it, `reservoir connect resume {name}` starts from its beginning."
        for name in halted
    )
    resumed = (lost.keys() & streams.connectors.keys()) - {
        name for name, one in verdicts.items() if one.afresh
    }
    kept = {key: progress for key, progress in streams.positions if key.connector in resumed}
    _write(cluster, store.name, _encoded(_from_new_topics(cluster, streams, kept)), HEADERS)
    return sorted({*verdicts, *halted})


def _running(entries: Mapping[str, Entry]) -> set[str]:
    return {name for name, one in entries.items() if one.exists and one.target == "running"}


def _from_new_topics(
    cluster: Cluster, streams: Streams, positions: dict[Key, Progress]
) -> dict[Key, Progress]:
    """A sink reads a topic that was made anew from its start, also one that began at the latest record."""
    moved = dict(positions)
    for key, progress in positions.items():
        if key.is_position and streams.connectors[key.connector].is_sink:
            topic = cluster.describe(sink_place(key.partition)[0])
            if not topic or topic.id != progress.position.get("topic.id"):
                moved[key] = Progress({"offset": 0, "topic.id": topic.id if topic else ""}, progress.rows)
    return moved


def _encoded(positions: dict[Key, Progress]) -> list[tuple[int, bytes, bytes]]:
    return [(0, msgspec.json.encode(key), msgspec.json.encode(made)) for key, made in positions.items()]


def _write(
    cluster: Cluster,
    topic: str,
    records: list[tuple[int, bytes, bytes]],
    headers: list[tuple[str, str | bytes | None]] | None = None,
) -> None:
    """All or none."""
    if not records:
        return
    producer = fence(cluster, "restore", "restore the backup")
    with cluster.errors(f"restore topic {topic}"):
        producer.begin_transaction()
        for count, (partition, key, value) in enumerate(records):
            producer.produce(topic, value, key, partition, headers=headers)
            if count % 10_000 == 9_999:
                producer.flush(TRANSACTION_SECONDS)
        producer.commit_transaction(TRANSACTION_SECONDS)
