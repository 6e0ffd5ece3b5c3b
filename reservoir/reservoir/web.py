"""What every HTTP role shares: the token check, one shape of error, and the server."""

import base64
import hmac
import socket
from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext
from typing import Annotated, Any

import uvicorn
from fastapi import APIRouter, Depends, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.requests import HTTPConnection
from starlette.routing import BaseRoute, Match
from starlette.types import ASGIApp, Receive, Scope, Send

from reservoir.access.principal import TOKEN_HOLDER, Principal, require_admin
from reservoir.errors import Forbidden, NotFound, ReservoirError, Unavailable
from reservoir.roles import Duty

BODY_LIMIT = 16 * 2**20
GRACE_SECONDS = 3


def create_app(token: str, routers: Iterable[APIRouter], *, public: Sequence[APIRouter] = ()) -> FastAPI:
    """An app that wants the token, as Bearer or as the Basic password, on all but the `public` routes.

    The token is checked before a body is read, and covers whatever is added to the app later.
    Errors are `{"error_code", "message"}`: 503 for `Unavailable`, 400 for any other `ReservoirError`.
    """
    # Telemetry would hand URLs, which may hold the token, to any exporter that the environment names.
    app = FastAPI(openapi_url=None, telemetry={"tracing": False, "metrics": False, "logs": False})
    for router in (*public, *routers):
        app.include_router(router)
    app.add_middleware(RequestBodyLimitMiddleware, max_body_size=BODY_LIMIT)
    app.add_middleware(_Gate, token=token, public=[route for router in public for route in router.routes])
    app.exception_handler(ReservoirError)(_explain_failure)
    app.exception_handler(HTTPException)(_explain_status)
    app.exception_handler(RequestValidationError)(_explain_bad_request)
    return app


def serve(app: ASGIApp, duty: Duty) -> None:
    """Answer on `duty.listener` until `duty.stop` is set. The listener and signals stay the caller's."""
    assert duty.listener, "a role that serves HTTP needs a `port`"
    config = uvicorn.Config(
        app,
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
    def __init__(self, app: ASGIApp, token: str, public: Sequence[BaseRoute]) -> None:
        self._app = app
        self._token = token
        self._public = public

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = None if scope["type"] == "lifespan" else self._refusal(scope)
        await (refusal or self._app)(scope, receive, send)

    def _refusal(self, scope: Scope) -> JSONResponse | None:
        headers = Headers(scope=scope)
        signed_in = is_token(_offered_token(headers.get("authorization", "")), self._token)
        scope["principal"] = TOKEN_HOLDER if signed_in else None
        if not signed_in and not any(route.matches(scope)[0] is Match.FULL for route in self._public):
            return error_response(
                401,
                "This needs the project's token, as `Authorization: Bearer` or as the Basic password. "
                "`reservoir env` prints it.",
                # A Basic challenge would make browsers keep the token and send it on other sites' behalf.
                headers={"WWW-Authenticate": "Bearer"},
            )
        if (size := int(headers.get("content-length", 0))) > BODY_LIMIT:
            return error_response(413, f"The body has {size:,} bytes. Send at most {BODY_LIMIT:,}.")
        return None


def _offered_token(authorization: str) -> str:
    match authorization.split():
        case [scheme, token] if scheme.lower() == "bearer":
            return token
        case [scheme, encoded] if scheme.lower() == "basic":
            try:
                return base64.b64decode(encoded).decode().partition(":")[2]
            except ValueError:
                return ""
    return ""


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


def _caller(connection: HTTPConnection) -> Principal:
    principal: Principal = connection.scope["principal"]
    return principal


def _admin(connection: HTTPConnection) -> Principal:
    return require_admin(_caller(connection), "do this")


Caller = Annotated[Principal, Depends(_caller)]  # any signed-in user: the handler applies their rights
Admin = Annotated[Principal, Depends(_admin)]
