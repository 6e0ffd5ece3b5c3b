"""Which paths are documents, whose they are, and where the disk cannot be believed just now."""

import os
from collections.abc import Iterator

from reservoir.project import Project
from reservoir_imp.convert.formats import SUFFIXES
from reservoir_imp.folders import is_project_data, own_data, read_folders, shown
from reservoir_imp.stages.disk import device_of, is_direct, mark, stamp
from reservoir_imp.stages.ledger import Ledger

_HIDDEN = (".", "~$")  # lock files and editors' drafts too


class Territory:
    """The folders as they are at one moment. Where one lies inside another, the inner one has the file."""

    def __init__(self, project: Project, ledger: Ledger) -> None:
        folders = read_folders(project)
        self.roots = {str(path): department for department, path in folders.watched.items()}
        self._project, self._ledger, self._mounts = project, ledger, ledger.mounts()
        self._departments: dict[str, str | None] = dict.fromkeys(map(str, folders.excluded))
        self._departments |= {**self.roots, str(own_data(project)): None}
        anchors = [path for path in {*self.roots, *self._mounts} if self.department_of_folder(path)]
        # What the index holds below these stays as it is.
        self.unseen = {path: why for path in anchors if (why := self._absence(path))}

    def problems(self) -> dict[str, str]:
        """By folder."""
        missing = (root for root in self.roots if not os.path.lexists(root))
        return {
            root: f"{shown(root)} is missing, so it has no documents. Create it, or stop watching it."
            for root in missing
        } | {path: f"{why} Its documents stay as they were." for path, why in self.unseen.items()}

    def renewed(self) -> "Territory":
        now = Territory(self._project, self._ledger)
        now.unseen |= self.unseen
        return now

    def department_of(self, path: str) -> str | None:
        """None if a file at this path is no document."""
        folder, _, name = path.rpartition("/")
        return self.department_of_folder(folder or "/") if _is_document(name) else None

    def department_of_folder(self, folder: str) -> str | None:
        if folder not in self._departments:
            parent, _, name = folder.rpartition("/")
            is_left_out = not name or name.startswith(_HIDDEN) or is_project_data(folder)
            self._departments[folder] = None if is_left_out else self.department_of_folder(parent or "/")
        return self._departments[folder]

    def is_unseen(self, path: str) -> bool:
        return any(f"{path}/".startswith(f"{folder}/") for folder in self.unseen)

    def walk(self, top: str) -> Iterator[tuple[str, str, str]]:
        """The path, department and stamp of each document under a folder."""
        left: list[tuple[str, int | None]] = [(top, None)] if is_direct(top) else []
        while left:
            folder, outer_device = left.pop()
            if folder in self.unseen or not (department := self.department_of_folder(folder)):
                continue
            try:
                device, found = os.lstat(folder).st_dev, _listing(folder)
            except (FileNotFoundError, NotADirectoryError):
                continue
            except OSError as error:
                self.unseen[folder] = _unreadable(folder, error)
                continue
            if folder in self.roots or outer_device not in (None, device):
                self._note_mount(folder)
            for path, stamped in found:
                if stamped:
                    yield path, department, stamped
                else:
                    left.append((path, device))

    def _note_mount(self, folder: str) -> None:
        if (found := f"{device_of(folder)} {mark(folder)}") != self._mounts.get(folder):
            self._ledger.note_mount(folder, found)

    def _is_unmounted(self, folder: str) -> bool:
        """The file system that held its documents is no longer there. Its number alone may change with a restart."""
        if folder not in self._mounts:
            return False
        device, _, marked = self._mounts[folder].partition(" ")
        return (
            device != str(device_of(folder)) and marked != mark(folder) and bool(self._ledger.below(folder))
        )

    def _absence(self, folder: str) -> str | None:
        """None for a folder that was deleted or emptied: that is the truth about its documents."""
        try:
            with os.scandir(folder) as listing:
                is_empty = all(item.name.startswith(_HIDDEN) for item in listing)
            if folder in self.roots and not is_direct(folder):
                return f"{shown(folder)} has become a link."
            if is_empty and self._is_unmounted(folder):
                return f"{shown(folder)} is empty and seems to be unmounted."
        except (FileNotFoundError, NotADirectoryError):
            if folder in self.roots and self._is_unmounted(folder):
                return f"{shown(folder)} is missing and seems to be unmounted."
        except OSError as error:
            return _unreadable(folder, error)
        return None


def _is_document(name: str) -> bool:
    stem, dot, suffix = name.rpartition(".")
    return bool(stem) and dot + suffix.lower() in SUFFIXES and not name.startswith(_HIDDEN)


def _listing(folder: str) -> list[tuple[str, str | None]]:
    """Documents with their stamps, and folders with none."""
    found: list[tuple[str, str | None]] = []
    with os.scandir(folder) as listing:
        for item in listing:
            try:
                if item.is_dir(follow_symlinks=False):
                    found.append((item.path, None))
                elif _is_document(item.name) and item.is_file(follow_symlinks=False):
                    found.append((item.path, stamp(item.stat(follow_symlinks=False))))
            except FileNotFoundError:
                continue
    return found


def _unreadable(folder: str, error: OSError) -> str:
    return f"{shown(folder)} cannot be read: {error.strerror}."
