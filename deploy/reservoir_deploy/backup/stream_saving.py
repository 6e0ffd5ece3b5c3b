"""Reading Kafka for a backup, and seeing to it that the lake holds all that the saved positions have passed."""

import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import closing, contextmanager, nullcontext
from typing import NamedTuple

import msgspec
from confluent_kafka.admin import ConfigResource, ConfigSource, ResourceType
from msgspec.structs import replace

from reservoir.errors import ReservoirError
from reservoir.kafka.cluster import TIMEOUT, Cluster, Topic
from reservoir.kafka.compacted import latest_values
from reservoir.kafka.scan import scan
from reservoir.lineage import Edge
from reservoir.naming import persisted_topics, table_of
from reservoir.persist.catch_up import catch_up
from reservoir.persist.marks import stored_positions
from reservoir.plugins import plugins
from reservoir.project import Project
from reservoir.registry.topic import TOPIC as SCHEMAS
from reservoir.roles import Duty
from reservoir.settings import PersistSettings
from reservoir_connectors.cluster.store import Store
from reservoir_connectors.positions import POSITIONS, Key, Progress
from reservoir_connectors.standstill import Standstill
from reservoir_deploy import stack
from reservoir_deploy.backup.streams import SavedTopic, Streams
from reservoir_deploy.status import KAFKA

READERS_PATIENCE = 10.0  # seconds


class _Cut(NamedTuple):
    """One moment: the positions count just the records before these ends."""

    positions: dict[bytes, bytes]
    ends: dict[Topic, list[int]]


def save_streams(project: Project, edges: Iterable[Edge], notes: list[str]) -> Streams | None:
    """None if the project keeps nothing in Kafka."""
    settings = project.settings
    if settings.kafka.read_only or (settings.local_broker and not project.state.names_in("kafka/log")):
        return None
    with _services(project) as was_running:
        cluster = project.cluster()
        with closing(Store(cluster)) as store:
            view = store.view()
        sources = {name: {entry.topic} for name, entry in view.connectors().items() if not entry.is_sink}
        for task, report in view.reports.items():
            sources.get(task.connector, set()).update(report.activity.topics)
        for edge in edges:
            if (edge.source.kind, edge.target.kind) == ("connector", "topic"):
                sources.get(edge.source.name, set()).add(edge.target.name)
        fills = {name: _data_topics(project, topics) for name, topics in sources.items()}
        cut = _cut(project, cluster, {topic for topics in fills.values() for topic in topics})
        read = _await_readers(project, cluster, cut, READERS_PATIENCE * was_running, notes)
        configs = _configs(cluster, [topic.name for topic in cut.ends])
        topics = [
            _saved(project, cluster, topic, ends, configs[topic.name], topic in read, notes)
            for topic, ends in cut.ends.items()
        ]
        own = cluster.describe_all([cluster.own_topic(POSITIONS), *[SCHEMAS] * settings.builtin_registry])
        schemas = latest_values(cluster, own[SCHEMAS]) if SCHEMAS in own else {}
    positions = [
        (msgspec.json.decode(key, type=Key), msgspec.json.decode(value, type=Progress))
        for key, value in cut.positions.items()
    ]
    ids = {name: topic.id for name, topic in own.items()}
    return Streams(ids, list(schemas.items()), view.entries, positions, fills, topics)


@contextmanager
def _services(project: Project) -> Iterator[bool]:
    """Start the broker and registry of a stopped stack for the block. Yields whether it was running."""
    if stack.status(project).state != "stopped":
        yield True
        return
    needed = [KAFKA] * project.settings.local_broker + ["registry"] * project.settings.builtin_registry
    with stack.running(project, needed) if needed else nullcontext():
        yield False


def _data_topics(project: Project, topics: Collection[str]) -> list[str]:
    """Without dead letters, heartbeats and the like."""
    return persisted_topics(replace(project.settings, persist=PersistSettings(["?*"])), sorted(topics))


