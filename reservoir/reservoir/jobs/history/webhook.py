"""Telling a URL that a job has failed."""

import os

import msgspec

from reservoir.jobs.history.reports import RunReport, storable
from reservoir.jobs.model import Job
from reservoir.project import Project
from reservoir.settings import expand
from reservoir.webhooks import post


def own_webhook(job: Job) -> str | None:
    """The URL under `on_failure`, as it is written."""
    if not (node := job.on_failure):
        return None
    url = (node.fields(["webhook"])["webhook"] if node.is_mapping else node).word()
    if not url.lower().startswith(("http://", "https://", "${env:")):
        raise node.error("`on_failure` must be a URL that begins with http:// or https://, or ${env:NAME}.")
    return url


def announce_failure(project: Project, job: Job, error: str, run: RunReport | None = None) -> str | None:
    """POST to the job's own URL, or else the project's. If that fails, it returns why."""
    if not (url := own_webhook(job) or project.settings.jobs.webhook):
        return None
    try:
        url = expand(str(url), os.environ)
    except ValueError as unset:
        return f"The failure webhook was not called: {unset}"
    message = {
        "text": f"Job {job.name} of project {project.name} failed: {storable(error)}",
        "project": project.name,
        "job": job.name,
        "state": "failed",
        "error": storable(error),
        "run": msgspec.to_builtins(run),
    }
    problem = post(url, message)
    return problem and f"The failure webhook was not told: {problem}. Check `on_failure` or `jobs.webhook`."
