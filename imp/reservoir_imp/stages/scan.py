"""The scan, which makes the ledger match the disk. Any number of processes may scan at once.

`survey` finds the paths that differ, and takes no lock. `reconcile` looks at each again and decides, so a
survey may be slow or out of date. A moved or deleted file's entry changes at once; new content has to wait for
the stages.
"""

import os
import time
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Literal

from msgspec.structs import replace

from reservoir_imp.folders import shown
from reservoir_imp.stages.disk import Sighting, birth, sight, stamp_at
from reservoir_imp.stages.ledger import File, Ledger
from reservoir_imp.stages.territory import Territory

Outcome = Literal["added", "changed", "moved", "removed"]
EVERYWHERE = "/"
CHUNK = 256  # files to a transaction
_TWINS = 32  # copies among which a file looks for its former self
_MOVING = 86_400 * 10**9  # nanoseconds in which a file may be on its way to another department
_SAVING = 5 * 10**9  # some editors take a file away for a moment when they save it


def survey(ledger: Ledger, territory: Territory, top: str) -> set[str]:
    """The paths at or under `top` where the ledger and the disk disagree."""
    known = ledger.below(top)
    differing = {top} if territory.department_of(top) else set()
    for start in {top, *(root for root in territory.roots if root.startswith(f"{top.rstrip('/')}/"))}:
        if start == top or not territory.department_of_folder(start.rpartition("/")[0] or "/"):
            differing.update(path for path, *seen in territory.walk(start) if known.pop(path, ()) != (*seen,))
    return differing | known.keys()


def with_displaced(ledger: Ledger, paths: set[str], others: Callable[[], Iterable[str]]) -> set[str]:
    """Add those of `others` to which a file went before a newcomer took its place at one of `paths`."""
    occupants = (file for file in map(ledger.at, paths) if file and file.birth and file.state != "gone")
    displaced = {file.birth for file in occupants if birth(file.path) not in (None, file.birth)}
    return paths | {path for path in others() if birth(path) in displaced} if displaced else paths


