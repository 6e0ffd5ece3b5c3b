"""What a shell's two ends say to each other: frames of a kind, a length and some bytes."""

import socket
import struct
import threading
from collections.abc import Callable, Iterator
from enum import IntEnum

import msgspec

CHUNK = 2**16
LONGEST = 4 * 2**20
_HEAD = struct.Struct("!BI")


class Kind(IntEnum):
    INPUT = 0  # empty at the end of the input
    OUTPUT = 1
    ERRORS = 2
    START = 3  # the first frame, with a `Start`
    SIZE = 4  # the terminal's, as the kernel packs it
    EXIT = 5  # the last frame, with the status in one byte
    REFUSAL = 6  # from the console, in place of all others


class Start(msgspec.Struct, frozen=True):
    command: list[bytes]  # a login shell if empty
    terminal: str | None = None  # its type, if there is one
    size: bytes = b""
    user: str = ""


def frame(kind: Kind, body: bytes) -> bytes:
    return _HEAD.pack(kind, len(body)) + body


class Channel:
    """Frames over a stream of bytes. Any thread may send."""

    def __init__(self, write: Callable[[bytes], None], read: Callable[[], bytes]) -> None:
        self._write, self._read = write, read
        self._sending = threading.Lock()

    @classmethod
    def over(cls, connection: socket.socket) -> "Channel":
        return cls(connection.sendall, lambda: connection.recv(CHUNK))

    def send(self, kind: Kind, body: bytes) -> None:
        with self._sending:
            self._write(frame(kind, body))

    def frames(self) -> Iterator[tuple[int, bytes]]:
        """Until the stream ends, or makes no sense."""
        held = bytearray()
        while chunk := self._read():
            held += chunk
            while len(held) >= _HEAD.size:
                kind, length = _HEAD.unpack_from(held)
                if length > LONGEST:
                    return
                if len(held) < (end := _HEAD.size + length):
                    break
                yield kind, bytes(held[_HEAD.size : end])
                del held[:end]
