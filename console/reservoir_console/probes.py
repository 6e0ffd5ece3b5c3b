"""The console's `/healthz` and `/readyz`, which anybody may ask."""

import threading

from fastapi import APIRouter
from fastapi.responses import PlainTextResponse

from reservoir.project import Project
from reservoir_deploy.health import probe_answer
from reservoir_deploy.status import read_supervised


def probes_router(project: Project, stop: threading.Event) -> APIRouter:
    """A console that `up` runs is ready when the whole stack is."""
    router = APIRouter()

    @router.api_route("/healthz", methods=["GET", "HEAD"])
    async def alive() -> PlainTextResponse:
        return _answer(True)

    @router.api_route("/readyz", methods=["GET", "HEAD"])
    async def ready() -> PlainTextResponse:
        stack = read_supervised(project.state)
        is_ours = any(role.name == "console" for role in stack.roles)
        return _answer(not stop.is_set() and (stack.state == "running" or not is_ours))

    return router


def _answer(is_well: bool) -> PlainTextResponse:
    status, text = probe_answer(is_well)
    return PlainTextResponse(text, status)
