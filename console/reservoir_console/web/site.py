"""The pages and as much of NiceGUI as they need: its scripts and its socket, and no other of its routes.

This starts NiceGUI without `ui.run_with`, which would add a process pool, error pages and routes for files.
It leans on the page template and on `core`: run `tests/web/` when upgrading NiceGUI.
"""

import asyncio
import importlib
import logging
import pkgutil
import re
import secrets
from functools import partial
from pathlib import Path

from jinja2 import DictLoader
from nicegui import __version__, app, core
from nicegui.client import templates
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route, Router
from starlette.types import Message, Receive, Scope, Send

from reservoir.access.credentials import is_visit
from reservoir.errors import ReservoirError
from reservoir_console.web import pages
from reservoir_console.web.frame import ICON, MISSING, PAGES, respond
from reservoir_console.web.sockets import guard_sockets

_ASSETS = re.compile(rf"/_nicegui/{re.escape(__version__)}/(static|components|esm|libraries)/")
_SOCKET = "/_nicegui_ws/"
# Vue compiles its templates with `eval`, and Quasar sets styles inline.
_POLICY = (
    "default-src 'none'; script-src 'self' 'unsafe-eval' 'nonce-{nonce}'; style-src 'self' 'unsafe-inline'; "
    "img-src 'self' data:; font-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; "
    "frame-ancestors 'none'"
)


async def site(scope: Scope, receive: Receive, send: Send) -> None:
    if core.loop is not (loop := asyncio.get_running_loop()):
        core.loop = loop
        app.start()
    if scope["type"] == "websocket":
        return await (app.router if scope["path"].startswith(_SOCKET) else _pages.not_found)(
            scope, receive, send
        )
    is_asset = _ASSETS.match(scope["path"])
    scope["nonce"] = secrets.token_urlsafe(16)
    # NiceGUI would put this header's text before the addresses of its scripts.
    scope["headers"] = [pair for pair in scope["headers"] if pair[0] != b"x-forwarded-prefix"]

    async def send_guarded(message: Message) -> None:
        if message["type"] == "http.response.start":
            keep = is_asset and message["status"] < 400
            MutableHeaders(scope=message).update(
                {
                    "Cache-Control": "private, max-age=31536000, immutable" if keep else "no-store",
                    "Content-Security-Policy": _POLICY.format(nonce=scope["nonce"]),
                    "Cross-Origin-Opener-Policy": "same-origin",
                    "Referrer-Policy": "same-origin",
                    "X-Content-Type-Options": "nosniff",
                    "X-Frame-Options": "DENY",
                }
            )
        await send(message)

    return await (app.router if is_asset else _pages)(scope, receive, send_guarded)


async def _missing(request: Request) -> Response:
    if not is_visit(request):
        raise HTTPException(404)
    return await respond(MISSING, request)


def _routes() -> Router:
    for module in pkgutil.iter_modules(pages.__path__):
        try:
            importlib.import_module(f"{pages.__name__}.{module.name}")
        except Exception:  # a library that does not load here costs only its own pages
            logging.getLogger("reservoir.console").exception("The pages of %s cannot be loaded.", module.name)
    fixed_first = sorted(PAGES.values(), key=lambda page: (page.path.count("{"), -len(page.path)))
    routes = [Route(page.path, partial(respond, page)) for page in fixed_first]
    return Router([*routes, Route("/{path:path}", _missing)])


def _configure() -> None:
    app.config.add_run_config(
        reload=False,
        title="Reservoir",
        viewport="width=device-width, initial-scale=1",
        favicon=ICON,
        dark=None,
        language="en-US",
        binding_refresh_interval=None,
        reconnect_timeout=20,
        message_history_length=100,
        tailwind=False,
        unocss=None,
        prod_js=True,
        show_welcome_message=False,
        markdown=False,
    )
    # Only the template's own scripts get the nonce, so that none which got into a page could run.
    template = Path(str(templates.env.get_template("index.html").filename)).read_text()
    with_nonce = template.replace("<script", '<script nonce="{{ request.scope.nonce }}"')
    templates.env.loader = DictLoader({"index.html": with_nonce})
    logging.getLogger("nicegui").addFilter(lambda entry: not isinstance(entry.msg, ReservoirError))
    guard_sockets()


_configure()
_pages = _routes()
