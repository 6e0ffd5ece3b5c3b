"""Persisting up to known offsets, then stopping."""

import time
from collections.abc import Callable, Mapping

from reservoir.errors import Unavailable
from reservoir.lake.table import Superseded
from reservoir.persist.worker import Worker
from reservoir.project import Project
from reservoir.roles import Duty

PATIENCE = 300.0


def catch_up(
    project: Project, duty: Duty, topic: str, ends: Mapping[int, int], on_records: Callable[[int], None]
) -> None:
    """Store some partitions up to `ends`, waiting out short outages.

    It joins no group: the table's positions alone keep it from repeating what another worker stores.
    """
    worker = Worker(project, project.cluster(), duty.report, waits=False)
    worker.assign({topic: ends})
    topic_id = None
    try:
        while not duty.stop.is_set():
            worker.step()
            on_records(worker.records)
            if writer := worker.writers.get(topic):
                topic_id = topic_id or writer.target.topic.id
                if writer.target.topic.id != topic_id:
                    raise Superseded(f"Topic {topic} was re-created meanwhile. Run this again.")
                if all(writer.read[number] >= end for number, end in ends.items()):
                    worker.finish(topic, always=True)
                    if topic not in worker.setbacks:
                        return
                    stored = all((writer.committed[number] or 0) >= end for number, end in ends.items())
                    if stored and isinstance(worker.setbacks[topic].error, Superseded):
                        return  # a rival has done our work, and might win every further race too
            if topic not in worker.writers and (setback := worker.setbacks.get(topic)):
                passing = isinstance(setback.error, Unavailable | Superseded)
                if not passing or time.monotonic() - setback.since > PATIENCE:
                    raise setback.error
    finally:
        worker.close()
