"""Reads JSON records: the shape is learnt from all of them, and only then are rows built."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import pyarrow as pa

from reservoir.errors import ReservoirError
from reservoir_connectors.files.cells import distinct_names
from reservoir_connectors.files.json_records import Block, Record
from reservoir_connectors.files.json_shape import PastLimit, Samples, Shape, literal_kinds, string_kinds
from reservoir_connectors.files.limits import BATCH_BYTES
from reservoir_connectors.files.options import ReadOptions
from reservoir_connectors.files.profile import cell_kinds, observe
from reservoir_connectors.files.rules import Habits, Unsettled, note_absent_columns
from reservoir_connectors.files.spool import Spool
from reservoir_connectors.files.text import refusal

_BATCH_CELLS = 2**21  # sparse records take far more room as columns than as text


def typed_records(
    path: Path,
    blocks: Iterable[tuple[Block, list[Record]]],
    options: ReadOptions,
    known: pa.Schema,
    *,
    strings_are_cells: bool = False,
) -> Iterator[pa.RecordBatch]:
    """Where `strings_are_cells`, they may hold numbers and dates as people write them."""
    root = Shape()
    with Spool[Block]() as spool:
        for block, records in blocks:
            strings: Samples = []
            literals: Samples = []
            try:
                root.see(records, strings, literals)
            except PastLimit as error:
                raise refusal(path, block.line, f"here or soon after, {error}") from None
            if strings_are_cells:
                observe(strings, cell_kinds, options.null_values)
            else:
                _observe(root, strings, literals, options)
            spool.append(block, len(block.text))
        if root.types and not root.fields:
            raise ReservoirError(f"{path} holds only empty objects, so there is no column to store.")
        names = distinct_names(list(root.fields))
        usual = Habits.of(root.profiles(), options, "") if strings_are_cells else Habits(ReadOptions(), ".")
        _settle(path, root, options, usual, known, spool)
        step = max(1, _BATCH_CELLS // root.width())
        for records in _gathered(spool, min(step, root.width())):
            for start in range(0, len(records), step):
                columns = root.columns(records[start : start + step], options.null_values)
                yield pa.record_batch(list(columns), names)


def _gathered(blocks: Iterable[Block], least: int) -> Iterator[list[Record]]:
    """A block holds few wide records, and a batch costs some time for every column, so blocks are joined."""
    records: list[Record] = []
    size = 0
    for block in blocks:
        records += block.records()
        if (size := size + len(block.text)) >= BATCH_BYTES or len(records) >= least:
            yield records
            records, size = [], 0
    if records:
        yield records


def _observe(root: Shape, strings: Samples, literals: Samples, options: ReadOptions) -> None:
    """Strings are read as cells are only in the columns that `column.types` names."""
    asked = {id(root.fields[name].profile) for name in options.column_types if name in root.fields}
    observe([sample for sample in strings if id(sample[0]) in asked], cell_kinds, options.null_values)
    observe([sample for sample in strings if id(sample[0]) not in asked], string_kinds, options.null_values)
    observe(literals, literal_kinds, options.null_values)


def _settle(
    path: Path, root: Shape, options: ReadOptions, usual: Habits, known: pa.Schema, spool: Spool[Block]
) -> None:
    note_absent_columns(path, root.fields, options)
    habits = Habits(options, options.decimal_separator, options.date_order)
    types = dict(zip(known.names, known.types, strict=True))
    for name, field in root.fields.items():
        asked = options.column_types.get(name)
        try:
            field.settle(habits if asked and str in field.types else usual, types.get(name), asked)
        except Unsettled as doubt:
            raise refusal(path, _line_of(spool, name, doubt.value), doubt.about(name)) from None


def _line_of(spool: Spool[Block], key: str, text: str) -> int:
    for block in spool:
        for start, _, record in block.carefully():
            value = record.get(key)
            is_within = isinstance(value, dict | list) and repr(text) in repr(value)
            if is_within or value == text.encode() or str(value).lower() == text.lower():
                return block.line_at(block.text.decode(), start)
    return 1
