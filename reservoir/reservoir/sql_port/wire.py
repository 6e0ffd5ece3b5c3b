"""One client's socket, as PostgreSQL's messages."""

import select
import socket
import ssl
import struct
from contextlib import suppress

from reservoir.sql_port.failures import Fatal

_BUFFERED = 65_536


class Wire:
    """Reading raises EOFError or OSError once the client is gone."""

    def __init__(self, link: socket.socket) -> None:
        self._link, self._unsent = link, bytearray()
        self._plain = link.dup()  # TLS takes the other over, and another thread may have to hang up meanwhile
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        link.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)

    @property
    def encrypted(self) -> bool:
        return isinstance(self._link, ssl.SSLSocket)

    def encrypt(self, context: ssl.SSLContext) -> None:
        """Nothing is ever read ahead, so no byte that came in the clear can pass for an encrypted one."""
        self._link = context.wrap_socket(self._link, server_side=True)

    def be_patient(self, seconds: float | None) -> None:
        self._link.settimeout(seconds)

    def packet(self, most: int) -> bytes:
        """What follows a length."""
        (size,) = struct.unpack("!i", self._read(4))
        if not 4 <= size <= most:
            raise Fatal("08P01", f"A message claims {size:,} bytes, and the limit is {most:,}. Send less.")
        return self._read(size - 4)

    def message(self, most: int) -> tuple[bytes, bytes]:
        return self._read(1), self.packet(most)

    def send(self, data: bytes | memoryview) -> None:
        if len(self._unsent) + len(data) < _BUFFERED:
            self._unsent += data
        else:
            self.flush()
            self._link.sendall(data)

    def flush(self) -> None:
        unsent, self._unsent = self._unsent, bytearray()
        self._link.sendall(unsent)

    def is_gone(self) -> bool:
        watch = select.poll()
        watch.register(self._plain, getattr(select, "POLLRDHUP", select.POLLHUP))
        return bool(watch.poll(0))

    def hang_up(self) -> None:
        """Any thread may call it."""
        with suppress(OSError):
            self._plain.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self._link.close()
        self._plain.close()

    def _read(self, size: int) -> bytes:
        data = bytearray()
        while len(data) < size:
            if not (more := self._link.recv(min(size - len(data), 2**20))):
                raise EOFError
            data += more
        return bytes(data)
