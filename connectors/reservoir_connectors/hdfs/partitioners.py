"""Which folder a record belongs in, under its topic's."""

import re
import time
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reservoir.arrays import present
from reservoir.avro.buffers import Vector
from reservoir.bad_records import BadRecords, refuse
from reservoir.records import Records
from reservoir_connectors.converters.columns import merged
from reservoir_connectors.converters.connect_types import is_text
from reservoir_connectors.converters.java_text import to_text
from reservoir_connectors.converters.json_text import from_json
from reservoir_connectors.hdfs.sink_settings import SinkSettings
from reservoir_connectors.transforms.java_dates import PER_SECOND, format_times, ticks_of, zone_offsets

_UNSAFE = re.compile(r"[\x00-\x1f\x7f%/:=\\#?*\"'\[\]^{]")  # Hive escapes the same
_TOPIC = re.compile(r"(?!\.\.?$)[\w.-]{1,249}", re.ASCII)
_LONGEST_NAME = 255


def folders(records: Records, times: Vector, settings: SinkSettings) -> tuple[list[str], Vector]:
    """The distinct folders, and the index of each record's among them."""
    assert records.place
    if not _TOPIC.fullmatch(records.topic):  # a transform may have taken it from the record
        refuse(np.ones(len(records), bool), f"No topic's folder can be named {records.topic!r}.")
    if settings.pattern:
        moments = pa.array(rounded_down(times, settings.partition_duration_ms, settings.zone))
        coded = format_times(moments, settings.pattern, settings.zone, joda=True).dictionary_encode()
        return [name.strip("/") for name in coded.dictionary.to_pylist()], np.asarray(coded.indices)
    if settings.partitioner == "FieldPartitioner":
        parts = [_pairs(records, name) for name in settings.partition_field_name]
        coded = pc.binary_join_element_wise(*parts, "/").dictionary_encode()
        return coded.dictionary.to_pylist(), np.asarray(coded.indices)
    return [f"partition={records.place.partition}"], np.zeros(len(records), np.int32)


def times_of(records: Records, settings: SinkSettings) -> Vector:
    """Each record's time, in milliseconds since 1970."""
    if not settings.pattern or settings.extractor == "Wallclock":
        return np.full(len(records), int(time.time() * 1000))
    if settings.extractor == "Record":
        column = pa.nulls(len(records)) if records.timestamp is None else records.timestamp
        what, times = "The record's timestamp", _milliseconds(column)
    else:
        what = f"Field {settings.timestamp_field}"
        times = _field(records.value, settings.timestamp_field, _milliseconds)
    refuse(~present(times), f"{what} is null, so the record has no folder.")
    return np.asarray(times)


def rounded_down(times: Vector, step_ms: int, zone: str) -> Vector:
    """Steps are counted on the zone's clocks, so that a day starts at its midnight."""
    if step_ms <= 0:
        return times
    ahead = zone_offsets(times // 1000, zone) * 1000
    local = (times + ahead) // step_ms * step_ms
    return np.asarray(local - zone_offsets((local - ahead) // 1000, zone) * 1000)


def _milliseconds(column: pa.Array) -> pa.Array:
    if is_text(column.type):
        column = _iso_times(column)
    if pa.types.is_timestamp(column.type) or pa.types.is_date32(column.type):
        ticks, unit = ticks_of(column)
        return pa.array(
            ticks * 1000 if unit == "s" else ticks // (PER_SECOND[unit] // 1000), mask=~present(column)
        )
    if pa.types.is_integer(column.type) or pa.types.is_null(column.type):
        return column.cast(pa.int64())
    raise BadRecords(f"The field in `timestamp.field` is {column.type}, not a time.")


def _iso_times(texts: pa.Array) -> pa.Array:
    """A time without a zone is in UTC."""
    for pattern, replacement in [
        (r"^([\d-]{10})$", r"\1T00"),
        (r"([T ][\d:.]+)$", r"\1Z"),
        (r"(\.\d{3})\d+", r"\1"),
    ]:
        texts = pc.replace_substring_regex(texts, pattern, replacement)
    try:
        return texts.cast(pa.timestamp("ms", "UTC"))
    except pa.ArrowInvalid:
        raise BadRecords("The field in `timestamp.field` is not a time in ISO 8601.") from None


def _pairs(records: Records, name: str) -> pa.Array:
    coded = _field(records.value, name, to_text).fill_null("null").dictionary_encode()
    pairs = [f"{_escaped(name)}={_escaped(text)}" for text in coded.dictionary.to_pylist()]
    too_long = np.array([len(pair.encode()) > _LONGEST_NAME for pair in pairs])
    refuse(too_long[np.asarray(coded.indices)], f"Field {name} is too long for a folder's name.")
    return pa.array(pairs).take(coded.indices)


def _escaped(text: str) -> str:
    return _UNSAFE.sub(lambda sign: f"%{ord(sign[0]):02X}", text)


def _field(column: pa.Array, path: str, convert: Callable[[pa.Array], pa.Array]) -> pa.Array:
    """A field by its name, or else by a path with dots. In JSON, its type may differ between records."""
    if isinstance(column.type, pa.JsonType):
        typed = from_json(column)
        if typed.errors:
            raise BadRecords(typed.errors)
        return merged(
            len(column), [(part.indices, _member(part.column, path, convert)) for part in typed.parts]
        )
    return _member(column, path, convert)


def _member(column: pa.Array, path: str, convert: Callable[[pa.Array], pa.Array]) -> pa.Array:
    for name in [path] if path in getattr(column.type, "names", ()) else path.split("."):
        if name not in getattr(column.type, "names", ()):
            raise BadRecords(f"The value has no field {path}.")
        column = pc.struct_field(column, [name])
    return convert(column)
