"""One specification of an isolated process, and the command lines that make it real."""

import csv
import io
import json
import os
import shutil
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from reservoir.errors import ReservoirError
from reservoir_deploy.sandbox import launcher
from reservoir_deploy.sandbox.places import HOME

STAND_IN = 60999  # whom root's sandboxes run as; neither distributions nor systemd hand out this number
PROCESSES = 1024  # threads count too


@dataclass(frozen=True)
class Mount:
    target: str
    source: Path | None = None  # without one, an empty folder in memory
    writable: bool = False


@dataclass(frozen=True)
class Specification:
    """A process with no network and no capabilities, which sees only these mounts and variables."""

    hostname: str
    mounts: Sequence[Mount]
    variables: Mapping[str, str]
    command: Sequence[str]
    cpu: float
    memory: int

    def ordered_mounts(self) -> list[Mount]:
        """Parents first. Of two with one target, the later counts."""
        latest = {mount.target: mount for mount in self.mounts}
        return sorted(latest.values(), key=lambda mount: Path(mount.target).parts)


def account() -> tuple[int, int]:
    """The user and group that a sandbox runs as, outside and inside."""
    return (os.geteuid(), os.getegid()) if os.geteuid() else (STAND_IN, STAND_IN)


def program(runtime: str) -> str:
    if sys.platform != "linux":
        raise ReservoirError(f"Sandboxes need Linux, and this is {sys.platform}. Run Reservoir on Linux.")
    if found := shutil.which(name := "bwrap" if runtime == "bubblewrap" else "docker"):
        return found
    raise ReservoirError(
        f"A sandbox never runs without isolation, and there is no `{name}` on PATH. "
        f"Install {runtime}, or choose another `runtime` under [sandbox] in reservoir.toml."
    )


def bubblewrap_command(spec: Specification, control_groups: Sequence[Path] = ()) -> list[str]:
    """Run it with `spec.variables` as its whole environment: bubblewrap's own can be read from inside."""
    command = [program("bubblewrap"), "--unshare-all", "--unshare-user", "--disable-userns"]
    command += ["--cap-drop", "ALL", "--die-with-parent", "--new-session", "--hostname", spec.hostname]
    command += ["--proc", "/proc", "--dev", "/dev"]
    sources: list[str] = []
    for mount in spec.ordered_mounts():
        if mount.source is None:
            command += ["--size", str(spec.memory // 2), "--tmpfs", mount.target]
            continue
        source = f"{launcher.STAGE}/{len(sources)}" if os.geteuid() == 0 else str(mount.source)
        command += ["--bind" if mount.writable else "--ro-bind", source, mount.target]
        sources.append(str(mount.source))
    for mount in (Mount("/"), Mount("/dev"), *spec.ordered_mounts()):
        if mount.source is None and not mount.writable:
            command += ["--remount-ro", mount.target]
    orders = json.dumps([list(map(str, control_groups)), sources, account()])
    return [sys.executable, "-IS", launcher.__file__, orders, *command, "--chdir", HOME, "--", *spec.command]


def docker_command(spec: Specification, container: str, image: str) -> list[str]:
    command = [program("docker"), "run", "--rm", "--interactive", "--init", "--name", container]
    command += ["--network", "none", "--cap-drop", "ALL", "--security-opt", "no-new-privileges"]
    command += ["--read-only", "--user", ":".join(map(str, account())), "--hostname", spec.hostname]
    command += ["--cpus", str(spec.cpu), "--pids-limit", str(PROCESSES), "--log-driver", "none"]
    command += ["--memory", str(spec.memory), "--memory-swap", str(spec.memory)]
    for mount in spec.ordered_mounts():
        access = "rw" if mount.writable else "ro"
        if mount.source is None:
            command += ["--tmpfs", f"{mount.target}:{access},exec,mode=1777,size={spec.memory // 2}"]
        else:
            fields = ["type=bind", f"source={mount.source}", f"target={mount.target}"]
            command += ["--mount", _csv_row(fields if mount.writable else [*fields, "readonly"])]
    for name, value in spec.variables.items():
        command += ["--env", f"{name}={value}"]
    return [*command, "--workdir", HOME, "--entrypoint", "", image, *spec.command]


def _csv_row(fields: Sequence[str]) -> str:
    csv.writer(row := io.StringIO(), lineterminator="").writerow(fields)
    return row.getvalue()
