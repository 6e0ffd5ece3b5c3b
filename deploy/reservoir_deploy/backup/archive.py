"""A backup's file: a zip archive with a manifest, which lists every item with its checksum."""

import errno
import hashlib
import io
import os
import stat
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path, PurePosixPath
from typing import IO, Annotated, Literal
from urllib.parse import quote, unquote

import msgspec

from reservoir.durable import sync_folder
from reservoir.errors import ReservoirError
from reservoir.versions import DATA_FORMAT, require_known

FORMAT = 1
MANIFEST = "manifest.json"
_CHUNK = 2**20
_DEEPEST, _LONGEST = 100, 3000  # a path's folders and bytes
_READ = os.O_RDONLY | os.O_NOFOLLOW
Advance = Callable[[int], None]  # told of each further number of bytes


class Item(msgspec.Struct, frozen=True, omit_defaults=True):
    name: str  # this and `target` are percent-encoded, since a file's name need not be text
    kind: Literal["file", "folder", "link"]
    mode: int = 0o600
    modified: Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)] = 0  # nanoseconds from 1970
    size: int = 0
    sha256: str = ""
    target: str = ""

    @property
    def path(self) -> PurePosixPath:
        return PurePosixPath(_unquoted(self.name))


class _Versions(msgspec.Struct, frozen=True):
    """All that every format of the manifest has."""

    format: int
    data_format: int = 1


class Manifest(_Versions, frozen=True, kw_only=True):
    release: str
    project: str
    created: datetime
    items: list[Item]


class Writer:
    def __init__(self, archive: zipfile.ZipFile, advance: Advance) -> None:
        self._archive, self._advance = archive, advance
        self.items: dict[str, Item] = {}
        self.unread: list[str] = []  # what is locked, was swapped meanwhile, or lies too deep to be restored

    def add_bytes(self, name: str, content: bytes) -> None:
        self._add_file(Item(_quoted(name), "file"), io.BytesIO(content), len(content))

    def add_tree(
        self, name: str, source: Path, skip: Callable[[PurePosixPath], bool] = lambda _: False
    ) -> None:
        """A file, or a folder with all in it. Links in there stay links, however it changes meanwhile."""
        source = source.resolve()
        parent = os.open(source.parent, os.O_RDONLY)
        try:
            self._add(PurePosixPath(name), source.name, parent, skip)
        finally:
            os.close(parent)

    def _add(
        self, path: PurePosixPath, name: str, parent: int, skip: Callable[[PurePosixPath], bool]
    ) -> None:
        if skip(path) or _quoted(str(path)) in self.items:
            return
        if len(path.parts) > _DEEPEST or len(os.fsencode(path)) > _LONGEST:
            self.unread.append(_quoted(str(path)))
            return
        with self._noting(path):
            found = os.stat(name, dir_fd=parent, follow_symlinks=False)
            item = Item(_quoted(str(path)), "file", found.st_mode & 0o777, max(found.st_mtime_ns, 0))
            if stat.S_ISLNK(found.st_mode):
                self.items[item.name] = Item(
                    item.name, "link", target=_quoted(os.readlink(name, dir_fd=parent))
                )
            elif stat.S_ISREG(found.st_mode):
                with os.fdopen(os.open(name, _READ | os.O_NONBLOCK, dir_fd=parent), "rb") as file:
                    self._add_file(item, file, os.fstat(file.fileno()).st_size)
            elif stat.S_ISDIR(found.st_mode):
                folder = os.open(name, _READ | os.O_DIRECTORY, dir_fd=parent)
                try:
                    self.items[item.name] = msgspec.structs.replace(item, kind="folder")
                    # Backwards, so that git's refs are read before the objects that they name.
                    for inner in sorted(os.listdir(folder), reverse=True):  # noqa: PTH208
                        self._add(path / inner, inner, folder, skip)
                finally:
                    os.close(folder)

    @contextmanager
    def _noting(self, path: PurePosixPath) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError:  # it went while we looked
            pass
        except OSError as error:
            if error.errno not in (errno.EACCES, errno.ELOOP, errno.ENOTDIR, errno.ENXIO, errno.EISDIR):
                raise
            self.unread.append(_quoted(str(path)))

    def _add_file(self, item: Item, file: IO[bytes], most: int) -> None:
        with self._archive.open(item.name, "w", force_zip64=True) as member:
            size, digest = _copy(file, member, most, self._advance)
        self.items[item.name] = msgspec.structs.replace(item, size=size, sha256=digest)


