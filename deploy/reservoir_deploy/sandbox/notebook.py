"""The way to a sandbox's JupyterLab, on a port and so an origin of its own.

Browsers send the console's cookie to every port, and whatever answers inside is untrusted. So only the
headers named here pass, in either direction.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress
from urllib.parse import urlencode

import aiohttp
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, HTTPConnection, Request
from starlette.responses import RedirectResponse, Response, StreamingResponse
from starlette.types import Receive, Scope, Send
from starlette.websockets import WebSocket
from yarl import URL

from reservoir.access.credentials import is_visit
from reservoir.project import Project
from reservoir.web import error_response, signed_in
from reservoir_deploy.sandbox.places import NOTEBOOK_SOCKET, Place, connect, socket_path
from reservoir_deploy.sandbox.relay import is_admitted, relay

START_LIMIT = 90
LONGEST_MESSAGE = 64 * 2**20
_BOTH_WAYS = ("content-length", "content-type")
_INWARD = (*_BOTH_WAYS, "accept", "accept-language", "host", "if-modified-since", "if-none-match", "range")
_OUTWARD = (
    *_BOTH_WAYS,
    *("accept-ranges", "cache-control", "content-disposition", "content-range", "content-security-policy"),
    *("etag", "last-modified", "location"),
)
_GUARDS = {
    "Content-Security-Policy": "default-src 'self' 'unsafe-inline' 'unsafe-eval' data: blob:; "
    "form-action 'self'; frame-ancestors 'self'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Notebook:
    """An ASGI app."""

    def __init__(self, project: Project, name: str) -> None:
        self._project, self._name = project, name
        self._socket = Place(project.state, name).sockets / NOTEBOOK_SOCKET

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return
        if refusal := await self._refusal(HTTPConnection(scope)):
            await refusal(scope, receive, send)
            return
        try:
            async with self._session() as session:
                if scope["type"] == "websocket":
                    await self._converse(session, WebSocket(scope, receive, send))
                else:
                    await _forward(session, Request(scope, receive), send)
        except (aiohttp.ClientError, OSError, ClientDisconnect):
            message = f"JupyterLab does not answer in sandbox {self._name}. See `reservoir logs sandboxes`."
            await error_response(502, message)(scope, receive, send)

    async def _refusal(self, request: HTTPConnection) -> Response | None:
        if "service-worker" in request.headers:  # it would stay in the browser, for the port's next user
            return error_response(403, "A sandbox cannot install a service worker.")
        if await is_admitted(self._project, self._name, request.scope):
            return None
        if await run_in_threadpool(signed_in, self._project, request.scope):
            return error_response(403, "Only this sandbox's members and administrators may open it.")
        if is_visit(request) and (console := self._project.state.address("console")):
            sign_in = f"http://{request.url.hostname}:{console.rpartition(':')[2]}/sign-in"
            return RedirectResponse(f"{sign_in}?{urlencode({'next': request.url})}", 303)
        return error_response(401, "Sign in to the console first. `reservoir sandbox open` prints a link.")

    @asynccontextmanager
    async def _session(self) -> AsyncIterator[aiohttp.ClientSession]:
        """Waits for a JupyterLab that is starting."""
        deadline = time.monotonic() + START_LIMIT
        while not (probe := connect(self._socket)):
            if time.monotonic() > deadline:
                raise TimeoutError
            await asyncio.sleep(0.05)
        probe.close()
        with socket_path(self._socket) as path:
            async with aiohttp.ClientSession(
                connector=aiohttp.UnixConnector(path),
                timeout=aiohttp.ClientTimeout(),
                auto_decompress=False,
                skip_auto_headers=["accept-encoding", "content-type"],
            ) as session:
                yield session

    async def _converse(self, session: aiohttp.ClientSession, user: WebSocket) -> None:
        async with session.ws_connect(
            _inner_url(user),
            protocols=user.scope["subprotocols"],
            headers=_only(("host",), user.headers.items()),
            max_msg_size=LONGEST_MESSAGE,
        ) as inner:

            async def send(message: str | bytes) -> None:
                await (inner.send_str(message) if isinstance(message, str) else inner.send_bytes(message))

            await user.accept(inner.protocol)
            replies = (each.data async for each in inner if isinstance(each.data, str | bytes))
            await relay(self._project, self._name, user, send, replies)


async def _forward(session: aiohttp.ClientSession, request: Request, send: Send) -> None:
    has_body = "content-length" in request.headers or "transfer-encoding" in request.headers
    async with session.request(
        request.method,
        _inner_url(request),
        headers=_only(_INWARD, request.headers.items()),
        data=request.stream() if has_body else None,
        allow_redirects=False,
    ) as answer:
        headers = dict(_only(_OUTWARD, answer.headers.items()))
        response = StreamingResponse(answer.content.iter_any(), answer.status, headers)
        for name, value in _GUARDS.items():
            response.headers.append(name, value)
        with suppress(aiohttp.ClientError, OSError):  # the answer has begun, so it can only be cut short
            await response.stream_response(send)


def _inner_url(request: HTTPConnection) -> URL:
    """Without a `token`, which Jupyter's own clients put there."""
    query = [
        part for part in request.scope["query_string"].decode().split("&") if not part.startswith("token=")
    ]
    path = request.scope["raw_path"].decode()
    return URL.build(scheme="http", host="localhost", path=path, query_string="&".join(query), encoded=True)


def _only(names: tuple[str, ...], headers: Iterable[tuple[str, str]]) -> list[tuple[str, str]]:
    return [(name, value) for name, value in headers if name.lower() in names]
