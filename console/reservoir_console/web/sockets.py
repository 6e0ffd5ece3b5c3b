"""NiceGUI takes any socket's word for which page it speaks. Here it must hold that page's session."""

import inspect
from collections.abc import Awaitable, Callable
from typing import Any
from urllib.parse import parse_qsl

from nicegui import app, core
from socketio import exceptions

from reservoir.errors import ReservoirError
from reservoir_console.web.visit import Visit, visit_by_id

Handler = Callable[..., Awaitable[Any]]
_REFUSAL = "Implicit handshake failed"  # on these words, the browser loads its page again


def guard_sockets() -> None:
    # A polling connection would be known by its id alone, whoever sends it.
    core.sio.eio.transports = app.config.socket_io_js_transports = ["websocket"]
    handlers = core.sio.handlers["/"]
    for name in handlers.keys() - {"connect", "disconnect"}:
        handlers[name] = _for_own_page(handlers[name], acts=name == "event")
    handlers["connect"] = _admitting(handlers["connect"])


def _admitting(connect: Handler) -> Handler:
    async def admit(sid: str, environ: dict[str, Any], auth: object = None) -> None:
        # NiceGUI reads the first of repeated parameters, so none may repeat.
        pages = [value for name, value in parse_qsl(environ["QUERY_STRING"]) if name == "client_id"]
        if len(pages) != 1 or not _own_visit(environ, pages[0]):
            raise exceptions.ConnectionRefusedError(_REFUSAL)
        await connect(sid, environ, auth)

    return admit


def _for_own_page(handler: Handler, acts: bool) -> Handler:
    async def handle(sid: str, message: dict[str, Any]) -> Any:
        if not (visit := _own_visit(core.sio.get_environ(sid), message["client_id"])):
            return False
        async with visit.turn:  # or a click could overtake the typing before it
            try:
                if acts:
                    await visit.check()
            except ReservoirError:
                return False
            result = handler(sid, message)
        return await result if inspect.isawaitable(result) else result

    return handle


def _own_visit(environ: dict[str, Any] | None, client_id: str) -> Visit | None:
    visit = visit_by_id(client_id)
    return visit if visit and environ and visit.shares_session(environ["asgi.scope"]) else None
