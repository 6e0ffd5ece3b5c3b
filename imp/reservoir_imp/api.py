"""`GET /api/search`, and `/api/entries`. An id may hold any character, so it travels as a parameter."""

from typing import Annotated

import msgspec
from fastapi import APIRouter, Body, Query, Request, Response

from reservoir.project import Project
from reservoir.web import Caller
from reservoir_imp.comments import add_comment, delete_comment, list_comments
from reservoir_imp.search.related import related
from reservoir_imp.search.searching import search
from reservoir_imp.showing import show

_NO_FILTERS = ("q", "limit", "offset")


def marketplace_router(project: Project) -> APIRouter:
    router = APIRouter(prefix="/api")

    @router.get("/search")
    def find(who: Caller, request: Request, q: str = "", limit: int = 10, offset: int = 0) -> Response:
        given = request.query_params
        filters = {name: given.getlist(name) for name in given if name not in _NO_FILTERS}
        return _json(search(project, who, q, filters=filters, limit=limit, offset=offset))

    @router.get("/entries")
    def entry(who: Caller, id: str) -> Response:
        return _json(show(project, who, id))

    @router.get("/entries/related")
    def alike(who: Caller, id: str, limit: Annotated[int, Query(ge=0, le=100)] = 5) -> Response:
        return _json(related(project, who, id, limit=limit))

    @router.get("/entries/comments")
    def comments(who: Caller, id: str) -> Response:
        return _json(list_comments(project, who, id))

    @router.post("/entries/comments")
    def comment(who: Caller, id: str, text: Annotated[str, Body(embed=True)]) -> Response:
        return _json(add_comment(project, who, id, text), 201)

    @router.delete("/entries/comments", status_code=204)
    def withdraw(who: Caller, id: str, comment: str) -> None:
        delete_comment(project, who, id, comment)

    return router


def _json(answer: object, status: int = 200) -> Response:
    return Response(msgspec.json.encode(answer), status, media_type="application/json")
