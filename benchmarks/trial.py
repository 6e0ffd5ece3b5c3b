"""One contender's run on one topic: measured, checked against the source data, and cleared away."""

import tempfile
import uuid
from collections.abc import Mapping
from pathlib import Path

from benchmarks.agreement import differences, digest_stored
from benchmarks.contender import Contender, Job
from benchmarks.lake import Lake
from benchmarks.measure import measure
from benchmarks.report import Figures
from benchmarks.topics import FilledTopic
from reservoir.errors import ReservoirError
from reservoir.project import Project


def trial(
    contender: Contender, settings: Mapping[str, str], project: Project, topic: FilledTopic, lakes: str | None
) -> Figures:
    """Write to a new folder under `lakes`, or in the project. Raise if the run fails or disagrees."""
    with tempfile.TemporaryDirectory(dir=project.state.folder("benchmarks")) as scratch:
        lake = Lake(lakes or scratch, f"{contender.name}-{uuid.uuid4().hex}")
        try:
            return _run(contender, Job(project, topic, lake, Path(scratch), settings))
        finally:
            lake.remove()


def _run(contender: Contender, job: Job) -> Figures:
    log, records = job.scratch / "output.log", job.topic.records
    usage = measure(contender.command(job), log)
    if usage.status:
        raise ReservoirError(
            f"{contender.name} exited with status {usage.status} on {job.topic.name}. "
            f"Its output ended:\n{ending(log, job.project)}"
        )
    stored = digest_stored(contender.rows(job), job.topic.columns, contender.period)
    if faults := differences(job.topic.digest, stored):
        raise ReservoirError(
            f"What {contender.name} stored differs from {job.topic.name} in {len(faults)} periods: "
            f"{'; '.join(faults[:3])}."
        )
    return Figures(
        records_per_second=records / usage.seconds,
        records_per_second_per_core=records / usage.seconds / contender.cores,
        cpu_us_per_record=usage.cpu_seconds / records * 1e6,
        peak_rss_mb=usage.peak_bytes / 2**20,
        peak_distinct_mb=usage.peak_distinct_bytes / 2**20,
        first_commit_seconds=contender.first_commit(job) - usage.started_at,
    )


def ending(log: Path, project: Project) -> str:
    """The last lines, without the Java stack frames that would crowd out the cause, or any password."""
    secrets = project.state.secrets()
    text = (
        log.read_text(errors="replace").replace(secrets.kafka_password, "***").replace(secrets.token, "***")
    )
    return "\n".join([line for line in text.splitlines() if not line.startswith("\t")][-25:])
