"""Folders of documents that change at random, and what the marketplace must then hold."""

import random

from reservoir.access.principal import OWNER
from reservoir_imp.entries import open_entries
from reservoir_imp.search.searching import search

WORDS = "invoice ledger audit runway engine storm harbour freight tariff payroll budget turbine".split()  # noqa: SIM905


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def hits(project, word="", **filters):
    """The documents that a search finds."""
    return search(project, OWNER, word, filters={"kind": ["document"], **filters}, limit=10_000).hits


def paths(project, word=""):
    return sorted(hit.path for hit in hits(project, word))


def stored(project):
    """The documents' entries."""
    with open_entries(project) as entries, entries.reading():
        return [entries.get(id) for id in entries.ids("document")]


class Shelves:
    """Each file holds its own number, so the checker knows it wherever it goes."""

    DEPARTMENTS = ("fleet", "sales")

    def __init__(self, root, seed):
        self.random, self.files, self.ids, self.changes = random.Random(seed), {}, {}, 0
        self.folders = {name: root / name for name in self.DEPARTMENTS}
        for folder in self.folders.values():
            folder.mkdir(parents=True)

    def add(self, count):
        for _ in range(count):
            path = self._new_path()
            self.files[self.changes] = path
            self._write(self.changes)

    def stir(self, count):
        for _ in range(count):
            deed = (
                self.random.choice(["add", "edit", "move", "swap", "delete"])
                if len(self.files) > 1
                else "add"
            )
            one, other = self.random.sample(sorted(self.files), 2) if deed != "add" else (None, None)
            if deed == "add":
                self.add(1)
            elif deed == "edit":
                self._write(one)
            elif deed == "delete":
                self.files.pop(one).unlink()
            elif deed == "move":
                self._move(one, self._new_path())
            else:
                first, second = self.files[one], self.files[other]
                self._move(one, self._new_path())
                self._move(other, first)
                self._move(one, second)

    def differences(self, project):
        """Between the files, the entries and the index. Empty if they agree."""
        wanted = sorted(
            (str(path), f"folder:{path.parts[-3]}", path.read_text()) for path in self.files.values()
        )
        entries = stored(project)
        found = sorted((entry.path, entry.guard, entry.text) for entry in entries)
        if found != wanted:
            wrong = [row[:2] for row in sorted(set(found) ^ set(wanted))]
            return [f"{len(found)} entries for {len(wanted)} files, which differ in {wrong[:4]}"]
        if sorted(hit.id for hit in hits(project)) != sorted(entry.id for entry in entries):
            return ["the index does not hold each entry once"]
        return []

    def renumbered(self, project):
        """The files whose id is another than when this was last asked."""
        by_path = {entry.path: entry.id for entry in stored(project)}
        before, self.ids = self.ids, {number: by_path[str(path)] for number, path in self.files.items()}
        return [self.files[number] for number, id in self.ids.items() if before.get(number, id) != id]

    def _new_path(self):
        self.changes += 1
        folder = self.folders[self.random.choice(self.DEPARTMENTS)] / self.random.choice("abc")
        folder.mkdir(exist_ok=True)
        return folder / f"{self.changes}.txt"

    def _move(self, number, path):
        self.changes += 1
        self.files[number] = self.files[number].rename(path)

    def _write(self, number):
        self.changes += 1
        words = " ".join(self.random.choices(WORDS, k=self.random.randint(20, 60)))
        self.files[number].write_text(f"File {number}, as of change {self.changes}, is on {words}.")
