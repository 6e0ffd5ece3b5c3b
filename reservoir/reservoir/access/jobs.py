"""Who may see, run and save a job."""

from typing import Literal

from reservoir.access.claims import claim_on
from reservoir.access.origins import claimed_work
from reservoir.access.principal import Principal
from reservoir.access.rights import Rights, rights_of
from reservoir.errors import Forbidden, ReservoirError
from reservoir.jobs.loader import find_job
from reservoir.project import Project

Deed = Literal["see", "run", "save"]
_NEEDS = {
    "see": "That needs an unrestricted grant on all that it reads, and a job of SQL steps only.",
    "run": "That needs the right to see it, and to own the tables that it writes.",
    "save": "A job runs with the project's own rights. Your own code can be scheduled with `sandbox promote`.",
}


def job_allows(project: Project, principal: Principal, deed: Deed, job: str) -> bool:
    """To see a job is to see its steps, runs, logs and errors, which can quote any row that it has read."""
    return principal.unlimited or _allows(rights_of(project, principal), principal, deed, job)


def require_job(project: Project, principal: Principal, deed: Deed, job: str) -> None:
    """The refusal is the same whether or not there is such a job."""
    if not job_allows(project, principal, deed, job):
        raise Forbidden(f"{principal.name} may not {deed} job {job}. {_NEEDS[deed]} Ask an administrator.")


def visible_jobs(project: Project, principal: Principal, jobs: list[str]) -> list[str]:
    rights = rights_of(project, principal)
    return [job for job in jobs if rights.everything or _allows(rights, principal, "see", job)]


def _is_promoted_by(project: Project, principal: Principal, job: str) -> bool:
    try:
        work = claim_on(project, job) and claimed_work(project, find_job(project, job))
    except ReservoirError:
        return False
    return bool(work and work.is_member(project, principal))


def _allows(rights: Rights, principal: Principal, deed: Deed, job: str) -> bool:
    project = rights.resources.project
    if deed != "save" and _is_promoted_by(project, principal, job):
        return True
    if deed == "save" or not rights.reads_sources(job):
        return False
    if deed == "see":
        return True
    found = find_job(project, job)
    to_topics = any(step.topic for step in found.steps.values())
    return bool(found.tables) and not to_topics and all(map(rights.owns, found.tables))
