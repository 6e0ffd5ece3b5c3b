"""`/healthz` and `/readyz` of a copy that runs alone. They need no token, so they tell nothing but yes or no."""

import http.client
import socket
import socketserver
import threading
from collections.abc import Callable
from contextlib import closing
from http.server import BaseHTTPRequestHandler

from reservoir.errors import ReservoirError, Unavailable
from reservoir.settings import StackSettings
from reservoir_deploy.ports import host_and_port, reachable

_TIMEOUT = 5


def probe_answer(is_well: bool) -> tuple[int, str]:
    return (200, "ok\n") if is_well else (503, "not ready\n")


def answer_probes(listener: socket.socket, is_ready: Callable[[], bool]) -> None:
    """From a thread, until the process ends."""

    class Handler(BaseHTTPRequestHandler):
        timeout = _TIMEOUT

        def do_GET(self) -> None:
            path = self.path.partition("?")[0]
            status, text = probe_answer(path == "/healthz" or is_ready())
            if path not in ("/healthz", "/readyz"):
                status, text = 404, "Ask for /healthz or /readyz.\n"
            self.send_response_only(status)
            self.send_header("Content-Type", "text/plain")
            self.send_header("Content-Length", str(len(text)))
            self.end_headers()
            self.wfile.write(text.encode() if self.command == "GET" else b"")

        def do_HEAD(self) -> None:
            self.do_GET()

        def log_message(self, format: str, *args: object) -> None:
            pass

    server = _Server(listener.getsockname()[:2], Handler, bind_and_activate=False)
    server.socket.close()
    server.socket = listener
    threading.Thread(target=server.serve_forever, args=[3600], name="health", daemon=True).start()


class _Server(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def handle_error(self, request: object, client_address: object) -> None:
        """A prober that hangs up is no news."""


def require_ready(stack: StackSettings) -> None:
    """Ask the copy that has these settings, on this machine or in this container."""
    if not stack.health_port:
        raise ReservoirError(
            "`stack.health_port` names no port, so there is no copy to ask. "
            "Give it the same value here and for `reservoir run`."
        )
    where = host_and_port(reachable(stack.host), stack.health_port)
    try:
        with closing(http.client.HTTPConnection(where, timeout=_TIMEOUT)) as link:
            link.request("GET", "/readyz")
            status = link.getresponse().status
    except (OSError, http.client.HTTPException) as error:
        raise Unavailable(
            f"Nothing answers at {where}: {error}. Start a copy with `reservoir run ROLE`."
        ) from None
    if status != 200:
        raise Unavailable(f"The copy at {where} is not ready. `reservoir status` tells what it waits for.")
