"""What the project's streaming jobs have yet to read, whether or not they are running."""

from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from confluent_kafka import TopicPartition

from reservoir.errors import ReservoirError
from reservoir.jobs.loader import job_files, read_job
from reservoir.jobs.model import Job
from reservoir.jobs.streaming.plan import flows_of
from reservoir.jobs.streaming.progress import stored_positions
from reservoir.kafka.cluster import TIMEOUT, Cluster, Topic
from reservoir.lake.job_tables import folder_name
from reservoir.naming import table_of
from reservoir.project import Project

Needs = Callable[[Topic], list[list[int]]]


def first_unread(project: Project, cluster: Cluster) -> Callable[[Topic], dict[int, int]]:
    """Reads the jobs once. For each partition that one reads, the result finds the lowest offset still needed."""
    readers = [reader for path in job_files(project) if (reader := _reader(project, cluster, path))]

    def of(topic: Topic) -> dict[int, int]:
        needs = [need for reader in readers for need in reader(topic)]
        return {number: min(need[number] for need in needs) for number in range(topic.partitions) if needs}

    return of


def _reader(project: Project, cluster: Cluster, path: Path) -> Needs | None:
    def guessed(topic: Topic) -> list[list[int]]:
        """A broken job runs again once it is mended, from positions that we cannot ask for."""
        text = path.read_text(errors="replace").lower()
        may_read = "faust" in text or ("streaming" in text and table_of(project.settings, topic.name) in text)
        return [[0] * topic.partitions] if may_read else []

    def asked(topic: Topic) -> list[list[int]]:
        own = [flow for flow in flows if flow.topic == topic.name]
        try:
            if job.faust:
                return _of_faust(cluster, job, topic)
            return [
                need
                for flow in own
                for need in stored_positions(project, cluster, job, flow, topic, "replay")
            ]
        except ReservoirError:
            return guessed(topic)

    try:
        if not (job := read_job(path)).when.streaming:
            return None
        flows = [] if job.faust else list(flows_of(project, job, cluster.topic_names()))
    except ReservoirError:
        return guessed
    return asked


def _of_faust(cluster: Cluster, job: Job, topic: Topic) -> list[list[int]]:
    """Only running the app would tell its topics. So go by its group's offsets, and by the names in its file."""
    assert job.faust
    places = [TopicPartition(topic.name, number) for number in range(topic.partitions)]
    consumer = cluster.consumer(f"faust.{folder_name(job.name)}", {})
    with closing(consumer), cluster.errors(f"read the offsets of job {job.name}"):
        offsets = [max(place.offset, 0) for place in consumer.committed(places, TIMEOUT)]
    code = job.path.parent / job.faust.word().rpartition(":")[0]
    is_named = not code.is_file() or topic.name.encode() in code.read_bytes()
    return [offsets] if any(offsets) or is_named else []
