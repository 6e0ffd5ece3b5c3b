"""Joins control groups, gives up root, and becomes bubblewrap. It runs as a script with no packages.

Once root is given up, the sources of mounts may lie out of reach, as in /root. So root first binds them
under `STAGE`, in a mount namespace that nobody else sees.
"""

import ctypes
import json
import os
import signal
import sys
from pathlib import Path

STAGE = "/tmp"
_NEW_MOUNT_NAMESPACE = 0x20000
_BIND, _RECURSIVE, _SLAVE = 0x1000, 0x4000, 0x80000


def launch(control_groups: list[str], sources: list[str], account: list[int], command: list[str]) -> None:
    for group in control_groups:
        Path(group, "cgroup.procs").write_text("0")
    os.umask(0o022)
    if os.geteuid() == 0:
        _stage(sources)
        os.setgroups([])
        os.setgid(account[1])
        os.setuid(account[0])
    os.chdir("/")
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execv(command[0], command)


def _stage(sources: list[str]) -> None:
    _call("unshare", _NEW_MOUNT_NAMESPACE)
    _call("mount", None, b"/", None, _RECURSIVE | _SLAVE, None)
    opened = [Path(f"/proc/self/fd/{os.open(source, os.O_PATH)}") for source in sources]
    _call("mount", b"stage", STAGE.encode(), b"tmpfs", 0, b"mode=755")
    for number, source in enumerate(opened):
        target = Path(STAGE, str(number))
        target.mkdir() if source.is_dir() else target.touch()
        _call("mount", bytes(source), bytes(target), None, _BIND | _RECURSIVE, None)


def _call(function: str, *arguments: bytes | int | None) -> None:
    if getattr(ctypes.CDLL(None, use_errno=True), function)(*arguments):
        raise OSError(ctypes.get_errno(), f"{function}: {os.strerror(ctypes.get_errno())}")


if __name__ == "__main__":
    try:
        groups, binds, user = json.loads(sys.argv[1])
        launch(groups, binds, user, sys.argv[2:])
    except OSError as error:
        sys.exit(f"Could not prepare the isolation: {error}")
