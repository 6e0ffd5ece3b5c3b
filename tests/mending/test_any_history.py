"""Appends, deletions, rewinds, compaction and crashes in a random order, beside a model."""

import os
import random
from contextlib import suppress

import pytest

from reservoir.lake.table import Table
from reservoir.upkeep.compaction import compact
from reservoir.upkeep.deleting import delete_rows
from reservoir.upkeep.rewinding import rewind
from reservoir.upkeep.tables import positions
from reservoir.upkeep.verify import verify
from topics import make_feed

SEEDS = [int(seed) for seed in os.environ.get("RESERVOIR_TEST_SEEDS", "1").split(",")]
STEPS = 16


class Crash(BaseException):
    pass


class World:
    def __init__(self, feed, seed, monkeypatch):
        self.feed, self.random, self.monkeypatch = feed, random.Random(seed), monkeypatch
        self.sent, self.deleted, self.rejects = [], set(), 0

    def send(self):
        for partition in (0, 1):
            ids = range(len(self.sent), len(self.sent) + self.random.randint(1, 6))
            self.feed.send_ids(ids, partition=partition, timestamp=self.random.choice([1, 4 * 10**9]))
            self.sent += ids
        self.feed.send(b"\0not Avro", partition=self.random.randrange(2))
        self.rejects += 1

    def persist(self):
        self.feed.persist()

    def delete(self):
        doomed = self.random.sample(self.sent, 1 + len(self.sent) // 6)
        where = f"id in {doomed}"
        if self.lands("deleted", lambda: delete_rows(self.feed.project, self.feed.table, where, accept=True)):
            self.deleted.update(doomed)

    def rewind(self):
        stored = positions(self.feed.head()).items()
        to = ",".join(f"{partition}:{self.random.randint(0, end)}" for (_, partition), end in stored)
        self.lands("rewound", lambda: rewind(self.feed.project, self.feed.table, to, accept=True))

    def compact(self):
        compact(self.feed.project.lake.table(self.feed.table), 0, thorough=True)

    def lands(self, note, action):
        """It may crash before or after its commit, or be overtaken."""
        fate, commit = self.random.choice(["before", "after", self.compact, self.persist, None]), Table.commit

        def fated(table, change):
            if table.name != self.feed.table or not change.note.startswith(note):
                return commit(table, change)
            self.monkeypatch.setattr(Table, "commit", commit)
            if callable(fate):
                fate()
            if fate != "before":
                commit(table, change)
            if isinstance(fate, str):
                raise Crash
            return None

        self.monkeypatch.setattr(Table, "commit", fated)
        with suppress(Crash):
            action()
        self.monkeypatch.setattr(Table, "commit", commit)
        return fate != "before"

    def check(self):
        verdict = verify(self.feed.project, self.feed.table)
        assert (verdict.problems, verdict.deleted) == ([], len(self.deleted))
        assert self.feed.ids() == [number for number in self.sent if number not in self.deleted]
        assert self.feed.values("select count(*) from {t}__rejects") == [(self.rejects,)]


@pytest.mark.parametrize("seed", SEEDS)
def test_a_table_always_shows_what_was_sent_and_not_deleted(make_project, monkeypatch, seed):
    print("seed", seed)
    world = World(make_feed(make_project, partitions=2), seed, monkeypatch)
    world.send()
    world.persist()
    steps = [world.send, world.persist, world.delete, world.delete, world.rewind, world.rewind, world.compact]

    for step in [*world.random.choices(steps, k=STEPS), world.persist]:
        print(step.__name__)
        step()
        world.check()

    assert world.feed.stored_ids() == world.feed.ids()
