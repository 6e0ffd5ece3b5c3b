"""What every HTTP role shares: the check of who calls, one shape of error, and the server."""

import hmac
import socket
from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext
from typing import Annotated, Any, Literal
from urllib.parse import urlencode

import uvicorn
from fastapi import APIRouter, Depends, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, RedirectResponse, Response
from fastapi.routing import APIRoute, APIWebSocketRoute
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.requests import HTTPConnection
from starlette.routing import BaseRoute, Match
from starlette.types import ASGIApp, Receive, Scope, Send

from reservoir.access.credentials import is_visit, offered_session, offered_token
from reservoir.access.principal import TOKEN_HOLDER, Principal, require_admin
from reservoir.errors import Forbidden, NotFound, ReservoirError, Unavailable
from reservoir.project import Project
from reservoir.roles import Duty

BODY_LIMIT = 16 * 2**20
GRACE_SECONDS = 3


def create_app(
    keeper: Project | str,
    routers: Iterable[APIRouter],
    *,
    public: Sequence[APIRouter] = (),
    pages: bool = False,
) -> FastAPI:
    """An app that wants a token, as Bearer or as the Basic password, on all but the `public` routes.

    `keeper` is the project whose users may call, or the only token. With `pages`, browsers can sign in too.
    The token is checked before a body is read, and covers whatever is added to the app later. A route that
    has neither `Caller` nor `Admin` is for administrators.
    Errors are `{"error_code", "message"}`, with 400 for a `ReservoirError` that has no status of its own.
    """
    # Telemetry would hand URLs, which may hold the token, to any exporter that the environment names.
    app = FastAPI(openapi_url=None, telemetry={"tracing": False, "metrics": False, "logs": False})
    open_routes: list[BaseRoute] = [route for router in public for route in router.routes]
    if pages:
        from reservoir.access.sign_in import SignIn

        assert isinstance(keeper, Project)
        app.router.routes += (sign_in := SignIn(keeper).routes())
        open_routes += sign_in
    for router in public:
        app.include_router(router)
    for router in routers:
        app.include_router(router, dependencies=[Depends(_admins_unless_ruled)])
    app.add_middleware(RequestBodyLimitMiddleware, max_body_size=BODY_LIMIT)
    app.add_middleware(_Gate, keeper=keeper, public=open_routes, pages=pages)
    app.exception_handler(ReservoirError)(_explain_failure)
    app.exception_handler(HTTPException)(_explain_status)
    app.exception_handler(RequestValidationError)(_explain_bad_request)
    return app


def signed_in(project: Project, scope: Scope) -> Principal | None:
    """Who sent this request, by its token or else its browser's session. It reads the store."""
    from reservoir.access.tokens import principal_of

    request = HTTPConnection(scope)
    token = offered_token(request) or offered_session(project, request)
    return principal_of(project, token) if token else None


def rule_of(route: object) -> Literal["caller", "admin"] | None:
    """The rule that a route states."""
    calls, waiting = set(), [route.dependant] if isinstance(route, APIRoute | APIWebSocketRoute) else []
    while waiting:
        calls.add((dependant := waiting.pop()).call)
        waiting += dependant.dependencies
    return "admin" if _admin in calls else "caller" if _caller in calls else None


def serve(app: ASGIApp, duty: Duty) -> None:
    """Answer on `duty.listener` until `duty.stop` is set. The listener and signals stay the caller's."""
    assert duty.listener, "a role that serves HTTP needs a `port`"
    config = uvicorn.Config(
        app,
        # httptools takes headers of any size, and drops the body of a request that offers h2c, as Java's do.
        http="h11",
        loop="asyncio",  # whatever else is installed
        ws_per_message_deflate=False,  # it would hold up the event loop for a large download
        access_log=False,  # a URL may hold the token
        log_config=None,
        log_level="warning",
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=GRACE_SECONDS,
    )
    with duty.listener.dup() as listener:
        # Connections inherit this. asyncio sets it only on sockets that were made with IPPROTO_TCP,
        # and without it each reply on a kept connection waits 40 ms for an acknowledgement.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        _Server(config, duty).run([listener])


