"""The user's end of a shell. Bytes are relayed, so the sandbox never holds our files or terminal."""

import fcntl
import os
import signal
import termios
import tty
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from threading import Thread

from reservoir.errors import ReservoirError, Unavailable
from reservoir_deploy.sandbox.frames import CHUNK, Channel, Kind, Start


def start_of(command: Sequence[str]) -> Start:
    """The command gets a terminal if all three of our standard streams are one."""
    words = [os.fsencode(word) for word in command]
    if all(map(os.isatty, range(3))):
        return Start(words, os.environ.get("TERM", "xterm"), _size())
    return Start(words)


def attach(channel: Channel, start: Start) -> int:
    """Join our standard streams to a command that has been started, and return its exit status."""
    with _raw(channel) if start.terminal is not None else nullcontext(), suppress(ConnectionResetError):
        Thread(target=_send_input, args=(channel,), daemon=True).start()
        for kind, body in channel.frames():
            if kind == Kind.EXIT and body:
                return body[0]
            if kind == Kind.REFUSAL:
                raise ReservoirError(body.decode(errors="replace"))
            while kind in (Kind.OUTPUT, Kind.ERRORS) and body:
                body = body[os.write(kind, body) :]
    raise Unavailable(
        "The connection to the sandbox ended before the command did. "
        "`reservoir sandbox status` tells whether it was stopped, has expired or has failed."
    )


def _send_input(channel: Channel) -> None:
    with suppress(OSError):
        try:
            while chunk := os.read(0, CHUNK):
                channel.send(Kind.INPUT, chunk)
        finally:
            channel.send(Kind.INPUT, b"")


def _size() -> bytes:
    return fcntl.ioctl(0, termios.TIOCGWINSZ, bytes(8))


@contextmanager
def _raw(channel: Channel) -> Iterator[None]:
    before = termios.tcgetattr(0)
    handler = signal.signal(
        signal.SIGWINCH, lambda *_: Thread(target=channel.send, args=(Kind.SIZE, _size())).start()
    )
    tty.setraw(0, termios.TCSADRAIN)
    try:
        yield
    finally:
        termios.tcsetattr(0, termios.TCSADRAIN, before)
        signal.signal(signal.SIGWINCH, handler)
