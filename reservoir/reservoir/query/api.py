"""`POST /api/query`."""

from typing import Annotated

from fastapi import APIRouter, Body, Response

from reservoir.errors import ReservoirError
from reservoir.project import Project
from reservoir.query.engine import run_query
from reservoir.query.formats import json_chunks
from reservoir.web import Caller

ANSWER_LIMIT = 256 * 2**20


def query_router(project: Project) -> APIRouter:
    router = APIRouter()

    @router.post("/api/query")
    def query(
        who: Caller, sql: Annotated[str, Body()], committed: Annotated[bool, Body()] = False
    ) -> Response:
        answer = bytearray()  # held whole, so that a failure can still be an error status
        with run_query(project, sql, who, committed=committed) as result:
            for chunk in json_chunks(result.relation):
                answer += chunk
                if len(answer) > ANSWER_LIMIT:
                    raise ReservoirError(
                        f"The answer is over {ANSWER_LIMIT // 2**20} MB. Add a LIMIT, or use `reservoir query`."
                    )
        notes = {"Reservoir-Note": " ".join(result.notes)} if result.notes else None
        return Response(bytes(answer), media_type="application/json", headers=notes)

    return router
