"""Entries and reports in two compacted topics, and the consumer group that tells which workers live."""

import itertools
import random
import threading
import time
from collections.abc import Callable, Mapping

import msgspec
from confluent_kafka import Consumer, KafkaError, KafkaException, Producer
from confluent_kafka.admin import AdminClient

from reservoir.errors import Unavailable
from reservoir.kafka.cluster import TIMEOUT, Cluster
from reservoir.versions import HEADERS
from reservoir_connectors.cluster.entries import Entry, Report, TaskId, View
from reservoir_connectors.cluster.journal import Journal

SESSION_SECONDS = 6
_GROUP = "connect-workers"
_PLAN = b"plan"
_CHANGE_SECONDS = 30
_TRANSACTION_SECONDS = 10
Decision = Callable[[dict[str, Entry]], Mapping[str, Entry]]


class Store:
    """Any thread may use it. Until the first change, it creates nothing in Kafka."""

    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self._entries = Journal(cluster, "connect-configs")
        self._reports = Journal(cluster, "connect-status")
        self._changing, self._publishing = threading.Lock(), threading.Lock()
        self._publisher: Producer | None = None
        self._group_admin: AdminClient | None = None
        self.changed = threading.Event()  # set by each change through this store

    def entries(self) -> dict[str, Entry]:
        return _decode(self._entries.read())

    def view(self) -> View:
        """All that was written before this call."""
        if not (stored := self._entries.read()) and not self._has_reports():
            return View({}, {}, {}, frozenset())
        latest = self._reports.read()
        plan = msgspec.json.decode(latest.pop(_PLAN, b"[]"), type=list[tuple[TaskId, str]])
        reports = {
            msgspec.json.decode(key, type=TaskId): msgspec.json.decode(value, type=Report)
            for key, value in latest.items()
        }
        return View(_decode(stored), reports, dict(plan), self._workers())

    def change(self, decide: Decision) -> None:
        """Store the entries that `decide` returns, provided that none has changed since it saw them.

        All writers share one transactional id, and each takes it over before it reads:
        1. A takes the id, and finds the name free.
        2. B takes the id, finds the name free, and commits.
        3. A's commit is refused. It starts again, and finds the name taken.
        """
        deadline = time.monotonic() + _CHANGE_SECONDS
        with self._changing:
            if not _differing(decide, self.entries()):
                return
            self._entries.create()
            for attempt in itertools.count():
                try:
                    self._try_change(decide)
                    break
                except Unavailable as error:
                    # A commit that timed out may have landed, so it is not for us to repeat it.
                    if time.monotonic() > deadline or _code(error.__cause__) in (None, KafkaError._TIMED_OUT):
                        raise
                    time.sleep(random.uniform(0, min(0.1 * 2**attempt, 2)))
            self._entries.read("newest")  # from now on, every reader sees the commit
        self.changed.set()

    def publish(self, reports: Mapping[TaskId, Report | None]) -> None:
        """Return once Kafka has them. None deletes a report."""
        self._send(
            {
                msgspec.json.encode(task): msgspec.json.encode(one) if one else None
                for task, one in reports.items()
            }
        )

    def publish_plan(self, plan: Mapping[TaskId, str]) -> None:
        self._send({_PLAN: msgspec.json.encode(list(plan.items()))})

    def join(self, worker: str) -> Consumer:
        """The worker counts as alive while this consumer is open and polled. What it fetches is of no use."""
        self._entries.create()
        member = self.cluster.consumer(
            _GROUP,
            {
                "client.id": worker,
                "group.protocol": "classic",
                "session.timeout.ms": SESSION_SECONDS * 1000,
                "heartbeat.interval.ms": 500,
                "max.poll.interval.ms": 30_000,
                "auto.offset.reset": "latest",
            },
        )
        member.subscribe([self._entries.name], on_assign=lambda consumer, _: consumer.assign([]))
        return member

    def cluster_id(self) -> str:
        with self.cluster.errors("describe the cluster"):
            return str(self.cluster.admin.describe_cluster(request_timeout=TIMEOUT).result().cluster_id)

    def close(self) -> None:
        self._entries.close()
        self._reports.close()

    def _has_reports(self) -> bool:
        return bool(self.cluster.describe(self._reports.name))

    def _workers(self) -> frozenset[str]:
        group = self.cluster.own_name(_GROUP)
        admin = self._group_admin = (
            self.cluster.new_admin() if self._group_admin is None else self._group_admin
        )
        with self.cluster.errors("list the workers"):
            try:
                found = admin.describe_consumer_groups([group], request_timeout=TIMEOUT)
                return frozenset(member.client_id for member in found[group].result().members)
            except KafkaException as error:
                if _code(error) == KafkaError.GROUP_ID_NOT_FOUND:
                    return frozenset()
                self._group_admin = None  # after a broker's restart, it may never reach the coordinator again
                raise

    def _try_change(self, decide: Decision) -> None:
        producer = self.cluster.producer(
            {
                "transactional.id": self.cluster.own_name("connect-configs"),
                "transaction.timeout.ms": _TRANSACTION_SECONDS * 1000,
                "retry.backoff.ms": 10,
                "linger.ms": 0,
            }
        )
        with self.cluster.errors("change a connector"):
            producer.init_transactions(_TRANSACTION_SECONDS)
            changes = _differing(decide, _decode(self._entries.read("newest")))
            producer.begin_transaction()
            for name, entry in changes.items():
                value = None if entry.is_blank else msgspec.json.encode(entry)
                producer.produce(self._entries.name, value, name.encode(), 0, headers=HEADERS)
            producer.commit_transaction(_TRANSACTION_SECONDS)

    def _send(self, records: Mapping[bytes, bytes | None]) -> None:
        if not records:
            return
        failures: list[KafkaError | None] = []
        with self._publishing, self.cluster.errors("publish the connectors' status"):
            if self._publisher is None or not self._has_reports():
                self._reports.create()
                settings = {"enable.idempotence": True, "linger.ms": 0, "message.timeout.ms": TIMEOUT * 1000}
                self._publisher = self.cluster.producer({**settings, "allow.auto.create.topics": False})
            for key, value in records.items():
                self._publisher.produce(
                    self._reports.name,
                    value,
                    key,
                    0,
                    headers=HEADERS,
                    on_delivery=lambda error, _: failures.append(error),
                )
            left = self._publisher.flush(2 * TIMEOUT)
            if failure := next(filter(None, failures), KafkaError(KafkaError._TIMED_OUT) if left else None):
                self._publisher = None
                raise KafkaException(failure)


def _code(error: BaseException | None) -> int | None:
    return int(error.args[0].code()) if isinstance(error, KafkaException) else None


def _decode(stored: Mapping[bytes, bytes]) -> dict[str, Entry]:
    return {name.decode(): msgspec.json.decode(value, type=Entry) for name, value in stored.items()}


def _differing(decide: Decision, entries: dict[str, Entry]) -> dict[str, Entry]:
    return {
        name: entry
        for name, entry in decide(entries).items()
        if entry != entries.get(name) and (name in entries or not entry.is_blank)
    }
