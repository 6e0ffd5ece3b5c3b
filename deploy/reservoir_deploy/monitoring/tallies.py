"""What each table holds, followed from commit to commit.

Opening a Delta table lists its whole log, and each mark replays it. A tally reads only the commits since the
last look, or else the last checkpoint and the commits after it.
"""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial

import msgspec
from msgspec import field

from reservoir.errors import ReservoirError
from reservoir.lake.facts import Facts
from reservoir.lake.storage import Folder
from reservoir.naming import is_table_name
from reservoir.upkeep.delta_log import LOG, commit_path, written_at
from reservoir_deploy.monitoring.background import in_background
from reservoir_deploy.monitoring.look import Look

_FAR = 40  # commits, beyond which a checkpoint is quicker
_REMOTE_THREADS = 16
_KEPT_MARKS = ("reservoir/position/", "reservoir/seen/")


class Tally(msgspec.Struct, array_like=True):
    version: int = -1
    committed: float = 0  # when that version was, which also tells it from a re-created table's
    created: float = 0
    changed: float | None = None  # when rows last came or went, if that has been seen
    rows: int = 0
    marks: dict[str, tuple[int, float]] = field(default_factory=dict)  # each with when it last moved


class _Stats(msgspec.Struct, rename="camel"):
    num_records: int = 0


class _File(msgspec.Struct, rename="camel"):
    path: str
    data_change: bool = True
    stats: str | None = None

    @property
    def rows(self) -> int:
        return _decode_stats(self.stats).num_records if self.stats else 0


class _Mark(msgspec.Struct, rename="camel"):
    app_id: str
    version: int


class _Metadata(msgspec.Struct, rename="camel"):
    configuration: dict[str, str]
    created_time: int | None = None


class _Action(msgspec.Struct, rename="camel"):
    add: _File | None = None
    remove: _File | None = None
    txn: _Mark | None = None
    meta_data: _Metadata | None = None


class _Hint(msgspec.Struct):
    version: int


_decode_stats = msgspec.json.Decoder(_Stats).decode
_decode_commit = msgspec.json.Decoder(_Action).decode_lines
_CHECKPOINTED = ["add.path", "add.stats", "txn", "metaData.configuration", "metaData.createdTime"]


class Log:
    """One table's, read through the lake's own connection."""

    def __init__(self, lake: Folder, table: str) -> None:
        self._table, self._errors, self._files = table, (lake / table).errors, lake.filesystem

    def tally(self, known: Tally | None) -> Tally | None:
        """None if there is no table. `known` is used up."""
        with self._errors("read the log"):
            if known and self._time(known.version) == known.committed and self._advance(known):
                return known
            tally, sizes = self._checkpointed()
            self._advance(tally, sizes)
            return tally if tally.version >= 0 else None

    def added(self, tally: Tally, since: float, until: float) -> int:
        """The rows that came between two times."""
        with self._errors("read the log"):
            commits = (self._commit(version) for version, made in self._back(tally, since) if made <= until)
            return sum(
                one.add.rows for commit in commits for one in commit if one.add and one.add.data_change
            )

    def last_change(self, tally: Tally) -> float:
        """If the log holds no change of rows, the time at which it begins."""
        made = tally.committed
        with self._errors("read the log"):
            for version, made in self._back(tally, 0):
                if _changes_rows(self._commit(version)):
                    return made
        return made

    def _back(self, tally: Tally, since: float) -> Iterator[tuple[int, float]]:
        for version in range(tally.version, -1, -1):
            if (made := self._time(version)) is None or made < since:
                return
            yield version, made

    def _advance(self, tally: Tally, sizes: dict[str, int] | None = None) -> bool:
        """Without the `sizes` of its files, False if it has lost rows or is far behind."""
        first = tally.version + 1
        while (made := self._time(version := tally.version + 1)) is not None:
            commit = self._commit(version)
            if sizes is None and (
                any(one.remove and one.remove.data_change for one in commit)
                or (version == first and self._time(first + _FAR))
            ):
                return False
            self._apply(tally, commit, made, sizes)
            tally.version, tally.committed = version, made
            tally.changed = made if _changes_rows(commit) else tally.changed
        return True

    def _apply(self, tally: Tally, actions: list[_Action], made: float, sizes: dict[str, int] | None) -> None:
        for action in actions:
            if action.add and sizes is not None:
                sizes[action.add.path] = action.add.rows
            elif action.add and action.add.data_change:
                tally.rows += action.add.rows
            elif action.remove and sizes is not None:
                sizes.pop(action.remove.path, None)
            elif (mark := action.txn) and mark.app_id.startswith(_KEPT_MARKS):
                if tally.marks.get(mark.app_id, (None,))[0] != mark.version:
                    tally.marks[mark.app_id] = mark.version, made
            elif action.meta_data:
                Facts.read(action.meta_data.configuration, self._table)  # refuses a newer format
                tally.created = (action.meta_data.created_time or 0) / 1000
        if sizes is not None:
            tally.rows = sum(sizes.values())

    def _checkpointed(self) -> tuple[Tally, dict[str, int]]:
        import pyarrow as pa
        import pyarrow.parquet as pq

        tally, sizes = Tally(), dict[str, int]()
        if not self._files.get_file_info(f"{self._table}/{LOG}/_last_checkpoint").is_file:
            return tally, sizes
        tally.version = msgspec.json.decode(self._read(f"{LOG}/_last_checkpoint"), type=_Hint).version
        tally.committed = self._time(tally.version) or 0
        checkpoint = pa.BufferReader(self._read(f"{LOG}/{tally.version:020}.checkpoint.parquet"))
        rows = pq.ParquetFile(checkpoint).read(_CHECKPOINTED, use_threads=False)
        actions = msgspec.convert(rows.to_pylist(maps_as_pydicts="strict"), list[_Action])
        self._apply(tally, actions, tally.committed, sizes)
        return tally, sizes

    def _time(self, version: int) -> float | None:
        entry = self._files.get_file_info(f"{self._table}/{commit_path(version)}")
        return written_at(entry) if entry.is_file else None

    def _commit(self, version: int) -> list[_Action]:
        return _decode_commit(self._read(commit_path(version)))

    def _read(self, path: str) -> bytes:
        with self._files.open_input_file(f"{self._table}/{path}") as source:
            return bytes(source.read())


def _changes_rows(commit: list[_Action]) -> bool:
    return any(file and file.data_change for action in commit for file in (action.add, action.remove))


class Tallies(msgspec.Struct):
    of: dict[str, Tally]  # by table, those of rejects too
    problems: dict[str, str]  # of those that cannot be read


def read_tallies(look: Look) -> Tallies:
    lake, known = look.project.lake.folder, look.recall("tallies", Tally)
    names = sorted(one.base_name for one in lake.list() if not one.is_file and is_table_name(one.base_name))
    found = Tallies({}, {})

    def read(share: list[str]) -> None:
        for name in share:
            try:
                if tally := Log(lake, name).tally(known.get(name)):
                    found.of[name] = tally
                    _date_last_change(look, name, tally)
            except ReservoirError as error:
                found.problems[name] = str(error)

    threads = 1 if lake.local else min(_REMOTE_THREADS, len(names))
    for reading in [in_background(partial(read, names[number::threads])) for number in range(threads)]:
        reading.result()
    look.keep("tallies", found.of)
    return found


def _date_last_change(look: Look, name: str, tally: Tally) -> None:
    """It may lie far back, so it is sought only where it matters."""
    with suppress(KeyError):
        if tally.changed is None and look.project.settings.tables[name].freshness:
            tally.changed = Log(look.project.lake.folder, name).last_change(tally)
