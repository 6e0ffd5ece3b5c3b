"""`python -m scripts.packages` installs Reservoir as a user would, and runs the demo from an empty folder.

Each way gets a fresh environment outside the checkout, with no extras and no constraints.
"""

import os
import subprocess
import sys
import tempfile
import time
import venv
from pathlib import Path

import click

from reservoir.progress import note

ROOT = Path(__file__).parents[1]
_PATIENCE = 900  # seconds for one command. A pip that needs more is searching for versions that fit: pin them
_FLIGHTS = "n\n336776\n"


def _wheel(scratch: Path) -> str:
    """A wheel of the working tree, built from its sdist, so that a file which either lacks is missed."""
    _run([sys.executable, "-m", "hatchling", "build", "--target", "sdist", "--directory", scratch], ROOT)
    [sdist] = scratch.glob("*.tar.gz")
    _run([sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", sdist], scratch)
    [wheel] = scratch.glob("*.whl")
    return str(wheel)


def _last_commit(scratch: Path) -> str:
    return f"git+{ROOT.as_uri()}"


WAYS = {"wheel": _wheel, "git": _last_commit}


@click.command(context_settings={"help_option_names": ["-h", "--help"]})
@click.argument("ways", nargs=-1, type=click.Choice(list(WAYS)))
def packages(ways: tuple[str, ...]) -> None:
    """Install a wheel of the working tree, or the last commit by git, and run the demo. Default: both."""
    for way in ways or WAYS:
        with tempfile.TemporaryDirectory(prefix="reservoir-package-") as scratch:
            _try(way, Path(scratch))


def _try(way: str, scratch: Path) -> None:
    programs, empty = scratch / "environment" / "bin", scratch / "empty"
    note(f"{way}: installing.")
    venv.create(programs.parent, with_pip=True)
    _run([programs / "pip", "install", "--quiet", WAYS[way](scratch)], scratch)
    _run([programs / "pip", "check"], scratch)

    note(f"{way}: running the demo.")
    empty.mkdir()
    began = time.monotonic()
    _run([programs / "reservoir", "demo", "."], empty)
    seconds = time.monotonic() - began
    counted = _run(
        [programs / "reservoir", "query", "--format", "csv", "select count(*) as n from flights"], empty
    )
    if counted != _FLIGHTS:
        raise click.ClickException(f"{way}: the demo's flights are {counted!r}, not {_FLIGHTS!r}.")

    note(f"{way}: starting every role.")
    try:
        _run([programs / "reservoir", "up", "--detach"], empty)
    finally:
        _run([programs / "reservoir", "down"], empty)
    print(f"{way}: the demo ran in {seconds:.0f} s, and every role started.")


def _run(command: list[str | Path], folder: Path) -> str:
    """Nothing in its environment leads to the checkout, or to another project."""
    kept = {
        name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "RESERVOIR_"))
    }
    done = subprocess.run(
        command, cwd=folder, env=kept, stdout=subprocess.PIPE, text=True, timeout=_PATIENCE, check=False
    )
    if done.returncode:
        raise click.ClickException(
            f"{' '.join(map(str, command))} exited with {done.returncode}.\n{done.stdout}"
        )
    return done.stdout


if __name__ == "__main__":
    packages(prog_name="python -m scripts.packages")
