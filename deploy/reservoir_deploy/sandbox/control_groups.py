"""The control groups of one run, which limit it and count its CPU time. They may be missing or read-only."""

import os
import secrets
import time
from contextlib import suppress
from pathlib import Path

import psutil

from reservoir_deploy.sandbox.runtimes import PROCESSES

ROOT = Path("/sys/fs/cgroup")
_PREFIX = "reservoir-sandbox-"
_PERIOD = 100_000  # microseconds
_CONTROLLERS = {"cpu": "cpu", "memory": "memory", "processes": "pids"}


class ControlGroups:
    def __init__(self, cpu: float, memory: int) -> None:
        """Make those that can be made. `limited` tells which of cpu, memory and processes they hold."""
        sweep()
        name = f"{_PREFIX}{os.getpid()}-{secrets.token_hex(4)}"
        self._folders: dict[str, Path] = {}
        for controller, parent in _parents().items():
            with suppress(OSError):
                (parent / name).mkdir(exist_ok=True)
                self._folders[controller] = parent / name
        quota = round(cpu * _PERIOD)
        files: dict[str, dict[str, object]] = {  # as versions 2 and 1 name them
            "cpu": {"cpu.max": f"{quota} {_PERIOD}", "cpu.cfs_quota_us": quota},
            "memory": {"memory.max": memory, "memory.limit_in_bytes": memory},
            "processes": {"pids.max": PROCESSES},
        }
        self.limited = {limit for limit in files if self._set(_CONTROLLERS[limit], files[limit])}
        self._set("memory", {"memory.swap.max": 0, "memory.memsw.limit_in_bytes": memory})

    @property
    def folders(self) -> list[Path]:
        return sorted(set(self._folders.values()))

    def cpu_seconds(self) -> float | None:
        for folder in self.folders:
            with suppress(OSError):
                return int((folder / "cpuacct.usage").read_text()) / 1e9
            with suppress(OSError, KeyError):
                counts = dict(map(str.split, (folder / "cpu.stat").read_text().splitlines()))
                return int(counts["usage_usec"]) / 1e6
        return None

    def remove(self) -> None:
        """Waits a little for processes that are still dying."""
        deadline = time.monotonic() + 5
        for folder in self.folders:
            with suppress(OSError):
                while (folder / "cgroup.procs").read_text() and time.monotonic() < deadline:
                    time.sleep(0.005)
                folder.rmdir()

    def _set(self, controller: str, values: dict[str, object]) -> bool:
        for file, value in values.items():
            with (
                suppress(OSError, KeyError),
                (self._folders[controller] / file).open("r+", buffering=1) as limit,
            ):
                limit.write(f"{value}\n")
                return True
        return False


def sweep() -> None:
    """Remove the groups whose makers were killed. The kernel keeps any that still holds a process."""
    for parent in set(_parents().values()):
        for folder in parent.glob(f"{_PREFIX}*"):
            if not psutil.pid_exists(int(folder.name.split("-")[2])):
                with suppress(OSError):
                    folder.rmdir()


def _parents() -> dict[str, Path]:
    """Where each controller's group goes: as near to our own as can be, so that our limits cover it."""
    try:
        lines = [line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines()]
    except OSError:
        return {}
    own = {name: path.lstrip("/") for _, names, path in lines for name in names.split(",")}
    wanted = [*_CONTROLLERS.values(), "cpuacct"]
    if not (ROOT / "cgroup.controllers").exists():
        return {name: ROOT / name / own[name] for name in wanted if name in own}
    # In version 2, a group that holds processes cannot limit groups below it.
    parent = ROOT / Path(own.get("", "")).parent
    return dict.fromkeys(wanted, parent) if os.access(parent / "cgroup.procs", os.W_OK) else {}
