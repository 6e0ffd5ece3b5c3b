"""Makes a sandbox's environment from its description alone. All but the home can be made again."""

import json
import math
import os
import re
import shutil
import sys
from collections.abc import Iterator, Mapping, Sequence
from importlib.metadata import distributions
from pathlib import Path

from filelock import FileLock

from reservoir.project import Project
from reservoir_deploy.sandbox.model import Description
from reservoir_deploy.sandbox.packages import SITE_PACKAGES, install
from reservoir_deploy.sandbox.places import ENVIRONMENT, HOME, LIBRARIES, OURS, PACKAGES, PYTHON, Place
from reservoir_deploy.sandbox.runtimes import Mount, Specification, account
from reservoir_deploy.sandbox.software import INTERPRETER, TOOLS, Software, python, system

_VERSION = f"python{sys.version_info.major}.{sys.version_info.minor}"
_SCRIPT = """#!{python}
import sys
from importlib.metadata import EntryPoint

if __name__ == "__main__":
    sys.exit(EntryPoint("", {entry!r}, "").load()())
"""
# Whoever reaches this server has been let in by Reservoir already, so it asks for nothing.
_SSH_SERVER = f"""#!/bin/sh
PATH=$PATH:/usr/sbin:/sbin
command -v sshd >/dev/null || {{ echo "This machine has no sshd. Install openssh-server." >&2; exit 1; }}
keys=$(mktemp -d) && trap 'rm -r "$keys"' EXIT HUP
ssh-keygen -q -t ed25519 -N '' -f "$keys/host" </dev/null
"$(command -v sshd)" -i -h "$keys/host" -f {ENVIRONMENT}/sshd_config
"""


def provision(project: Project, description: Description, place: Place | None = None) -> None:
    """Bring the packages and the environment up to date. A running sandbox sees the change at once."""
    place = place or Place(project.state, description.name)
    with FileLock(place.folder / "provision.lock"):
        install(place, description.packages)
        software = _software(description)
        programs = {f"bin/{name}": path for part in software for name, path in part.programs.items()}
        files = {**_scripts(place), **_settings(description, _variables(description, software))}
        files |= {name: text for part in software for name, text in part.files.items()}
        _write(place.environment, {**files, **programs})
        for folder in (place.packages, place.environment, *place.environment.rglob("*")):
            if folder.is_dir():
                folder.chmod(0o755)


def specify(
    project: Project,
    description: Description,
    command: Sequence[str],
    mounts: Sequence[Mount],
    variables: Mapping[str, str],
) -> Specification:
    """How to run `command` in a provisioned environment. Its home is empty, unless `mounts` holds one."""
    place, software = Place(project.state, description.name), _software(description)
    shared = [mount for part in software for mount in part.mounts]
    own = [Mount(ENVIRONMENT, place.environment), Mount(PACKAGES, place.packages)]
    own += [Mount(f"/etc/{file.name}", file) for file in (place.environment / "etc").glob("[!.]*")]
    own += [Mount(target, writable=True) for target in (HOME, "/tmp", "/dev/shm")]
    return Specification(
        _hostname(description),
        [*shared, *_hiding(project, shared), *own, *mounts],
        {**_variables(description, software), **variables},
        command,
        description.cpu,
        description.memory,
    )


def _software(description: Description) -> list[Software]:
    return [system(), python(), *(TOOLS[tool]() for tool in description.tools)]


def _hiding(project: Project, shared: list[Mount]) -> Iterator[Mount]:
    """Covers the project, its data and its lake, should they lie among the programs."""
    private = {path.resolve() for path in (project.root, project.state.folder(), Path(project.lake_uri()))}
    for mount in shared:
        among = {path for path in private if mount.source in path.parents and path.is_dir()}
        for path in among:
            if mount.source and among.isdisjoint(path.parents):
                yield Mount(str(mount.target / path.relative_to(mount.source)))


def _hostname(description: Description) -> str:
    return description.name.lower().replace("_", "-").rstrip("-")


