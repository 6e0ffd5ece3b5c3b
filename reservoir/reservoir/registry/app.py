"""The registry's HTTP app."""

from fastapi import FastAPI, Request, Response
from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from reservoir.registry.connection import MEDIA_TYPE
from reservoir.registry.ledger import Ledger
from reservoir.registry.refusals import Refusal
from reservoir.registry.requests import MEDIA_TYPES
from reservoir.registry.routes import router
from reservoir.web import create_app, error_response


def registry_app(token: str, ledger: Ledger) -> FastAPI:
    app = create_app(token, [router])
    app.state.ledger = ledger
    app.exception_handler(Refusal)(_explain)
    app.add_middleware(_Conventions)
    return app


async def _explain(request: Request, refusal: Refusal) -> Response:
    return error_response(refusal.status, str(refusal), code=refusal.code)


class _Conventions:
    """Ignores a final slash, keeps `%2F` inside a subject's name, and answers in an accepted media type."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        accepted = Headers(scope=scope).get("accept", "")
        media_type = next((each for each in MEDIA_TYPES if each in accepted), MEDIA_TYPE)

        async def send_typed(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message)["content-type"] = media_type
            await send(message)

        path = scope["raw_path"].decode().rstrip("/") or "/"
        return await self._app({**scope, "path": path}, receive, send_typed)
