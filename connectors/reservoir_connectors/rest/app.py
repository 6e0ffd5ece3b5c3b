"""The app that every worker serves. Any worker answers any request, from what Kafka holds."""

from fastapi import APIRouter, FastAPI, Request
from fastapi.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from reservoir.errors import ReservoirError
from reservoir.project import Project
from reservoir.web import ADMINS_ONLY, create_app, error_response
from reservoir_connectors.cluster.control import Control
from reservoir_connectors.cluster.entries import Missing, Taken
from reservoir_connectors.cluster.worker import Worker
from reservoir_connectors.rest import connectors, plugins
from reservoir_connectors.rest.requests import Controlled

# Clients choose their calls by this: it is the release whose API is served.
API_VERSION = "4.3.1"
router = APIRouter(dependencies=ADMINS_ONLY)


def connect_app(project: Project, worker: Worker) -> FastAPI:
    app = create_app(project, [router, connectors.router, plugins.router])
    app.state.control, app.state.worker_id = Control(project, worker.store), worker.id
    app.add_middleware(_AnySlashes)
    app.exception_handler(Missing)(_explain_refusal)
    app.exception_handler(Taken)(_explain_refusal)
    return app


@router.get("/")
def describe(control: Controlled) -> dict[str, str]:
    commit = f"reservoir-{plugins.VERSION}"
    return {"version": API_VERSION, "commit": commit, "kafka_cluster_id": control.store.cluster_id()}


@router.get("/health")
def check_health(control: Controlled) -> JSONResponse:
    try:
        control.store.entries()
    except ReservoirError as error:
        return JSONResponse({"status": "unhealthy", "message": str(error)}, 500)
    return JSONResponse({"status": "healthy", "message": "The worker is ready."})


class _AnySlashes:
    """Kafka Connect overlooks a slash at a path's end, and scripts rely on that."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            scope = {**scope, "path": "/" + scope["path"].strip("/")}
        await self._app(scope, receive, send)


async def _explain_refusal(request: Request, error: ReservoirError) -> JSONResponse:
    return error_response(404 if isinstance(error, Missing) else 409, str(error))
