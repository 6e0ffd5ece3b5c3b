import os
import random

import pytest

from sample_files import Folder


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path)


@pytest.fixture
def rng():
    seed = int(os.environ.get("RESERVOIR_TEST_SEED", random.randrange(2**32)))
    print(f"RESERVOIR_TEST_SEED={seed}")
    return random.Random(seed)


@pytest.fixture
def block_size(monkeypatch):
    """Makes a small file take the path of a large one: many blocks, most of them waiting on disk."""

    def shrink(size):
        monkeypatch.setattr("reservoir_connectors.files.text.BLOCK_BYTES", size)
        monkeypatch.setattr("reservoir_connectors.files.spool.HELD_BYTES", 4 * size)

    return shrink
