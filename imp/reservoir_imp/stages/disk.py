"""What the disk says about files. No link is followed, and paths are plain strings, which are far quicker."""

import ctypes
import hashlib
import os
import stat
from typing import NamedTuple

HASHED = 256 * 2**20  # no larger file is converted
_AT_FDCWD, _NOFOLLOW, _STATX_BTIME, _STATX_SIZE = -100, 0x100, 0x800, 256
_statx = getattr(ctypes.CDLL(None), "statx", None)


class Sighting(NamedTuple):
    path: str
    stamp: str
    birth: str | None
    digest: bytes | None  # None if it is empty or cannot be read, and so is like no other file


def stamp(found: os.stat_result) -> str:
    """Changes whenever the file does, even if its modification time is set back."""
    return f"{found.st_ino}:{found.st_size}:{found.st_mtime_ns}:{found.st_ctime_ns}"


def stamp_at(path: str) -> str | None:
    """None unless a regular file lies there, with no link on the way. Raises if that cannot be told."""
    try:
        found = os.lstat(path)
        return stamp(found) if stat.S_ISREG(found.st_mode) and is_direct(path.rpartition("/")[0]) else None
    except (FileNotFoundError, NotADirectoryError):
        return None


def is_direct(folder: str) -> bool:
    return not folder or os.path.realpath(folder) == folder


def birth(path: str) -> str | None:
    """What a file keeps through moves and edits. The inode alone will not do, as the next new file reuses it."""
    answer = ctypes.create_string_buffer(_STATX_SIZE)
    if not _statx or _statx(_AT_FDCWD, os.fsencode(path), _NOFOLLOW, _STATX_BTIME, answer):
        return None
    words = memoryview(answer).cast("B").cast("I")
    inode, born = answer.raw[32:40], answer.raw[80:92]
    return (inode + born).hex() if words[0] & _STATX_BTIME and any(born) else None


def mark(folder: str) -> str | None:
    """Tells a folder from another that takes its place. None if there is none."""
    try:
        return birth(folder) or str(os.lstat(folder).st_ino)
    except OSError:
        return None


def device_of(path: str) -> int:
    """The file system on which a path lies, or would lie."""
    try:
        return os.lstat(path).st_dev
    except OSError:
        return device_of(path.rpartition("/")[0] or "/")


def sight(path: str, stamped: str) -> Sighting:
    try:
        return Sighting(path, stamped, birth(path), _digest(path))
    except OSError:
        return Sighting(path, stamped, birth(path), None)


def _digest(path: str) -> bytes | None:
    with os.fdopen(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb", buffering=0) as file:
        found = os.fstat(file.fileno())
        if not found.st_size or not stat.S_ISREG(found.st_mode):
            return None
        if found.st_size > HASHED:
            return f"{found.st_size}:{found.st_mtime_ns}".encode()
        return hashlib.file_digest(file, "sha256").digest()[:16]
