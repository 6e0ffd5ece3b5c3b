"""A virtual environment for each peer, made once in the user's cache."""

import subprocess
import venv
from collections.abc import Sequence
from pathlib import Path

import platformdirs
from filelock import FileLock

from reservoir.errors import ReservoirError
from reservoir.progress import note


def environment(name: str, requirements: Sequence[str]) -> Path:
    """The folder of an environment that holds these packages. An interrupted set-up starts again."""
    folder = platformdirs.user_cache_path("reservoir", ensure_exists=True) / "benchmarks" / name
    receipt, wanted = folder / "installed.txt", " ".join(requirements)
    with FileLock(folder.with_suffix(".lock")):
        if not receipt.exists() or receipt.read_text() != wanted:
            note(f"Installing {wanted} in {folder}, once")
            venv.create(folder, clear=True, symlinks=True, with_pip=True)
            pip = [str(folder / "bin" / "python"), "-m", "pip", "--disable-pip-version-check"]
            if subprocess.run([*pip, "install", "--quiet", *requirements], check=False).returncode:
                raise ReservoirError(
                    f"Could not install {wanted}; pip says why above. To go on without it, name the "
                    "other peers in `--peers`."
                )
            receipt.write_text(wanted)
    return folder
