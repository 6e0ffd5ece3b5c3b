"""Persisting without end: workers share topics through a consumer group."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack

from reservoir.errors import ReservoirError
from reservoir.kafka.membership import SpreadMembership
from reservoir.lineage import Node, record
from reservoir.meters import metered
from reservoir.persist.worker import GROUP, Worker
from reservoir.project import Project
from reservoir.roles import Duty

DISCOVERY_INTERVAL = 1.0
log = logging.getLogger(__name__)


def _trace(project: Project, tables: dict[str, str]) -> None:
    """Note lineage. The store may be locked by a suspended worker, or full: records never wait for it."""
    for topic, table in tables.items():
        try:
            record(project, Node("topic", topic), Node("table", table))
        except ReservoirError as error:
            log.warning("The lineage of table %s is not noted until the next start. %s", table, error)


def persist_forever(
    project: Project,
    duty: Duty,
    choose: Callable[[list[str]], list[str]],
    on_records: Callable[[int], None] = lambda count: None,
    role: str | None = None,
) -> None:
    """Store the topics that `choose` picks from the cluster's, until told to stop. Its load counts as `role`'s."""
    cluster = project.cluster()
    worker = Worker(project, cluster, duty.report)
    membership = SpreadMembership(cluster, GROUP, project.settings.persist.session_timeout, worker.assign)
    traced: set[str] = set()
    discovered = float("-inf")
    meter = ExitStack()
    if role:
        meter.enter_context(metered(project, role, worker.progress))
    duty.ready()
    try:
        while not duty.stop.is_set():
            if time.monotonic() - discovered >= DISCOVERY_INTERVAL:
                try:
                    membership.follow(choose(cluster.topic_names()))
                    duty.report("Kafka", membership.refusal)
                except ReservoirError as error:
                    duty.report("Kafka", str(error))
                discovered = time.monotonic()
            membership.poll()
            for topic, writer in worker.writers.items():
                membership.advise(topic, writer.committed)
            worker.step()
            on_records(worker.records)
            if new := {topic: worker.writers[topic].target.name for topic in worker.writers.keys() - traced}:
                threading.Thread(target=_trace, args=(project, new), daemon=True).start()
                traced.update(new)
    finally:
        meter.close()
        worker.assign({})
        membership.close()
        worker.close()
