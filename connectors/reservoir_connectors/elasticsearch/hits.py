"""Search hits as Arrow columns."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from reservoir.avro.buffers import binary_array, joined
from reservoir.errors import ReservoirError
from reservoir.plain_json.decode import JsonDecoder
from reservoir.search_cluster.client import Client, segment
from reservoir.sources import Reject
from reservoir_connectors.elasticsearch.source_settings import SourceSettings, listed

_FRACTIONS = ("double", "float", "half_float", "scaled_float")
_ADDED = ("es-id", "es-index")


class HitReader:
    """The mapping keeps a column's type steady, though a page may hold only whole numbers in it."""

    def __init__(self, client: Client, index: str, settings: SourceSettings) -> None:
        self._index, self._renames = index, settings.fieldname_converter == "avro"
        mapping = client.call("GET", f"/{segment(index)}/_mapping")[index]["mappings"]
        if mapping.get("_source", {}).get("enabled") is False:
            raise ReservoirError(f"The index {index} does not keep its documents' `_source`. Leave it out.")
        cast = {f"_source.{path}": "json" for path in listed(settings.filters_json_cast)}
        mapped = dict(_types(mapping, "_source", cast, settings.dates_as_timestamps))
        # A document may hold what its mapping merely tolerates, such as "5" or an array for a number.
        self._decoders = [JsonDecoder(mapped | cast), JsonDecoder(cast)]

    def read(self, hits: Sequence[msgspec.Raw]) -> tuple[list[tuple[pa.Array, pa.RecordBatch]], list[Reject]]:
        """Groups of ids and rows, each of one type, and the hits that fit none."""
        groups: list[tuple[pa.Array, pa.RecordBatch]] = []
        errors: dict[int, str] = {}
        left = binary_array(*joined(hits))
        for decoder in self._decoders:
            if not len(left):
                return groups, []
            decoded = decoder.decode(left)
            groups += [(rows["_id"], self._rows(rows)) for _, rows in decoded.groups]
            left, errors = left.take(np.array(list(decoded.errors), np.int64)), decoded.errors
        return groups, [Reject(hit, why) for hit, why in zip(left.to_pylist(), errors.values(), strict=True)]

    def _rows(self, hits: pa.RecordBatch) -> pa.RecordBatch:
        has_fields = "_source" in hits.schema.names and pa.types.is_struct(hits["_source"].type)
        columns = (
            dict(zip(hits["_source"].type.names, hits["_source"].flatten(), strict=True))
            if has_fields
            else {}
        )
        for name, column in zip(_ADDED, (hits["_id"], pa.repeat(self._index, len(hits))), strict=True):
            while name in columns:
                name += "_"
            columns[name] = column
        rows = pa.StructArray.from_arrays(list(columns.values()), list(columns))
        return pa.RecordBatch.from_struct_array(rows.view(_renamed(rows.type)) if self._renames else rows)


def _types(mapping: Any, path: str, skipped: Any, dates: bool) -> Iterator[tuple[str, str]]:
    if path in skipped:
        return
    if mapping.get("type") in _FRACTIONS:
        yield path, "double"
    elif dates and mapping.get("type") == "date" and "format" not in mapping:
        yield path, "timestamp"
    for name, member in mapping.get("properties", {}).items():
        yield from _types(member, f"{path}.{name}", skipped, dates)


def _renamed(kind: pa.DataType) -> pa.DataType:
    """With the original connector's names, but for fields that would then share one."""
    if pa.types.is_list(kind):
        return pa.list_(_renamed(kind.value_type))
    if not pa.types.is_struct(kind):
        return kind
    names = [re.sub(r"[^a-zA-Z0-9]", "", re.sub(r"^(?![a-zA-Z])", "avro", name)) for name in kind.names]
    uses = Counter(names)
    return pa.struct(
        [
            (name if uses[name] == 1 else field.name, _renamed(field.type))
            for name, field in zip(names, kind, strict=True)
        ]
    )
