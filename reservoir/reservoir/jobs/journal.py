"""What an unfinished run has done so far. It lies beside the run's staged files.

An entry is one small file, written after the files that it names are durable: so output and progress are
committed together. Each runner that takes a run over starts a series of its own, with all that it found.
What a frozen runner adds to an older series is never read.
"""

import re
import threading
from datetime import datetime

import msgspec
from msgspec import Struct, field

from reservoir.jobs.runs import Occasion
from reservoir.jobs.stage import Stage
from reservoir.jobs.writing import Rows
from reservoir.lake.columns import Columns
from reservoir.query.positions import Position
from reservoir.versions import require_known

FORMAT = 1


class Begun(Struct, frozen=True, tag=True):
    digest: str  # of the job, its code and the project's views
    occasion: Occasion
    started: datetime
    afresh: tuple[str, ...] = ()  # the incremental tables that it fills from the start
    format: int = FORMAT  # of the journal, and of the files that it names


class Pin(Struct, frozen=True, tag=True):
    """The one version of a table that a run reads."""

    label: str
    table_id: str | None
    version: int | None
    columns: Columns
    tail: str | None  # the name of the files that hold its tail
    tail_rows: int
    published: dict[str, int]  # the runs of other jobs that this run sees
    revision: int = 0


class Batch(Struct, frozen=True, tag=True):
    step: str
    rows: Rows
    pieces: tuple[str, ...] = ()  # the input files that it covers, if it is SQL's
    taken: int = 0  # the input rows that it covers, if it is a function's


class Forgotten(Struct, frozen=True, tag=True):
    """The step's batches so far do not count."""

    step: str


class Done(Struct, frozen=True, tag=True):
    """The step has ended, and has passed its checks."""

    step: str
    rows: Rows | None  # an action has none
    count: int
    read: dict[str, int | None] = field(default_factory=dict)
    reached: dict[str, tuple[str, Position]] = field(default_factory=dict)  # by table: its id, and how far


class Failed(Struct, frozen=True, tag=True):
    pass


Entry = Begun | Pin | Batch | Forgotten | Done | Failed
_DECODER = msgspec.json.Decoder(list[Entry])


class _Marked(Struct):
    """All that an entry of any format has."""

    format: int = 1


class Journal:
    """Thread-safe."""

    def __init__(self, stage: Stage, fence: int, found: list[Entry]) -> None:
        self._stage, self._fence = stage, fence
        self._lock = threading.Lock()
        self._written = 0
        self._batches: dict[str, list[Batch]] = {}
        self.pins: dict[str, Pin] = {}
        self.done: dict[str, Done] = {}
        self.add(*(entry for entry in found if not isinstance(entry, Failed)))

    def add(self, *entries: Entry) -> None:
        """A power cut may lose the last entries, whose work is then done again."""
        with self._lock:
            path = f"journal/{self._fence}-{self._written}.json"
            self._stage.put(path, msgspec.json.encode(entries, enc_hook=str), durable=False)
            self._written += 1
            for entry in entries:
                if isinstance(entry, Pin):
                    self.pins[entry.label] = entry
                elif isinstance(entry, Batch):
                    self._batches.setdefault(entry.step, []).append(entry)
                elif isinstance(entry, Forgotten):
                    self._batches.pop(entry.step, None)
                elif isinstance(entry, Done):
                    self.done[entry.step] = entry

    def batches(self, step: str) -> list[Batch]:
        return list(self._batches.get(step, ()))


def read_journal(stage: Stage) -> list[Entry]:
    """The newest series, up to the first entry that is torn or has lost a file."""
    sizes = stage.sizes()
    fences = [int(found[1]) for path in sizes if (found := re.fullmatch(r"journal/(\d+)-0\.json", path))]
    for fence in sorted(fences, reverse=True):
        entries: list[Entry] = []
        for number in range(len(sizes)):
            try:
                text = stage.get(f"journal/{fence}-{number}.json") or b""
                # First, or a newer entry would pass for a torn one.
                for marked in msgspec.json.decode(text, type=list[_Marked]):
                    require_known(f"The unfinished run in {stage.folder.uri}", marked.format, FORMAT)
                more = _DECODER.decode(text)
            except msgspec.DecodeError:
                break
            staged = [entry.rows for entry in more if isinstance(entry, Batch | Done) and entry.rows]
            if any(sizes.get(file.path) != file.size for rows in staged for file in rows.files):
                break
            entries += more
        if entries:
            return entries
    return []
