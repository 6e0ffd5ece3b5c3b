"""The jobs that are a sandbox's own. All in their tables and logs came from what that sandbox was granted."""

from pathlib import Path

import msgspec

from reservoir.durable import replace_file
from reservoir.lake.job_tables import folder_name
from reservoir.project import Project


class Claim(msgspec.Struct, frozen=True):
    sandbox: str
    tables: frozenset[str]  # not those of rejected records, which hold more than it was granted


def claim_on(project: Project, job: str) -> Claim | None:
    try:
        return msgspec.json.decode(_path(project, job).read_bytes(), type=Claim)
    except FileNotFoundError:
        return None


def set_claim(project: Project, job: str, claim: Claim | None) -> None:
    if claim:
        replace_file(_path(project, job), msgspec.json.encode(claim))
    else:
        _path(project, job).unlink(missing_ok=True)


def _path(project: Project, job: str) -> Path:
    return project.state.folder("promoted") / folder_name(job)
