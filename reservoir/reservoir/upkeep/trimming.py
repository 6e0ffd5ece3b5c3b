"""Trimming the local broker or a dedicated cluster, which never expire a record by themselves."""

from collections.abc import Mapping

from confluent_kafka import TopicPartition
from filelock import FileLock, Timeout

from reservoir.kafka.cluster import TIMEOUT, Cluster
from reservoir.lake.table import Table
from reservoir.naming import persisted_topics, table_of
from reservoir.persist.marks import floors, stored_positions
from reservoir.plugins import plugins
from reservoir.project import Project
from reservoir.upkeep.delta_log import DeltaLog

KEPT_IN_KAFKA = 7 * 86400


def trim(project: Project, table: Table, now: float) -> int:
    """Delete from a table's topic what the table had stored a week ago, and no other reader still needs.

    Returns the number of offsets. A `reservoir.readers` entry point gives, for each partition that it
    reads, the first offset that it needs.
    """
    if not (
        project.settings.kafka.dedicated or (project.settings.local_broker and project.state.address("kafka"))
    ):
        return 0
    try:
        with trimming_lock(project, table.name).acquire(timeout=0):
            return _trim(project, table, now)
    except Timeout:
        return 0


def trimming_lock(project: Project, table: str) -> FileLock:
    """A rewind holds it, so that no record is trimmed between its look at Kafka and its commit."""
    return FileLock(project.state.folder("trimming") / project.lake.table(table).name)


def _trim(project: Project, table: Table, now: float) -> int:
    head = table.open()
    if head is None or (name := head.facts.topic) is None or not _is_ours(project, name, table.name):
        return 0
    version = DeltaLog(table.folder).version_at(now - KEPT_IN_KAFKA)
    if version is None or (past := table.open(version)) is None:
        return 0
    cluster = project.cluster()
    if (topic := cluster.describe(name)) is None or is_compacted(cluster.topic_config(name)):
        return 0
    oldest = cluster.offsets(topic, "oldest")
    then, present = (stored_positions(each, topic.id, oldest) for each in (past, head))
    stored = {number: min(then[number] or 0, present[number] or 0) for number in oldest}
    # Kafka deletes only from the front, where records may lie that `start` left out and no table has.
    for each in (past, head):
        stored |= {number: 0 for number, floor in floors(each, topic.id).items() if floor > oldest[number]}
    if any(offset > oldest[number] for number, offset in stored.items()):
        for reader in plugins("readers").values():
            for number, needed in reader.load()(project, cluster)(topic).items():
                stored[number] = min(stored[number], needed)
    cuts = {number: offset for number, offset in stored.items() if offset > oldest[number]}
    # Kafka deletes by name, so look again that the name still means this topic.
    if not cuts or cluster.describe(name) != topic:
        return 0
    _delete_before(cluster, name, cuts)
    return sum(offset - oldest[number] for number, offset in cuts.items())


def is_compacted(config: Mapping[str, str]) -> bool:
    return "compact" in config["cleanup.policy"]


def _is_ours(project: Project, topic: str, table: str) -> bool:
    persisted = bool(persisted_topics(project.settings, [topic])) and not topic.startswith("_")
    return persisted and table_of(project.settings, topic) == table


def _delete_before(cluster: Cluster, topic: str, cuts: dict[int, int]) -> None:
    places = [TopicPartition(topic, *cut) for cut in cuts.items()]
    with cluster.errors(f"trim topic {topic}"):
        for answer in cluster.admin.delete_records(places, request_timeout=4 * TIMEOUT).values():
            answer.result()
