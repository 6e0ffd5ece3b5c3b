"""Reads what job files say of their tables. None of their code is run."""

from pathlib import Path

from reservoir.access.origins import read_by
from reservoir.errors import ReservoirError
from reservoir_imp.catalogue.shelves import JobFile, Shelves


def read_jobs(shelves: Shelves, stamps: dict[str, str]) -> None:
    shelves.update(shelves.jobs, {path: _read(Path(path)) for path in shelves.jobs.outdated(stamps)}, stamps)


def _read(path: Path) -> JobFile:
    from reservoir.jobs.loader import read_job

    try:
        job = read_job(path)
    except ReservoirError:
        return JobFile(path.stem)
    generated = path.parent.name == "flows"  # its steps describe only their operators
    descriptions = {
        table: "\n".join(
            text.strip() for text in (not generated and step.description, job.description) if text
        )
        for table, step in job.tables.items()
    }
    named = {str(name) for step in job.steps.values() for name in step.reads if name not in job.steps}
    reads = (read_by(job) or named) - job.tables.keys()
    return JobFile(job.name, descriptions, tuple(sorted(reads)))
