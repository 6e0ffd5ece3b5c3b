"""A copy of a sandbox's home, packages and description, which nothing that the sandbox does can change."""

import fcntl
import io
import os
import secrets
import shutil
import stat
import tarfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from fnmatch import fnmatch
from pathlib import Path

import msgspec
from filelock import FileLock

from reservoir.durable import replace_file
from reservoir.errors import ReservoirError
from reservoir.project import Project
from reservoir_deploy.sandbox.model import Description
from reservoir_deploy.sandbox.places import Place

MOST_FILES, DEEPEST, LARGEST = 50_000, 50, 2**30
_REMEDY = "Remove what the job does not need, or name it with --leave-out."


class Frozen(Place):
    """Its `packages`, `pins` and `environment` are its own."""

    def __init__(self, project: Project, sandbox: str, name: str) -> None:
        super().__init__(project.state, sandbox)
        self.sandbox, self.name = sandbox, name
        self.folder /= Path("frozen", name)
        self.packages, self.pins, self.environment = (
            self.folder / path.name for path in (self.packages, self.pins, self.environment)
        )
        self.archive = self.folder / "home.tar"
        self.description = self.folder / "description.json"

    @contextmanager
    def held(self) -> Iterator[Description]:
        """It is not removed before the block ends."""
        if not self.description.exists():
            raise ReservoirError(
                f"Sandbox {self.sandbox} has no frozen code {self.name}: it was withdrawn, or promoted again. "
                f"Run `reservoir sandbox promote {self.sandbox}`."
            )
        with self.description.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH)
            yield msgspec.json.decode(file.read(), type=Description)


def freeze(project: Project, description: Description, leave_out: Collection[str]) -> Frozen:
    live, frozen = (
        Place(project.state, description.name),
        Frozen(project, description.name, secrets.token_hex(6)),
    )
    frozen.folder.mkdir(parents=True)
    # Inside, the home lies in memory.
    _pack(live.home, frozen.archive, leave_out, min(description.memory // 4, LARGEST))
    with FileLock(live.folder / "provision.lock"):
        if live.pins.exists() and live.packages.exists():
            # An installer replaces files and never changes one, so links to them are as good as copies.
            shutil.copytree(live.packages, frozen.packages, symlinks=True, copy_function=os.link)
            shutil.copy(live.pins, frozen.pins)
    replace_file(frozen.description, msgspec.json.encode(description))
    return frozen


def discard(project: Project, sandbox: str, kept: Collection[str | None]) -> None:
    """Remove the other copies. One that a run still holds goes at a later call."""
    for name in set(project.state.names_in(f"sandboxes/{sandbox}/frozen")) - set(kept):
        frozen = Frozen(project, sandbox, name)
        with suppress(BlockingIOError), frozen.description.open("ab") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            shutil.rmtree(frozen.folder)


def _pack(home: Path, target: Path, leave_out: Collection[str], most: int) -> None:
    """A link is packed as a link, so it can lead only to what the job sees inside."""
    room = most
    with target.open("wb") as file:
        with tarfile.open(fileobj=file, mode="w") as archive:
            for count, (path, folder) in enumerate(_entries(home, leave_out)):
                if count >= MOST_FILES or len(path.parts) > DEEPEST:
                    raise ReservoirError(
                        f"The home has over {MOST_FILES:,} files or {DEEPEST} levels. {_REMEDY}"
                    )
                entry, content = _read(path, folder, room + 1)
                if (room := room - len(content)) < 0:
                    raise ReservoirError(
                        f"With {str(path)!r}, the home has over {most >> 20:,} MB. {_REMEDY}"
                    )
                if entry:
                    archive.addfile(entry, io.BytesIO(content))
        file.flush()
        os.fchmod(file.fileno(), 0o644)
        os.fsync(file.fileno())


def _entries(home: Path, leave_out: Collection[str]) -> Iterator[tuple[Path, int]]:
    """Each with its folder's descriptor. Hidden folders hold git's history, caches and JupyterLab's state."""

    def is_wanted(path: Path) -> bool:
        return not any(
            fnmatch(str(name), each.rstrip("/")) for each in leave_out for name in (path, path.name)
        )

    for folder, inner, files, descriptor in os.fwalk(home) if home.exists() else ():
        within = Path(folder).relative_to(home)
        inner[:] = [n for n in inner if not n.startswith((".", "__pycache__")) and is_wanted(within / n)]
        yield from ((within / name, descriptor) for name in inner + files if is_wanted(within / name))


def _read(path: Path, folder: int, most: int) -> tuple[tarfile.TarInfo | None, bytes]:
    entry, content = tarfile.TarInfo(str(path)), b""
    try:
        facts = os.stat(path.name, dir_fd=folder, follow_symlinks=False)
        if stat.S_ISLNK(facts.st_mode):
            entry.type, entry.linkname = tarfile.SYMTYPE, os.readlink(path.name, dir_fd=folder)
        elif stat.S_ISDIR(facts.st_mode):
            entry.type = tarfile.DIRTYPE
        elif stat.S_ISREG(facts.st_mode):
            flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK  # it may have been swapped since
            with os.fdopen(os.open(path.name, flags, dir_fd=folder), "rb") as file:
                content = file.read(min(most, facts.st_size)) or b""
        else:
            return None, b""
    except FileNotFoundError:
        return None, b""
    except OSError as error:
        raise ReservoirError(f"Cannot read {str(path)!r} in the home: {error.strerror}. {_REMEDY}") from None
    entry.size, entry.mode, entry.mtime = len(content), facts.st_mode & 0o755 | 0o600, facts.st_mtime
    return entry, content