@contextmanager
def writing(path: Path, project: str, advance: Advance) -> Iterator[Writer]:
    """The file appears whole when the block ends, or not at all. Only its owner can read it."""
    with tempfile.NamedTemporaryFile(dir=path.parent, prefix=f".{path.name[:100]}.", delete=False) as draft:
        try:
            with zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
                created = datetime.now(UTC)
                yield (writer := Writer(archive, advance))
                manifest = Manifest(
                    FORMAT,
                    DATA_FORMAT,
                    release=version("reservoir-platform"),
                    project=project,
                    created=created,
                    items=list(writer.items.values()),
                )
                archive.writestr(MANIFEST, msgspec.json.encode(manifest))
            draft.flush()
            os.fsync(draft.fileno())
            Path(draft.name).replace(path)
        finally:
            Path(draft.name).unlink(missing_ok=True)
    sync_folder(path.parent)


def read_manifest(path: Path) -> Manifest:
    """Refuses a newer backup, and one with an item that would land outside the folder that it is put in."""
    with _reading(path) as archive:
        text = archive.read(MANIFEST)
        versions = msgspec.json.decode(text, type=_Versions)
        require_known(f"The backup {path}", versions.format, FORMAT)
        require_known(f"The data/ in the backup {path}", versions.data_format, DATA_FORMAT)
        manifest = msgspec.json.decode(text, type=Manifest)
    kinds = {item.path: item.kind for item in manifest.items}
    for item in manifest.items:
        is_plain = {"", ".", ".."}.isdisjoint(_unquoted(item.name).split("/")) and "%00" not in item.name
        if not is_plain or any(kinds.get(parent, "folder") != "folder" for parent in item.path.parents):
            raise damaged(path, f"the path {item.name} leads out of the project")
    if len(kinds) < len(manifest.items):
        raise damaged(path, "it lists a path twice")
    return manifest


def extract(path: Path, manifest: Manifest, folder: Path, advance: Advance) -> None:
    """Into an empty folder, checking each item against the manifest."""
    with _reading(path) as archive:
        for item in manifest.items:
            (target := folder / item.path).parent.mkdir(parents=True, exist_ok=True)
            if item.kind == "link":
                target.symlink_to(_unquoted(item.target))
            elif item.kind == "folder":
                target.mkdir(exist_ok=True)
                target.chmod(item.mode & 0o777 | 0o700)
            else:
                with archive.open(item.name) as member, target.open("xb") as file:
                    if _copy(member, file, item.size + 1, advance) != (item.size, item.sha256):
                        raise damaged(path, f"{item.name} does not have its checksum")
                    file.flush()
                    os.fsync(file.fileno())
                target.chmod(item.mode & 0o777 | 0o400)
                os.utime(target, ns=(item.modified, item.modified))


def damaged(path: Path, why: str) -> ReservoirError:
    return ReservoirError(
        f"{path} is damaged, or is not a file of `reservoir backup`: {why}. Nothing was changed. Use another backup."
    )


@contextmanager
def _reading(path: Path) -> Iterator[zipfile.ZipFile]:
    with path.open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                yield archive
        # zipfile has no one error for a bad file.
        except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError, RuntimeError) as error:
            raise damaged(path, str(error).strip('"')[:200] or "it ends early") from None
        except OSError as error:
            if error.errno in (None, errno.EINVAL):  # a bad codec's stream, or a seek to a bad offset
                raise damaged(path, "its directory is wrong") from None
            raise


def _copy(source: IO[bytes], target: IO[bytes], most: int, advance: Advance) -> tuple[int, str]:
    size, digest = 0, hashlib.sha256()
    while chunk := source.read(min(_CHUNK, most - size)):
        target.write(chunk)
        digest.update(chunk)
        size += len(chunk)
        advance(len(chunk))
    return size, digest.hexdigest()


def _quoted(name: str) -> str:
    return quote(os.fsencode(name), safe="/ +=,@")


def _unquoted(name: str) -> str:
    return unquote(name, errors="surrogateescape")
