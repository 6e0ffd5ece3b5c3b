"""Batches on their way through the stages.

Each lies in a file under `data/`, and a Kafka record only names it. So a document of any size fits, and no
text reaches a cluster that others may read. The ledger knows what is still to do, so a parcel may be lost.
"""

import fcntl
import os
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import msgspec

from reservoir.project import Project
from reservoir_imp.stages.ledger import File
from reservoir_imp.stages.pipeline import STAGES, Batch, Tools


class Parcels:
    """A parcel is the file `NAME.N` while it waits for stage N. Whoever works on it locks it."""

    def __init__(self, project: Project) -> None:
        self._folder = project.state.folder("marketplace", "parcels")

    def pack(self, files: list[File]) -> str:
        self._write(name := secrets.token_hex(8), 0, Batch(files))
        return name

    def advance(self, tools: Tools, name: str, stage: int) -> bool:
        """Run one stage, and say whether it ran. It does not if another has done so, or is at it."""
        with self._held(name, stage) as held:
            if held:
                batch = STAGES[stage](tools, msgspec.msgpack.decode(held.read(), type=Batch))
                if stage + 1 < len(STAGES):
                    self._write(name, stage + 1, batch)
                self._path(name, stage).unlink(missing_ok=True)
            return held is not None

    def locate(self, name: str) -> tuple[int, float] | None:
        """Its stage, and its seconds there; None once it is through. Looking in order cannot miss it."""
        for stage in range(len(STAGES)):
            with suppress(FileNotFoundError):
                return stage, abs(time.time() - self._path(name, stage).stat().st_mtime)
        return None

    def discard_all(self) -> None:
        for path in self._folder.iterdir():
            path.unlink(missing_ok=True)

    def _path(self, name: str, stage: int) -> Path:
        return self._folder / f"{name}.{stage}"

    def _write(self, name: str, stage: int, batch: Batch) -> None:
        (draft := self._folder / f"{name}.{stage}.draft").write_bytes(msgspec.msgpack.encode(batch))
        draft.replace(self._path(name, stage))

    @contextmanager
    def _held(self, name: str, stage: int) -> Iterator[BinaryIO | None]:
        try:
            file = self._path(name, stage).open("rb")
        except FileNotFoundError:
            yield None
            return
        with file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                is_ours = os.fstat(file.fileno()).st_nlink > 0
            except BlockingIOError:
                is_ours = False
            yield file if is_ours else None
