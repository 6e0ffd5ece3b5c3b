"""Records as the lines of a bulk request."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reservoir.arrays import present
from reservoir.avro.buffers import Vector
from reservoir.bad_records import BadRecords, refuse
from reservoir.records import Records
from reservoir_connectors.converters.columns import merged, pick
from reservoir_connectors.converters.connect_types import is_text, usual_type
from reservoir_connectors.converters.java_text import to_text
from reservoir_connectors.converters.json_text import JsonWriter, from_json
from reservoir_connectors.converters.texts import TEXT, Joiner, listed
from reservoir_connectors.elasticsearch.sink_settings import SinkSettings
from reservoir_connectors.transforms.headers import last_header

_LONGEST_ID = 512
_TIME = "@timestamp"


@dataclass(frozen=True)
class _DocumentWriter(JsonWriter):
    compact_maps: bool = True

    def write(self, column: pa.Array) -> pa.Array:
        """Milliseconds are a number, as in the original's indices. The server would misread other units."""
        if pa.types.is_timestamp(column.type) and column.type.unit == "ms":
            return column.view(pa.int64()).cast(TEXT)
        return super().write(column)

    def _map(self, entries: pa.Array) -> pa.Array:
        pairs = entries.flatten()
        if self.compact_maps and is_text(usual_type(pairs.type[0].type)):
            return super()._map(entries)
        return listed(
            entries,
            self.write(pa.StructArray.from_arrays(pairs.flatten(), ["key", "value"])),
            ("[", ",", "]"),
        )


def bulk_items(
    records: Records, versions: Vector, id_suffix: str, settings: SinkSettings
) -> tuple[pa.Array, pa.Array]:
    """Each record's id, and its one or two lines. Raises `BadRecords`."""
    by_position = settings.ignores_keys(records.topic)
    ids = _positions(records, id_suffix) if by_position else _keys(records.key, len(records))
    writer = _DocumentWriter("number", "iso", compact_maps=settings.compact_map_entries)
    documents, kept = _documents(records, writer, settings), present(records.value)
    verb = "create" if settings.streams else "update" if settings.write_method == "upsert" else "index"
    lines = Joiner(ids).add(
        pc.if_else(kept, f'{{"{verb}":{{"_id":', '{"delete":{"_id":').cast(TEXT), writer.write(ids)
    )
    if verb == "index":
        numbers = (
            _header(records, settings.external_version_header)
            if settings.external_version_header
            else versions
        )
        lines.add(',"version_type":"external_gte","version":', pa.array(numbers).cast(TEXT))
    lines.add("}}\n")
    before, after = ('{"doc_as_upsert":true,"doc":', "}\n") if verb == "update" else ("", "\n")
    return ids, lines.add(before, documents, after, where=kept).finish()


def _positions(records: Records, suffix: str) -> pa.Array:
    """By the topic that was read, since a transform may send two topics to one index."""
    assert records.place and records.offset is not None
    start = f"{records.place.topic}+{records.place.partition}+"
    return Joiner(records.offset).add(start, records.offset.cast(TEXT), suffix).finish()


def _keys(keys: pa.Array | None, count: int) -> pa.Array:
    keys = pa.nulls(count) if keys is None else keys
    refuse(~present(keys), "The record has no key to be the document's id. Set `key.ignore` to `true`.")
    if isinstance(keys.type, pa.JsonType):
        typed = from_json(keys)
        if typed.errors:
            raise BadRecords(typed.errors)
        ids = merged(count, [(part.indices, _scalar_or_json(part.column)) for part in typed.parts])
    else:
        ids = _scalar_or_json(keys)
    sizes = np.asarray(pc.binary_length(ids).fill_null(0))
    refuse((sizes == 0) | (sizes > _LONGEST_ID), f"A document's id must have 1 to {_LONGEST_ID} bytes.")
    return ids


def _scalar_or_json(keys: pa.Array) -> pa.Array:
    if pa.types.is_struct(keys.type) and keys.type.num_fields == 1:
        return _scalar_or_json(keys.flatten()[0])
    return JsonWriter("number").write(keys) if pa.types.is_nested(keys.type) else to_text(keys).cast(TEXT)


def _documents(records: Records, writer: JsonWriter, settings: SinkSettings) -> pa.Array:
    documents = writer.write(records.value)
    is_object = pc.match_substring_regex(documents, r"^\s*\{").fill_null(True).to_numpy(zero_copy_only=False)
    hint = " If it is JSON, set `value.converter` to JsonConverter." if is_text(records.value.type) else ""
    refuse(~is_object, f"The value has no fields, so it is not a document.{hint}")
    return (
        _timed(records, documents, writer, settings.data_stream_timestamp_field)
        if settings.streams
        else documents
    )


def _timed(records: Records, documents: pa.Array, writer: JsonWriter, fields: tuple[str, ...]) -> pa.Array:
    """Give `@timestamp` to each document that lacks it."""
    values = records.value
    if isinstance(values.type, pa.JsonType):
        parts = [(part.indices, part.column) for part in from_json(values).parts]
    else:
        parts = [(np.arange(len(values)), values)]
    pieces = []
    for indices, part in parts:
        names, own = getattr(part.type, "names", ()), pick(documents, indices)
        if _TIME not in names:
            assert records.timestamp is not None
            times = [writer.write(pc.struct_field(part, [name])) for name in fields if name in names]
            time = pc.coalesce(*times, pick(records.timestamp, indices).cast(TEXT))
            rest = pc.replace_substring_regex(own, r"^\s*\{", "")
            goes_on = ~pc.match_substring_regex(rest, r"^\s*\}").to_numpy(zero_copy_only=False)
            own = Joiner(own).add(f'{{"{_TIME}":', time).add(",", where=goes_on).add(rest).finish()
        pieces.append((indices, own))
    return merged(len(values), pieces)


def _header(records: Records, name: str) -> Vector:
    texts = last_header(records, name)[1]
    digits = pc.match_substring_regex(texts, r"^[0-8]?[0-9]{1,18}$").fill_null(False)
    refuse(~digits.to_numpy(zero_copy_only=False), f"The header {name} does not hold a version, in digits.")
    return np.asarray(texts.cast(pa.string()).cast(pa.int64()))
