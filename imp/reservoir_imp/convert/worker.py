"""A process that converts the files whose paths it is sent, within limits, until its parent ends."""

import fcntl
import os
import resource
import signal
import sys
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path

import msgspec

from reservoir_imp.convert import limits
from reservoir_imp.convert.formats import convert_file


def serve(parent: Connection) -> None:
    with suppress(EOFError, ConnectionError):
        while True:
            path = Path(os.fsdecode(parent.recv_bytes()))
            parent.send_bytes(msgspec.msgpack.encode(convert_file(path)))


def _die_with_parent() -> None:
    """The kernel kills us when the parent's end of our standard input closes, even within a parser's loop.

    A watching thread would need the interpreter's lock, and PR_SET_PDEATHSIG fires when a mere thread ends.
    """
    signal.signal(signal.SIGIO, signal.SIG_DFL)
    fcntl.fcntl(sys.stdin, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(sys.stdin, fcntl.F_SETFL, os.O_ASYNC)


def _confine() -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(ValueError):  # a lower limit is in force already, or the system has none
        resource.setrlimit(resource.RLIMIT_AS, (limits.MEMORY_BYTES, limits.MEMORY_BYTES))
    # openpyxl imports these if it can, which takes longer than reading most workbooks.
    sys.modules.update(dict.fromkeys(["numpy", "PIL"]))  # type: ignore[arg-type]


if __name__ == "__main__":
    _die_with_parent()
    _confine()
    serve(Connection(int(sys.argv[1])))