def _variables(description: Description, software: list[Software]) -> dict[str, str]:
    threads = str(min(math.ceil(description.cpu), os.cpu_count() or 1))
    return {
        "HOME": HOME,
        "USER": "sandbox",
        "SHELL": shutil.which("bash", path="/bin") or "/bin/sh",
        "LANG": "C.UTF-8",
        "PATH": f"{HOME}/.local/bin:{ENVIRONMENT}/bin:{PACKAGES}/bin:/usr/local/bin:/usr/bin:/bin",
        "JUPYTER_PATH": f"{PACKAGES}/share/jupyter:/opt/platform/jupyter",
        "JUPYTER_CONFIG_PATH": f"{PACKAGES}/etc/jupyter",
        "JUPYTERLAB_DIR": "/opt/platform/jupyter/lab",
        "PIP_NO_INDEX": "1",  # it would wait for a network that is not there
        "OMP_NUM_THREADS": threads,  # libraries would start a thread for each core of the machine
        **{name: value for part in software for name, value in part.variables.items()},
    }


def _scripts(place: Place) -> dict[str, str]:
    """The packages' commands. Those that an installer writes name a Python that is not there inside."""
    return {
        f"bin/{entry.name}": _SCRIPT.format(python=PYTHON, entry=entry.value)
        for folder in (SITE_PACKAGES, place.packages)
        for found in distributions(path=[str(folder)])
        for entry in found.entry_points.select(group="console_scripts")
        if re.fullmatch(r"\w[\w.-]{0,99}", entry.name, re.ASCII)
    }


def _settings(description: Description, variables: Mapping[str, str]) -> dict[str, str]:
    user, group = account()
    ssh_variables = " ".join(json.dumps(f"{name}={value}") for name, value in variables.items())
    extensions = {
        "ServerApp": {"jpserver_extensions": {"jupyter_server_terminals": True, "jupyter_lsp": True}}
    }
    quiet = {"@jupyterlab/apputils-extension:notification": {"fetchNews": "false", "checkForUpdates": False}}
    return {
        "pyvenv.cfg": f"home = {INTERPRETER.parent}\ninclude-system-site-packages = false\n",
        f"lib/{_VERSION}/site-packages/sandbox.pth": (
            f"import site; site.addsitedir({PACKAGES!r})\n{OURS}\n{LIBRARIES}\n"
        ),
        "etc/passwd": f"sandbox::{user}:{group}::{HOME}:{variables['SHELL']}\n",
        "etc/group": f"sandbox:x:{group}:\n",
        "etc/hosts": f"127.0.0.1 localhost {_hostname(description)}\n",
        "etc/nsswitch.conf": "passwd: files\ngroup: files\nhosts: files\n",
        "etc/bash.bashrc": "PS1='\\h:\\w\\$ '\n",
        "etc/profile": "PS1='\\h:\\w\\$ '\n",
        "etc/gitconfig": (
            f"[init]\ndefaultBranch = main\n[push]\ndefault = current\n"
            f"[user]\nname = {description.user}\nemail = sandbox@{_hostname(description)}\n"
        ),
        "bin/serve-ssh": _SSH_SERVER,
        "sshd_config": f"PermitEmptyPasswords yes\nSubsystem sftp internal-sftp\nSetEnv {ssh_variables}\n",
        "etc/jupyter/jupyter_server_config.d/extensions.json": json.dumps(extensions),
        "settings/overrides.json": json.dumps(quiet),
    }


def _write(folder: Path, files: Mapping[str, str | Path]) -> None:
    """Text becomes a file, and a path a link. What is right already stays, as a sandbox may be using it."""
    for stale in folder.glob("bin/*"):
        if f"bin/{stale.name}" not in files:
            stale.unlink()
    for name, content in files.items():
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, Path):
            if not (path.is_symlink() and path.readlink() == content):
                path.unlink(missing_ok=True)
                path.symlink_to(content)
        elif path.is_symlink() or not path.exists() or path.read_text() != content:
            path.unlink(missing_ok=True)
            path.write_text(content)
            path.chmod(0o755 if name.startswith("bin/") else 0o644)