def reconcile(
    ledger: Ledger,
    territory: Territory,
    paths: Iterable[str],
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> Counter[Outcome]:
    """Files that we know by birth go first, so that none loses its id to a newcomer at its old path."""
    outcomes: Counter[Outcome | None] = Counter()
    stamps = _stamps(territory, paths)
    ordered = sorted(stamps, key=lambda path: (not stamps[path], not ledger.born(birth(path)), path))
    for start in range(0, len(ordered), CHUNK):
        chunk = ordered[start : start + CHUNK]
        sightings = {path: sight(path, stamped) for path in chunk if (stamped := stamps[path])}
        with ledger.entries.writing():
            territory = territory.renewed()  # a folder may have come, gone or been unmounted meanwhile
            for path, stamped in _stamps(territory, chunk).items():
                if not stamped:
                    outcomes[_depart(ledger, territory, ledger.at(path))] += 1
                elif path in sightings:
                    outcomes[_arrive(ledger, territory, sightings[path])] += 1
        progress(start + len(chunk), len(ordered))
    return Counter({outcome: count for outcome, count in outcomes.items() if outcome})


def requeue(ledger: Ledger, files: Iterable[File]) -> None:
    """Send files through the stages again. Call it inside `writing`."""
    for file in files:
        ledger.put(file._replace(version=_next(file), state="waiting"))


def guard_of(department: str) -> str:
    return f"folder:{department}"


def _stamps(territory: Territory, paths: Iterable[str]) -> dict[str, str | None]:
    """None where there is no document. A path of which nothing can be told is left out."""
    stamps: dict[str, str | None] = {}
    for path in paths:
        if not territory.department_of(path):
            stamps[path] = None
        elif not territory.is_unseen(path):
            with suppress(OSError):
                stamps[path] = stamp_at(path)
    return stamps


def _depart(ledger: Ledger, territory: Territory, file: File | None) -> Outcome | None:
    """Its comments pass to a copy that has the same readers: a move may be a copy now and a deletion later."""
    if not file or file.state == "gone":
        return None
    ledger.put(file._replace(version=_next(file), state="gone"))
    ledger.entries.remove([file.id])
    copies = [twin for twin in ledger.alike(file.digest, False, _TWINS) if twin.department == file.department]
    stamps = _stamps(territory, (copy.path for copy in copies))
    if heir := _namesake([copy for copy in copies if stamps.get(copy.path)], file.path):
        ledger.entries.bequeath(file.id, heir.id)
    return "removed"


def _arrive(ledger: Ledger, territory: Territory, seen: Sighting) -> Outcome | None:
    department, occupant = territory.department_of(seen.path), ledger.at(seen.path)
    assert department
    old = _former_self(ledger, territory, seen, occupant)
    if occupant != old:
        _depart(ledger, territory, occupant)
    id = old.id if old else ledger.new_id(_first_name(territory, department, seen.path))
    new = File(
        id, os.fsencode(seen.path), department, seen.stamp, seen.birth, seen.digest, _next(old), "waiting"
    )
    if not old or old.state == "gone":
        ledger.put(new)
        ledger.entries.reclaim(id)
        return "added"
    is_same = old.stamp == new.stamp or (new.digest is not None and old.digest == new.digest)
    if (old.place, old.department) == (new.place, department):
        ledger.put(new._replace(version=old.version, state=old.state) if is_same else new)
        return None if is_same else "changed"
    is_renamed = (
        old.path.rpartition("/")[2] != new.path.rpartition("/")[2]
    )  # title and format may follow the name
    ledger.put(new._replace(state=old.state) if is_same and not is_renamed else new)
    if old.department != department and not is_same:  # its new readers must not see the old text
        ledger.entries.remove([id])
    elif entry := ledger.entries.get(id):
        moved = replace(entry, path=shown(new.path), department=department, guard=guard_of(department))
        # Topic labels hold words of other documents in the old department.
        ledger.entries.put([moved if old.department == department else replace(moved, topics=())])
    return "moved"


def _former_self(ledger: Ledger, territory: Territory, seen: Sighting, occupant: File | None) -> File | None:
    """By birth, or else by path, or else by content. A copy is a new file as long as its original stays."""
    is_there = occupant is not None and occupant.state != "gone"
    if is_there and occupant and seen.birth and occupant.birth == seen.birth:
        return occupant
    for file in ledger.born(seen.birth):
        if file.state == "gone" or not territory.department_of(file.path) or birth(file.path) != file.birth:
            return file
    if occupant and (
        is_there or occupant.digest == seen.digest or time.time_ns() - occupant.version < _SAVING
    ):
        return occupant
    return _twin(ledger, territory, seen)


def _twin(ledger: Ledger, territory: Territory, seen: Sighting) -> File | None:
    """A file with this content that has left its place. Comments reach other readers only after a likely move."""
    living = ledger.alike(seen.digest, False, _TWINS)
    stamps = _stamps(territory, (twin.path for twin in living))
    left = [twin for twin in living if not stamps.get(twin.path, True)]
    may_be_copy, department = len(left) < len(living), territory.department_of(seen.path)
    left += [
        twin
        for twin in ledger.alike(seen.digest, True, _TWINS)
        if twin.department == department
        or not (may_be_copy or os.path.lexists(twin.path) or time.time_ns() - twin.version > _MOVING)
    ]
    return _namesake(left, seen.path)


def _namesake(files: list[File], path: str) -> File | None:
    """One with the same name, or else any."""
    name = path[path.rindex("/") :]
    return min(files, key=lambda file: not file.path.endswith(name), default=None)


def _first_name(territory: Territory, department: str, path: str) -> str:
    root = next(root for root, name in territory.roots.items() if name == department)
    return department + path.removeprefix(root)


def _next(file: File | None) -> int:
    return max(time.time_ns(), file.version + 1 if file else 0)