def _cut(project: Project, cluster: Cluster, filled: set[str]) -> _Cut:
    with Standstill(project).held():
        names = [name for name in cluster.topic_names() if not name.startswith("_")]
        if not project.settings.owns_cluster:
            ours = {*filled, *persisted_topics(project.settings, names)}
            names = [name for name in names if name in ours or _is_changelog(project, name)]
        topics = cluster.describe_all(names).values() if names else ()
        places = [(topic.name, number) for topic in topics for number in range(topic.partitions)]
        ends = cluster.offsets_at(places, "newest", "the topics") if places else {}
        store = cluster.describe(cluster.own_topic(POSITIONS))
        return _Cut(
            latest_values(cluster, store) if store else {},
            {topic: [ends[topic.name, number] for number in range(topic.partitions)] for topic in topics},
        )


def _await_readers(
    project: Project, cluster: Cluster, cut: _Cut, patience: float, notes: list[str]
) -> set[Topic]:
    """The topics whose sinks and streaming jobs have passed the cut."""
    readers = [reader.load()(project, cluster) for reader in plugins("readers").values()]
    deadline, read = time.monotonic() + patience, set()
    for topic, ends in cut.ends.items():
        while any(ends) and (needs := [need for ask in readers if (need := ask(topic))]):
            unread = sum(max(end - min(need[n] for need in needs), 0) for n, end in enumerate(ends))
            if not unread:
                read.add(topic)
                break
            if time.monotonic() >= deadline:
                notes.append(
                    f"Sinks or streaming jobs still need {unread:,} offsets of topic {topic.name}. If Kafka is "
                    "lost before they have them, a restore does not hand them those records."
                )
                break
            time.sleep(0.2)
    return read


def _saved(
    project: Project,
    cluster: Cluster,
    topic: Topic,
    ends: list[int],
    config: dict[str, str],
    was_read: bool,
    notes: list[str],
) -> SavedTopic:
    epochs, has_table = 0, bool(persisted_topics(project.settings, [topic.name]))
    if has_table:
        try:
            head = project.lake.table(table_of(project.settings, topic.name)).open()
            epochs = len(head.facts.topic_ids) if head else 0
            stored = stored_positions(head, topic.id, range(topic.partitions))
            # Beyond the cut too, since a streaming job may have written its part of it here since.
            stable = cluster.offsets(topic, "stable")
            wanted = {number: max(end, stable[number]) for number, end in enumerate(ends)}
            if behind := {number: end for number, end in wanted.items() if end > (stored[number] or 0)}:
                catch_up(project, Duty(), topic.name, behind, lambda count: None)
        except ReservoirError as error:
            notes.append(
                f"Topic {topic.name} is not wholly in the lake, and a backup holds no records. {error}"
            )
    records = _changelog(cluster, topic, ends) if _is_changelog(project, topic.name) else []
    return SavedTopic(topic.name, topic.id, config, ends, epochs, has_table, was_read, records)


def _is_changelog(project: Project, topic: str) -> bool:
    return topic.startswith(f"{project.name}.faust.") and topic.endswith("-changelog")


def _changelog(cluster: Cluster, topic: Topic, ends: list[int]) -> list[tuple[int, bytes, bytes]]:
    spans = {number: range(start, ends[number]) for number, start in cluster.offsets(topic, "oldest").items()}
    latest = {
        (message.partition() or 0, message.key()): message.value()
        for messages in scan(cluster, topic.name, spans)
        for message in messages
    }
    return [(number, key, value) for (number, key), value in latest.items() if key and value]


def _configs(cluster: Cluster, names: list[str]) -> dict[str, dict[str, str]]:
    asked = [ConfigResource(ResourceType.TOPIC, name) for name in names]
    with cluster.errors("read the topics' settings"):
        answers = cluster.admin.describe_configs(asked, request_timeout=TIMEOUT) if asked else {}
        return {
            resource.name: {
                key: entry.value
                for key, entry in answer.result().items()
                if ConfigSource(entry.source) == ConfigSource.DYNAMIC_TOPIC_CONFIG
            }
            for resource, answer in answers.items()
        }
