"""Rows on their way into a table, and their arrangement under its columns."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import pyarrow as pa

from reservoir.lake.columns import SYSTEM_NAMES, Columns, Type, merge
from reservoir.lake.types import INSTANT, entries, stored_type, to_stored, with_fields, with_items

HEADERS = pa.list_(pa.struct([("key", pa.string()), ("value", pa.binary())]))
POSITION = ("_epoch", "_partition", "_offset")
_SYSTEM_TYPES = [pa.int64()] * 3 + [INSTANT, pa.binary(), HEADERS, pa.int64(), pa.bool_(), pa.string()]
SYSTEM = pa.schema(zip(SYSTEM_NAMES, _SYSTEM_TYPES, strict=True))


@dataclass(frozen=True)
class Rows:
    """Rows of one writer schema, in stored types. They fit any table into which `fields` is merged."""

    fields: Columns
    values: list[pa.Array]  # one for each field
    system: Mapping[str, pa.Array]  # system columns that are left out are null

    @classmethod
    def convert(cls, fields: Columns, values: Iterable[pa.Array], system: Mapping[str, pa.Array]) -> "Rows":
        stored = [to_stored(column, field.type) for column, field in zip(values, fields, strict=True)]
        return cls(fields, stored, system)

    def __len__(self) -> int:
        return len(self.system["_offset"])

    @property
    def nbytes(self) -> int:
        arrays = [*self.values, *self.system.values()]
        return sum(array.get_total_buffer_size() + 512 for array in arrays)


def merge_all(columns: Columns, batches: Iterable[Rows]) -> Columns:
    """Merge in the order of schema ids, so that the order of arrival does not matter."""
    writers: list[Columns] = []
    for rows in batches:
        if rows.fields not in writers:
            writers.append(rows.fields)
    for fields in sorted(writers, key=lambda fields: min(fields[0].schema_ids) if fields else 0):
        columns = merge(columns, fields)
    return columns


def table_schema(columns: Columns) -> pa.Schema:
    return pa.schema([*((column.name, stored_type(column.type)) for column in columns), *SYSTEM])


def file_schema(columns: Columns) -> pa.Schema:
    """Delta keeps a partition column in the log, not in the files."""
    return pa.schema(list(table_schema(columns))[:-1])


def arrange(rows: Rows, columns: Columns, epoch: int | None = None) -> pa.RecordBatch:
    """The rows as they lie in a file: under the table's columns, and without `_period`."""
    system = dict(rows.system)
    if epoch is not None:
        system["_epoch"] = pa.repeat(pa.scalar(epoch, pa.int64()), len(rows))
    arrays = _placed(rows.values, rows.fields, columns, len(rows))
    for field in list(SYSTEM)[:-1]:
        arrays.append(system[field.name] if field.name in system else pa.nulls(len(rows), field.type))
    return pa.RecordBatch.from_arrays(arrays, [*(column.name for column in columns), *SYSTEM_NAMES[:-1]])


def widened(rows: pa.Table, schema: pa.Schema) -> pa.Table:
    """Arranged rows, with nulls for the columns and nested fields that `schema` has gained since."""
    return pa.concat_tables([schema.empty_table(), rows], promote_options="permissive")


def _placed(values: list[pa.Array], fields: Columns, columns: Columns, length: int) -> list[pa.Array]:
    numbers = {field.label: number for number, field in enumerate(fields)}
    arrays = []
    for column in columns:
        named = (numbers[name] for name in column.written if name in numbers)
        number = next((number for number in named if column.takes(fields[number])), None)
        if number is None:
            arrays.append(pa.nulls(length, stored_type(column.type)))
        else:
            arrays.append(_reshaped(values[number], fields[number].type, column.type))
    return arrays


def _reshaped(values: pa.Array, written: Type, stored: Type) -> pa.Array:
    if stored.kind == "struct":
        children = [values.field(number) for number in range(len(written.fields))]
        return with_fields(values, _placed(children, written.fields, stored.fields, len(values)), stored)
    if not (written.item and stored.item):
        return values
    keys, items = entries(values)
    if written.key and stored.key:
        keys = _reshaped(keys, written.key, stored.key)
    return with_items(values, _reshaped(items, written.item, stored.item), keys)
