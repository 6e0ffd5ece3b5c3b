"""Accepts connections and signs their users in. Each connection has a thread."""

import logging
import secrets
import select
import socket
import ssl
import struct
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

from pg_mimic import messages

from reservoir.access.tokens import principal_of
from reservoir.project import Project
from reservoir.sql_port.failures import Fatal, Refusal, error_message
from reservoir.sql_port.protocol import Conversation
from reservoir.sql_port.session import Session
from reservoir.sql_port.wire import Wire

MOST_STRANGERS = 64  # connections that have not signed in
MOST_CONNECTIONS, MOST_OF_ONE_USER = 200, 50
SIGN_IN_SECONDS = 30
_GREETING_BYTES = 10_000
_LOG = logging.getLogger(__name__)


class Server:
    def __init__(self, project: Project, tls: ssl.SSLContext | None, needs_tls: bool) -> None:
        self._project, self._tls, self._needs_tls = project, tls, needs_tls
        self._lock = threading.Lock()
        self._strangers: dict[Wire, float] = {}  # when each came, oldest first
        self._sessions: dict[bytes, Session] = {}  # by the key that cancels their statement

    def serve(self, listener: socket.socket, stop: threading.Event) -> None:
        while not stop.is_set():
            if select.select([listener], [], [], 0.2)[0]:
                try:
                    self._accept(listener)
                except OSError as error:
                    _LOG.warning("Could not accept a connection: %s", error)
                    stop.wait(0.1)
            self._dismiss_strangers()
        with self._lock:
            for session in self._sessions.values():
                session.cancel()

    def _accept(self, listener: socket.socket) -> None:
        wire = Wire(listener.accept()[0])
        with self._lock:
            self._strangers[wire] = time.monotonic()
        threading.Thread(target=self._attend, args=(wire,), daemon=True).start()

    def _dismiss_strangers(self) -> None:
        """The oldest make way, so those who never sign in cannot keep out those who do."""
        with self._lock:
            for wire, came in list(self._strangers.items()):
                if len(self._strangers) > MOST_STRANGERS or time.monotonic() > came + SIGN_IN_SECONDS:
                    del self._strangers[wire]
                    wire.hang_up()

    def _attend(self, wire: Wire) -> None:
        with closing(wire), suppress(EOFError, OSError):
            try:
                if (options := self._greeting(wire)) is not None:
                    with closing(self._sign_in(wire, options)) as session, self._admitted(wire, session):
                        Conversation(wire, session).run()
            except Refusal as refusal:
                wire.send(error_message(Fatal(refusal.state, str(refusal))))
                wire.flush()
            finally:
                with self._lock:
                    self._strangers.pop(wire, None)

    def _greeting(self, wire: Wire) -> dict[str, str] | None:
        """The client's options, or None if it came only to cancel a statement."""
        for _ in range(3):  # it may ask for two kinds of encryption first
            packet = wire.packet(_GREETING_BYTES)
            code, body = int.from_bytes(packet[:4]), packet[4:]
            if code == messages.CANCEL_REQUEST_CODE:
                if session := self._sessions.get(body):
                    session.cancel()
                return None
            if code not in (messages.SSL_REQUEST_CODE, messages.GSSENC_REQUEST_CODE):
                return _options(wire, code, body)
            tls = self._tls if code == messages.SSL_REQUEST_CODE and not wire.encrypted else None
            wire.send(b"S" if tls else b"N")
            wire.flush()
            if tls:
                wire.encrypt(tls)
        return None

    def _sign_in(self, wire: Wire, options: dict[str, str]) -> Session:
        if self._needs_tls and not wire.encrypted:
            raise Fatal("28000", "This port takes only TLS. Connect with `sslmode=require` or `verify-full`.")
        wire.send(messages.make_authentication_cleartext_password())  # the store has only the tokens' digests
        wire.flush()
        tag, password = wire.message(_GREETING_BYTES)
        token, user = password.removesuffix(b"\0").decode(errors="replace"), options.get("user", "")
        principal = principal_of(self._project, token) if tag == messages.PASSWORD and token else None
        if not principal or principal.name != user:
            raise Fatal(
                "28P01",
                f'password authentication failed for user "{user}". The password is one of that user\'s tokens.',
            )
        return Session(self._project, token, options, wire)

    @contextmanager
    def _admitted(self, wire: Wire, session: Session) -> Iterator[None]:
        key = struct.pack("!ii", session.id, secret := secrets.randbits(31))
        with self._lock:
            own = sum(other.user == session.user for other in self._sessions.values())
            if own >= MOST_OF_ONE_USER or len(self._sessions) >= MOST_CONNECTIONS:
                raise Fatal(
                    "53300",
                    f"The port takes {MOST_CONNECTIONS} connections, and {MOST_OF_ONE_USER} of one user. "
                    f"{session.user} has {own}. Close some, or try again later.",
                )
            self._strangers.pop(wire, None)
            self._sessions[key] = session
        try:
            wire.send(messages.make_authentication_ok() + messages.make_backend_key_data(session.id, secret))
            yield
        finally:
            with self._lock:
                del self._sessions[key]


def _options(wire: Wire, version: int, body: bytes) -> dict[str, str]:
    if version >> 16 != 3:
        raise Fatal("0A000", "This port speaks version 3 of PostgreSQL's protocol.")
    try:
        options: dict[str, str] = messages.parse_startup_message(body)
    except ValueError:
        raise Fatal("08P01", "The first message is malformed, or is not UTF-8.") from None
    unknown = [f"{name}\0" for name in options if name.startswith("_pq_.")]
    if unknown or version & 0xFFFF:  # a newer client is told to speak 3.0
        names = "".join(unknown).encode()
        wire.send(struct.pack("!ciii", b"v", 12 + len(names), 3 << 16, len(unknown)) + names)
    return options