def is_token(offered: str, token: str) -> bool:
    """Compares in constant time."""
    return hmac.compare_digest(offered.encode(errors="replace"), token.encode())


def error_response(
    status: int, message: str, *, code: int | None = None, headers: Mapping[str, str] | None = None
) -> JSONResponse:
    return JSONResponse({"error_code": code or status, "message": message}, status, headers)


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, duty: Duty) -> None:
        super().__init__(config)
        self._duty = duty

    def capture_signals(self) -> Any:
        return nullcontext()

    async def main_loop(self) -> None:
        self._duty.ready()
        await super().main_loop()

    async def on_tick(self, counter: int) -> bool:
        return await super().on_tick(counter) or self._duty.stop.is_set()


class _Gate:
    def __init__(self, app: ASGIApp, keeper: Project | str, public: Sequence[BaseRoute], pages: bool) -> None:
        self._app = app
        self._keeper = keeper
        self._token = keeper if isinstance(keeper, str) else keeper.state.secrets().token
        self._public = public
        self._pages = pages

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            refusal = None if scope["type"] == "lifespan" else await self._refusal(HTTPConnection(scope))
        except ReservoirError as error:
            refusal = error_response(503, str(error))
        await (refusal or self._app)(scope, receive, send)

    async def _refusal(self, request: HTTPConnection) -> Response | None:
        scope = request.scope
        if self._pages and scope["path"] == "/" and "token" in request.query_params:
            scope["path"] = "/sign-in"
        scope["principal"] = await self._principal(request)
        if not scope["principal"] and not any(
            route.matches(scope)[0] is Match.FULL for route in self._public
        ):
            if self._pages and is_visit(request) and not scope["path"].startswith("/api/"):
                onward = f"{request.url.path}?{request.url.query}".removesuffix("?")
                return RedirectResponse(f"/sign-in?{urlencode({'next': onward})}", 303)
            return error_response(
                401,
                "This needs a token, as `Authorization: Bearer` or as the Basic password. "
                "`reservoir env` prints the project's own.",
                # A Basic challenge would make browsers keep the token and send it on other sites' behalf.
                headers={"WWW-Authenticate": "Bearer"},
            )
        if (size := int(request.headers.get("content-length", 0))) > BODY_LIMIT:
            return error_response(413, f"The body has {size:,} bytes. Send at most {BODY_LIMIT:,}.")
        return None

    async def _principal(self, request: HTTPConnection) -> Principal | None:
        if is_token(token := offered_token(request), self._token):
            return TOKEN_HOLDER
        if isinstance(self._keeper, Project) and (token or self._pages):
            return await run_in_threadpool(signed_in, self._keeper, request.scope)
        return None


async def _explain_failure(request: Request, error: ReservoirError) -> JSONResponse:
    statuses = {Forbidden: 403, NotFound: 404, Unavailable: 503}
    status = next((status for kind, status in statuses.items() if isinstance(error, kind)), 400)
    return error_response(status, str(error))


async def _explain_status(request: Request, error: HTTPException) -> JSONResponse:
    return error_response(error.status_code, error.detail, headers=error.headers)


async def _explain_bad_request(request: Request, error: RequestValidationError) -> JSONResponse:
    """Names the faulty parts without repeating their values, which may be secret."""
    if isinstance(error.body, bytes):
        return error_response(
            422, "Bad request. Send JSON, with the header `Content-Type: application/json`."
        )
    faults = (f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors())
    return error_response(422, f"Bad request. {'; '.join(faults)}.")


async def _caller(connection: HTTPConnection) -> Principal:
    principal: Principal = connection.scope["principal"]
    return principal


async def _admin(connection: HTTPConnection) -> Principal:
    return require_admin(await _caller(connection), "do this")


async def _admins_unless_ruled(connection: HTTPConnection) -> None:
    if not rule_of(connection.scope["route"]):
        await _admin(connection)


Caller = Annotated[Principal, Depends(_caller)]  # any signed-in user: the handler applies their rights
Admin = Annotated[Principal, Depends(_admin)]
ADMINS_ONLY = (Depends(_admin),)  # the `dependencies` of a router whose every route is `Admin`
