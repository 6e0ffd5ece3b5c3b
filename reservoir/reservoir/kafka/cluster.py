"""Clients for one Kafka cluster, and the questions that we ask of it."""

import ctypes
import logging
import sys
import time
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from confluent_kafka import (
    Consumer,
    IsolationLevel,
    KafkaError,
    KafkaException,
    Producer,
    TopicCollection,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient, ConfigResource, OffsetSpec, ResourceType
from confluent_kafka.cimpl import NewTopic

from reservoir.errors import ReservoirError, Unavailable

TIMEOUT = 5.0
_NO_TOPIC = KafkaError.UNKNOWN_TOPIC_OR_PART
client_log = logging.getLogger("reservoir.kafka")
client_log.addHandler(logging.NullHandler())


@dataclass(frozen=True)
class Topic:
    name: str
    id: str  # changes when the topic is deleted and created again
    partitions: int


class Cluster:
    """Failures are raised as `Unavailable` if they may pass, and otherwise as `ReservoirError`."""

    def __init__(self, config: Mapping[str, Any], project: str, *, read_only: bool = False) -> None:
        self.project = project
        self.read_only = read_only
        self.troubles: deque[KafkaError] = deque(maxlen=50)  # the admin client's, once it is polled
        self.servers = str(config["bootstrap.servers"])
        self._config = {
            "client.id": project,
            "logger": client_log,
            "reconnect.backoff.max.ms": 1000,
            **config,
        }

    def own_name(self, purpose: str) -> str:
        """The name of one of our groups or transactional ids."""
        return f"{self.project}.{purpose}"

    def own_topic(self, purpose: str) -> str:
        return f"_{self.own_name(purpose)}"

    def consumer(self, group: str, config: Mapping[str, Any]) -> Consumer:
        """A consumer that reads only committed records and never moves or stores an offset unasked."""
        safe = {
            "group.id": self.own_name(group),
            "isolation.level": "read_committed",
            "enable.auto.commit": False,
            "enable.auto.offset.store": False,
            "auto.offset.reset": "error",
            "allow.auto.create.topics": False,
        }
        with self.errors("create a consumer"):
            return Consumer({**self._config, **safe, **config})

    def producer(self, config: Mapping[str, Any]) -> Producer:
        self.require_writable("produce records")
        with self.errors("create a producer"):
            return Producer({**self._config, **config})

    @cached_property
    def admin(self) -> AdminClient:
        return self.new_admin()

    def new_admin(self) -> AdminClient:
        with self.errors("create a client"):
            own: dict[str, Any] = {"allow.auto.create.topics": False, "error_cb": self.troubles.append}
            return AdminClient({**self._config, **own})

    def require_writable(self, action: str) -> None:
        if self.read_only:
            raise ReservoirError(f"Cannot {action}, since `kafka.read_only` is set. Remove that setting.")

    def topic_names(self) -> list[str]:
        with self.errors("list topics"):
            return sorted(self.admin.list_topics(timeout=TIMEOUT).topics)

    def describe(self, name: str) -> Topic | None:
        """None if there is no such topic."""
        return self.describe_all([name]).get(name)

    def describe_all(self, names: list[str]) -> dict[str, Topic]:
        """Those of these topics that exist, in one request."""
        topics = {}
        which = f"topic {', '.join(names)}" if len(names) < 10 else f"{len(names):,} topics"
        with self.errors(f"describe {which}"):
            answers = self.admin.describe_topics(TopicCollection(names), request_timeout=TIMEOUT)
            for name, answer in answers.items():
                # Raising it would make a cycle, which keeps this client alive until the collector runs.
                error = answer.exception()
                if not (isinstance(error, KafkaException) and error.args[0].code() == _NO_TOPIC):
                    found = answer.result()
                    topics[name] = Topic(name, _take_id(found), len(found.partitions))
        return topics

    def has_members(self, group: str) -> bool:
        """Whether any consumer is in one of our groups."""
        name = self.own_name(group)
        with self.errors(f"describe group {name}"):
            answer = self.admin.describe_consumer_groups([name], request_timeout=TIMEOUT)[name]
            return not answer.exception() and bool(answer.result().members)

    def topic_config(self, name: str) -> dict[str, str]:
        resource = ConfigResource(ResourceType.TOPIC, name)
        with self.errors(f"read the settings of topic {name}"):
            entries = self.admin.describe_configs([resource], request_timeout=TIMEOUT)[resource].result()
        return {key: entry.value for key, entry in entries.items()}

    def ensure_topic(
        self, name: str, partitions: int = -1, config: Mapping[str, str] | None = None, replicas: int = -1
    ) -> Topic:
        """Create a topic unless it exists, and wait until the cluster knows of it."""
        if found := self.describe(name):
            return found
        self.require_writable(f"create topic {name}")
        with self.errors(f"create topic {name}"):
            try:
                if replicas > 1:  # a config that was written for a larger cluster still runs
                    replicas = min(replicas, len(self.admin.list_topics(timeout=TIMEOUT).brokers))
                wanted = NewTopic(name, partitions, replicas, config=dict(config or {}))
                self.admin.create_topics([wanted], request_timeout=4 * TIMEOUT)[name].result()
            except KafkaException as error:
                if error.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:
                    raise
        for _ in range(200):
            if found := self.describe(name):
                return found
            time.sleep(0.025)
        raise Unavailable(f"Kafka at {self.servers} created topic {name}, but does not list it yet.")

    def offsets(
        self,
        topic: Topic,
        end: Literal["oldest", "stable", "newest"],
        partitions: Iterable[int] | None = None,
    ) -> dict[int, int]:
        """An offset for each partition. `stable` stops at the first open transaction; `newest` does not."""
        numbers = range(topic.partitions) if partitions is None else partitions
        found = self.offsets_at([(topic.name, number) for number in numbers], end, f"topic {topic.name}")
        return {number: offset for (_, number), offset in found.items()}

    def offsets_at(
        self, places: Iterable[tuple[str, int]], end: Literal["oldest", "stable", "newest"], of: str
    ) -> dict[tuple[str, int], int]:
        """As `offsets`, for partitions of any topics, in one request. `of` names them in an error."""
        spec = OffsetSpec.earliest() if end == "oldest" else OffsetSpec.latest()
        level = IsolationLevel.READ_UNCOMMITTED if end == "newest" else IsolationLevel.READ_COMMITTED
        asked = {TopicPartition(*place): spec for place in places}
        with self.errors(f"list the offsets of {of}"):
            for _ in range(100):
                answers = self.admin.list_offsets(asked, isolation_level=level, request_timeout=TIMEOUT)
                if not any(_lacks_leader(answer.exception()) for answer in answers.values()):
                    break
                time.sleep(0.02)
            return {(at.topic, at.partition): answer.result().offset for at, answer in answers.items()}

    def _refusal(self) -> KafkaError | None:
        """A request that fails for a wrong password or an untrusted certificate says only that it timed out."""
        if "admin" not in vars(self):
            return None
        self.troubles.clear()
        self.admin.poll(0)
        return next((error for error in self.troubles if error.code() in _REFUSALS), None)

    @contextmanager
    def errors(self, action: str) -> Iterator[None]:
        try:
            yield
        except KafkaException as raised:
            error = self._refusal() or raised.args[0]
            text = f"Could not {action} on Kafka at {self.servers}: {error.str()}."
            if error.code() in _OURS_TO_MEND:
                raise ReservoirError(f"{text} Check [kafka] in reservoir.toml.") from raised
            raise Unavailable(f"{text} Check the broker and credentials with `reservoir doctor`.") from raised


def _lacks_leader(error: BaseException | None) -> bool:
    """So it is for a moment after a topic is created, and during an election."""
    passing = (
        KafkaError.NOT_LEADER_FOR_PARTITION,
        KafkaError.LEADER_NOT_AVAILABLE,
        KafkaError.OFFSET_NOT_AVAILABLE,
        KafkaError.UNKNOWN_LEADER_EPOCH,
        KafkaError.FENCED_LEADER_EPOCH,
    )
    return isinstance(error, KafkaException) and error.args[0].code() in passing


_REFUSALS = (KafkaError._AUTHENTICATION, KafkaError._SSL)
_OURS_TO_MEND = {
    KafkaError._INVALID_ARG,
    KafkaError.TOPIC_EXCEPTION,
    KafkaError.INVALID_CONFIG,
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
    KafkaError.GROUP_AUTHORIZATION_FAILED,
    KafkaError.CLUSTER_AUTHORIZATION_FAILED,
    KafkaError.TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
}


def _take_id(description: Any) -> str:
    """confluent-kafka never lets go of a description's id, which with 200 topics would cost gigabytes a day."""
    topic_id, unshared = vars(description).pop("topic_id"), object()
    if sys.getrefcount(topic_id) > sys.getrefcount(unshared):
        ctypes.pythonapi.Py_DecRef(ctypes.py_object(topic_id))
    return str(topic_id)
