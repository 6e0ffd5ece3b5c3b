"""The `_schemas` topic: claiming it, reading it, and writing to it in transactions."""

import logging
import zlib
from collections.abc import Sequence

from confluent_kafka import Message, Producer

from reservoir.errors import ReservoirError
from reservoir.kafka.cluster import TIMEOUT, Cluster, Topic
from reservoir.kafka.scan import scan
from reservoir.project import Project
from reservoir.registry.records import OWNER_KEY, Owner, Record, decode, encode
from reservoir.versions import HEADERS, check_records

TOPIC = "_schemas"
RECORD_LIMIT = 4 * 2**20
_MESSAGE_LIMIT = RECORD_LIMIT + 2**20
_DAY_MS = 86_400_000
log = logging.getLogger(__name__)


class SchemasTopic:
    """One use of the topic. After any error, drop it: only a new one can tell what was written."""

    def __init__(self, project: Project, topic_id: str | None) -> None:
        """Open the topic that has this id. With None, open whichever there is, or create it."""
        self._project = project
        self._cluster = project.cluster()
        self._position = 0  # the records before this offset are known to the caller
        self._producer: Producer | None = None
        self.id = topic_id or self._cluster.ensure_topic(TOPIC, 1, _topic_config(project.name)).id

    def take_over(self) -> list[Record]:
        """Fence every earlier writer, settling its open transaction, and return all the records."""
        self._describe()
        config = self._cluster.topic_config(TOPIC)
        if (policy := config["cleanup.policy"]) != "compact":
            raise ReservoirError(
                f"The topic {TOPIC} on {self._cluster.servers} has cleanup.policy={policy}, so Kafka would "
                "delete schemas that are in use. If it is this project's, set cleanup.policy=compact; if "
                "another registry's, set `registry.url` to that registry; if it is unused, delete it."
            )
        self._producer = _fencing_producer(self._cluster)
        messages = self._read_all()
        check_records(messages)
        decoded = (decode(message.key(), message.value()) for message in messages)
        owner = next((each.value for each in decoded if each and isinstance(each.value, Owner)), None)
        if not messages and config["delete.retention.ms"] == _birthmark(self._project.name):
            self.append([Record(OWNER_KEY, Owner(self._project.name))])
        else:
            self._require_ours(owner)
        return _records(messages)

    def has_news(self) -> bool:
        """Whether another process has written since we took over."""
        return self._end() > self._position

    def append(self, records: Sequence[Record]) -> None:
        """Write all of the records or none. If this raises, it is unknown which."""
        producer = self._producer
        assert producer is not None, "take over before writing"
        with self._cluster.errors(f"write to topic {TOPIC}"):
            producer.begin_transaction()
            for key, value in map(encode, records):
                # No delivery callback: the client calls one even while it raises that we were fenced.
                producer.produce(TOPIC, value, key, partition=0, headers=HEADERS)
            producer.flush(TIMEOUT)
            producer.commit_transaction(TIMEOUT)
        self._position += len(records) + 1  # and the commit marker; anything more counts as news

    def _describe(self) -> Topic:
        topic = self._cluster.describe(TOPIC)
        if not topic or topic.id != self.id:
            raise ReservoirError(
                f"The topic {TOPIC} on {self._cluster.servers} was deleted. The registry still has its "
                "schemas in memory: save `GET /schemas?deleted=true`, restart it, and import them."
            )
        return topic

    def _end(self) -> int:
        return self._cluster.offsets(self._describe(), "newest", [0])[0]

    def _read_all(self) -> list[Message]:
        self._position = self._end()
        span = range(self._cluster.offsets(self._describe(), "oldest", [0])[0], self._position)
        return [message for batch in scan(self._cluster, TOPIC, {0: span}) for message in batch]

    def _require_ours(self, owner: Owner | None) -> None:
        # A project keeps its own broker when it is renamed.
        if owner and (owner.project == self._project.name or self._project.settings.owns_cluster):
            return
        whose = f"belongs to project {owner.project}" if owner else "was not created by this registry"
        raise ReservoirError(
            f"The topic {TOPIC} on {self._cluster.servers} {whose}, and two registries on one topic would "
            "give one id to different schemas. Nothing was written. Set `registry.url` to the registry "
            "that owns it or, if it is unused, delete the topic."
        )


def _topic_config(project: str) -> dict[str, str]:
    return {
        "cleanup.policy": "compact",
        "max.message.bytes": str(_MESSAGE_LIMIT),
        "delete.retention.ms": _birthmark(project),
    }


def _birthmark(project: str) -> str:
    """A harmless value that tells our empty topic from another's until it holds its owner's record.

    A topic's settings are all that is stored in the same step as its creation.
    """
    return str(_DAY_MS + 1 + zlib.crc32(project.encode()) % _DAY_MS)


def _fencing_producer(cluster: Cluster) -> Producer:
    producer = cluster.producer(
        {
            "transactional.id": cluster.own_name("registry"),
            "transaction.timeout.ms": 10_000,
            "message.max.bytes": _MESSAGE_LIMIT,
            "linger.ms": 0,
            "retry.backoff.ms": 10,
        }
    )
    with cluster.errors(f"become the writer of topic {TOPIC}"):
        # Until it has a connection and the topic's metadata, the client looks for them on slow timers.
        producer.list_topics(TOPIC, TIMEOUT)
        producer.init_transactions(3 * TIMEOUT)
    return producer


def _records(messages: Sequence[Message]) -> list[Record]:
    records = []
    for message in messages:
        if record := decode(message.key(), message.value()):
            records.append(record)
        else:
            log.warning("Ignored offset %s of %s: this registry did not write it.", message.offset(), TOPIC)
    return records
