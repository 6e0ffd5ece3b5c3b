"""Where a sandbox keeps things: outside, and as it sees them itself."""

import os
import socket
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from reservoir.state import LocalState

HOME = "/home/sandbox"
REPOSITORY = "/srv/shared.git"
ENVIRONMENT = "/opt/environment"  # a virtual environment, whose packages are the next three
PACKAGES = "/opt/packages"
OURS = "/opt/platform/reservoir"
LIBRARIES = "/opt/platform/libraries"
SOCKETS = "/run/sandbox"
SHELL_SOCKET = "shell.sock"
NOTEBOOK_SOCKET = "notebook.sock"
PYTHON = f"{ENVIRONMENT}/bin/python"
SSH_SERVER = f"{ENVIRONMENT}/bin/serve-ssh"


class Place:
    """A sandbox can write only within `home`, `repository` and `sockets`. Trust nothing in there."""

    def __init__(self, state: LocalState, name: str) -> None:
        self.folder = state.folder("sandboxes", name)
        self.home = self.folder / "home"
        self.repository = self.folder / "shared.git"
        self.sockets = self.folder / "sockets"
        self.environment = self.folder / "environment"
        self.packages = self.folder / "packages"
        self.pins = self.folder / "requirements.lock"
        self.stop = self.folder / "stop"  # asks the warden to end, from where no signal reaches it
        self.cpu_seconds = self.folder / "cpu_seconds"
        self.log = state.folder("logs") / f"sandboxes.{name}.log"


@contextmanager
def socket_path(path: Path) -> Iterator[str]:
    """A short name for the socket at `path`. A link in its place is refused, and none can be swapped in."""
    descriptor = os.open(path, os.O_PATH | os.O_NOFOLLOW)
    try:
        if not stat.S_ISSOCK(os.fstat(descriptor).st_mode):
            raise ConnectionRefusedError(f"{path} is not a socket")
        yield f"/proc/self/fd/{descriptor}"
    finally:
        os.close(descriptor)


def connect(path: Path) -> socket.socket | None:
    """None if nothing listens there."""
    connection = socket.socket(socket.AF_UNIX)
    connection.setblocking(False)  # a listener that accepts nobody must not hold us
    try:
        with socket_path(path) as name:
            connection.connect(name)
    except OSError:
        connection.close()
        return None
    connection.setblocking(True)
    return connection
