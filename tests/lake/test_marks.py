"""Marks that we read from the log ourselves are those that deltalake reads."""

import random
from pathlib import Path

from reservoir.lake.facts import Facts
from reservoir.lake.table import Commit
from reservoir.upkeep.delta_log import all_marks

KEYS = [f"reservoir/test/{number}" for number in range(12)]


def test_every_version_has_the_marks_that_delta_gives_it(offline_project):
    seed = random.randrange(2**32)
    print("seed", seed)
    chance, table = random.Random(seed), offline_project.lake.table("t")
    table_id = table.amend(Facts("load"), lambda facts: facts).table_id
    for _ in range(26):
        marks = {key: chance.randrange(-1, 2**62) for key in chance.sample(KEYS[1:], chance.randrange(3))}
        table.commit(Commit(table_id, {}, marks, note='{"txn":{"appId":"reservoir/test/0","version":1}}'))

    def compare(version):
        head = table.open(version)
        expected = {key: head.handle.transaction_version(key) for key in KEYS}
        assert {key: head.mark(key) for key in chance.sample(KEYS, len(KEYS))} == expected
        assert all_marks(head) == {k: v for k, v in expected.items() if v is not None}

    log = Path(table.folder.uri, "_delta_log")
    [checkpoint] = (int(path.name[:20]) for path in log.glob("*.checkpoint.parquet"))
    for version in (0, chance.randrange(checkpoint), checkpoint, checkpoint + 1):
        compare(version)
    for version in range(checkpoint):
        (log / f"{version:020}.json").unlink()
    compare(26)
