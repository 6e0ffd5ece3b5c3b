"""One version of a table, which never changes."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property

import msgspec
import numpy as np
import pyarrow as pa
from deltalake import DeltaTable

from reservoir.errors import ReservoirError
from reservoir.lake.columns import Column
from reservoir.lake.facts import Facts
from reservoir.lake.marks import Marks
from reservoir.lake.rows import file_schema, widened
from reservoir.lake.storage import Folder

COLUMN = (
    "reservoir.column"  # a job's columns are told in Delta's schema, which can change along with the rows
)
_HARMLESS_FEATURES = {"timestampNtz", "v2Checkpoint", "vacuumProtocolCheck"}
_KEPT_BY_WRITING = {"appendOnly", "changeDataFeed", "invariants", "timestampNtz", "vacuumProtocolCheck"}
# Each table's last file list, for the whole process: programs often open a project for each query.
_LISTED: dict[tuple[str, str], tuple[int, pa.Table]] = {}
_MOST_LISTED = 32  # even a short one takes 200 kB
_FEW_REMOTE_MARKS = 16  # for these deltalake is quicker, since it fetches the log's files side by side


class Snapshot:
    def __init__(self, name: str, folder: Folder, handle: DeltaTable) -> None:
        """The snapshot owns `handle`, which nothing may refresh."""
        self.name = name
        self.folder = folder
        self.handle = handle
        self.version = handle.version()
        self.table_id = str(handle.metadata().id)
        self.facts = Facts.read(handle.metadata().configuration, name)
        if self.facts.job:
            told = (field.metadata[COLUMN] for field in handle.schema().fields if COLUMN in field.metadata)
            columns = tuple(msgspec.json.decode(column, type=Column) for column in told)
            self.facts = msgspec.structs.replace(self.facts, columns=columns or self.facts.columns)
        self._marks: dict[str, int | None] = {}
        self._logged = Marks({}, self.version)
        protocol = handle.protocol()
        features = set(protocol.reader_features or ()) - _HARMLESS_FEATURES
        if features or protocol.min_reader_version == 2:
            raise ReservoirError(
                f"Another program turned on {', '.join(sorted(features)) or 'column mapping'} in table {name}, "
                "so its files alone no longer say what it holds. Drop that Delta feature again."
            )

    def require_writable(self) -> None:
        """Refuse a table on which another program has laid duties that our commits would break."""
        protocol = self.handle.protocol()
        if protocol.min_writer_version <= 2:
            return
        duties = set(protocol.writer_features or ()) - _KEPT_BY_WRITING
        if any(key.startswith("delta.constraints.") for key in self.handle.metadata().configuration):
            duties.add("checkConstraints")
        if any(key.startswith("delta.") for field in self.handle.schema().fields for key in field.metadata):
            duties.add("rules for columns")
        if duties or protocol.min_writer_version not in (3, 4, 7):
            raised = ", ".join(sorted(duties)) or f"writer version {protocol.min_writer_version}"
            raise ReservoirError(
                f"Another program turned on {raised} in table {self.name}, which Reservoir's commits would "
                "break. The table can be read, and is not changed. Drop that Delta feature again."
            )

    def mark(self, key: str) -> int | None:
        """A number that was committed together with rows: the version of a Delta application id."""
        if key not in self._marks:
            with self.folder.errors("read the log"):
                self._marks[key] = self._read_mark(key)
        return self._marks[key]

    def _read_mark(self, key: str) -> int | None:
        if self.folder.local or len(self._marks) >= _FEW_REMOTE_MARKS:
            with suppress(FileNotFoundError):  # the log begins with a checkpoint that only deltalake reads
                self._logged = logged = self._logged.reaching(self.folder, key)
                return logged.found.get(key)
        return self.handle.transaction_version(key)

    @cached_property
    def files(self) -> pa.Table:
        """A row for each live file: path, size_bytes, num_records, partition._period, min.C and max.C."""
        version, files = _LISTED.get(key := (self.folder.uri, self.table_id), (None, None))
        if version != self.version:
            with self.folder.errors("read the log"):
                files = pa.table(self.handle.get_add_actions(flatten=True)).combine_chunks()
            if len(_LISTED) >= _MOST_LISTED:
                _LISTED.clear()
            _LISTED[key] = (self.version, files)
        return files

    @property
    def paths(self) -> list[str]:
        return list(self.files["path"].to_pylist())

    def numbered(self, rows: pa.Table, first: int) -> pa.Table:
        """A job may leave `_offset` out of a file, and it is then a row's number there."""
        if not self.facts.job or "_offset" in rows.column_names:
            return rows
        return rows.append_column("_offset", pa.array(np.arange(first, first + len(rows))))

    def row_groups(self, path: str, rows: int) -> Iterator[pa.Table]:
        """One file's rows, arranged for staging. Rewriting a damaged file would hide the damage, so it raises."""
        import pyarrow.parquet as pq

        schema, count = file_schema(self.facts.columns), 0
        with self.folder.errors(f"read {path}"), self.folder.filesystem.open_input_file(path) as source:
            parquet = pq.ParquetFile(source, page_checksum_verification=True, pre_buffer=False)
            for group in range(parquet.num_row_groups):
                part = parquet.read_row_group(group, use_threads=False)
                yield widened(self.numbered(part, count), schema)
                count += len(part)
        if count != rows:
            raise ReservoirError(
                f"{path} of table {self.name} holds {count:,} rows, but the log says {rows:,}. "
                f"Restore the file, then run `reservoir table verify {self.name}`."
            )
