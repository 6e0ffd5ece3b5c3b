"""Files' rows in the shape that the topic's own records would have."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import TypeAlias

import numpy as np
import pyarrow as pa

from reservoir.erasure.excluding import Exclusion
from reservoir.errors import ReservoirError, StackStopped
from reservoir.lake.columns import Columns, merge
from reservoir.lake.periods import Numbers
from reservoir.lake.rows import Rows, merge_all
from reservoir.lake.types import STORED_AS, describe, written_schema
from reservoir.naming import table_settings
from reservoir.persist.decoding import TopicDecoder
from reservoir.project import Project
from reservoir.registry.readers import open_reader

Part: TypeAlias = pa.RecordBatch | pa.BinaryArray  # rows, or lines of JSON that are each a record's value


class Converter:
    def __init__(self, project: Project, table: str, topic: str, columns: Columns) -> None:
        given = table_settings(project.settings, table).columns
        self._exclusion = Exclusion(project, table)
        self._registered: list[tuple[Columns, int, Columns]] = []  # a schema's shape, its id and its fields
        with suppress(StackStopped):
            registry, subject = project.registry, f"{topic}-value"
            for schema in registry.versions(subject).values() if registry.latest(subject) else ():
                told = open_reader(schema, given).announced()
                self._registered.append((describe(told), schema.id, describe(told, schema.id)))
            if not (columns or self._registered):  # only the topic's records can tell its types
                decoder = TopicDecoder(project, topic, table, None)
                columns = merge_all(
                    (), [rows for each in decoder.sample() for rows in decoder.decode(each).rows]
                )
        self._exclusion.learn([fields for _, _, fields in self._registered])
        if self._registered:
            columns = merge(columns, self._registered[-1][2])
            # JSON writes a time as a number, and may leave the point out of a double.
            kinds = {field.label: field.type.kind for field in self._registered[-1][2]}
            given = {label: kind for label, kind in kinds.items() if kind in ("timestamp", "double")} | given
        self._given = given
        types = {label: STORED_AS[kind] for label, kind in given.items() if kind in STORED_AS}
        self.known = pa.schema(types | {field.name: field.type for field in written_schema(columns)})

    def convert(self, origin: str, parts: Iterable[Part]) -> Iterator[Rows]:
        """One file's rows, whose `_offset` is their number in it."""
        done = 0
        for part in parts:
            for numbers, batch in self._groups(origin, part, done):
                yield self._rows(origin, batch, numbers + done)
            done += len(part)

    def _groups(self, origin: str, part: Part, done: int) -> list[tuple[Numbers, pa.RecordBatch]]:
        if isinstance(part, pa.RecordBatch):
            return [(np.arange(len(part)), part)] if len(part) else []
        from reservoir.plain_json.decode import JsonDecoder

        decoded = JsonDecoder(self._given).decode(part)
        for index, reason in decoded.errors.items():
            why = "" if self._exclusion else f": {reason.rstrip('.')}"  # it may quote an excluded field
            raise ReservoirError(
                f"Record {done + index + 1:,} of {origin} cannot be stored{why}. Correct the file or the table's "
                "`columns`, or move the file away. Nothing was loaded."
            )
        return decoded.groups

    def _rows(self, origin: str, batch: pa.RecordBatch, numbers: Numbers) -> Rows:
        fields = describe(batch.schema)
        system = {"_offset": pa.array(numbers, pa.int64()), "_deleted": pa.repeat(False, len(batch))}
        for shape, schema_id, registered in self._registered:
            if [(one.label, one.type) for one in shape] == [(one.label, one.type) for one in fields]:
                fields, system["_schema_id"] = registered, pa.repeat(schema_id, len(batch))
                break
        self._exclusion.prove([fields, *(each for _, _, each in self._registered)])
        try:
            return self._exclusion.rows(Rows.convert(fields, batch.columns, system))
        except pa.ArrowInvalid as error:
            raise ReservoirError(f"{origin} has a value that no table can hold: {error}.") from None


def placed(rows: Rows, partition: int, offsets: Numbers) -> Rows:
    """The rows at these offsets, without those whose offset is -1."""
    system = {**rows.system, "_partition": pa.repeat(partition, len(rows)), "_offset": pa.array(offsets)}
    if (kept := offsets >= 0).all():
        return Rows(rows.fields, rows.values, system)
    system = {name: values.filter(kept) for name, values in system.items()}
    return Rows(rows.fields, [values.filter(kept) for values in rows.values], system)


def offsets_of(rows: Rows) -> Numbers:
    return np.asarray(rows.system["_offset"])
