"""What the project's sinks have yet to read, whether or not they are running."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from datetime import UTC, datetime, timedelta

from reservoir.errors import ReservoirError
from reservoir.kafka.cluster import Cluster, Topic
from reservoir.project import Project
from reservoir_connectors.cluster.host import Host
from reservoir_connectors.cluster.store import Store
from reservoir_connectors.configs import Config, parse_config

_RETURN_WITHIN = timedelta(days=7)  # a sink whose file went more recently may well come back


def first_unread(project: Project, cluster: Cluster) -> Callable[[Topic], dict[int, int]]:
    """Reads the sinks once. For each partition that one reads, the result finds the lowest offset still needed."""
    with closing(Store(cluster)) as store:
        entries = store.entries()
    since = datetime.now(UTC) - _RETURN_WITHIN
    host = Host(project)
    kept = [entry.keys for entry in entries.values() if not entry.withdrawn_at or entry.withdrawn_at > since]
    filed = [
        listing.keys
        for name, listing in host.catalog.listings().items()
        if name not in entries or listing.keys != entries[name].keys
    ]
    sinks = [
        (keys, _parsed(project, keys))
        for keys in (*kept, *filed)
        if keys.get("topics") or keys.get("topics.regex")
    ]

    def of(topic: Topic) -> dict[int, int]:
        needs = [need for keys, config in sinks if (need := _needed(cluster, keys, config, topic))]
        return {number: min(need[number] for need in needs) for number in range(topic.partitions) if needs}

    return of


def sink_lag(project: Project, cluster: Cluster, keys: Mapping[str, str]) -> int | None:
    """The offsets that a sink has yet to store, as of now; None if that cannot be told.

    Its tasks know less: one that is paused, or cannot reach its destination, does not look at Kafka.
    """
    try:
        config = parse_config(keys, project.root)
        topics = list(filter(None, map(cluster.describe, filter(config.reads, cluster.topic_names()))))
        lag = 0
        for topic, offsets in _next_offsets(cluster, config, topics).items():
            oldest, ends = cluster.offsets(topic, "oldest"), cluster.offsets(topic, "stable")
            lag += sum(max(ends[n] - max(offset, oldest[n]), 0) for n, offset in enumerate(offsets))
    except ReservoirError:
        return None
    return lag


def _parsed(project: Project, keys: Mapping[str, str]) -> Config | None:
    try:
        return parse_config(keys, project.root)
    except ReservoirError:
        return None


def _needed(
    cluster: Cluster, keys: Mapping[str, str], config: Config | None, topic: Topic
) -> list[int] | None:
    if config is None:  # it runs again once it is mended, from positions that we cannot ask for
        named = keys.get("topics", "")
        may_read = not named or "${" in named or topic.name in map(str.strip, named.split(","))
        return [0] * topic.partitions if may_read else None
    return _next_offsets(cluster, config, [topic])[topic] if config.reads(topic.name) else None


def _next_offsets(cluster: Cluster, config: Config, topics: Sequence[Topic]) -> dict[Topic, list[int]]:
    """0 where the sink has no position in this topic of that name."""
    from reservoir_connectors.positions import sink_partition, stored_positions

    stored = stored_positions(cluster, config)

    def next_offset(topic: Topic, number: int) -> int:
        position = stored.get(sink_partition(topic.name, number), {})
        return int(position["offset"]) if position.get("topic.id") in (topic.id, "") else 0

    return {topic: [next_offset(topic, number) for number in range(topic.partitions)] for topic in topics}
