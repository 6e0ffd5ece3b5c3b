"""`GET /api/jobs`: jobs, their runs, logs and graphs."""

from typing import Annotated

import msgspec
from fastapi import APIRouter, HTTPException, Query, Response

from reservoir.access.principal import Principal
from reservoir.project import Project
from reservoir.web import Caller

Limit = Annotated[int, Query(ge=1)]
Number = Annotated[int | None, Query(ge=1, lt=2**63)]


def jobs_router(project: Project) -> APIRouter:
    """What it needs is imported by the first request, so a project without jobs pays nothing."""
    router = APIRouter(prefix="/api/jobs")

    @router.get("")
    def jobs(who: Caller) -> Response:
        from reservoir.jobs.overview import summaries

        return _json(summaries(project, who))

    @router.get("/{name}")
    def job(who: Caller, name: str, limit: Limit = 10) -> Response:
        from reservoir.jobs.overview import summary

        return _json(summary(project, _known(project, who, name), limit))

    @router.get("/{name}/runs/{number}")
    def run(who: Caller, name: str, number: int) -> Response:
        from reservoir.jobs.history.store import runs_of

        if not (0 < number < 2**63 and (found := runs_of(project, _known(project, who, name), 1, number))):
            raise HTTPException(404, f"The history of job {name} has no run {number}.")
        return _json(found[0])

    @router.get("/{name}/logs")
    def logs(who: Caller, name: str, run: Number = None, limit: Limit = 200) -> Response:
        from reservoir.jobs.history.store import lines_of

        return _json(lines_of(project, _known(project, who, name), limit, run))

    @router.get("/{name}/graph")
    def graph(who: Caller, name: str) -> Response:
        from reservoir.jobs.diagram import mermaid
        from reservoir.jobs.loader import find_job

        return Response(mermaid(find_job(project, _known(project, who, name))), media_type="text/plain")

    return router


def _known(project: Project, who: Principal, name: str) -> str:
    from reservoir.access.jobs import require_job
    from reservoir.jobs.overview import NoSuchJob, job_name

    require_job(project, who, "see", name)
    try:
        return job_name(project, name)
    except NoSuchJob as error:
        raise HTTPException(404, str(error)) from None


def _json(report: object) -> Response:
    return Response(msgspec.json.encode(report), media_type="application/json")
