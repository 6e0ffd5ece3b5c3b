"""Messages that stand for one value: times, dates, decimals, wrapped scalars, and JSON."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from decimal import Context, DecimalException, Inexact, InvalidOperation
from functools import partial
from typing import Any, cast

import numpy as np
import pyarrow as pa
from google.protobuf import json_format
from google.protobuf.descriptor import Descriptor, FieldDescriptor
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message import DecodeError, Message
from google.protobuf.message_factory import GetMessageClass

from reservoir.avro.buffers import Vector, spans_of, values_of
from reservoir.avro.read_kernels import widen_decimals
from reservoir.avro.single_values import unscaled_text
from reservoir.errors import ReservoirError
from reservoir.plain_json.tape import fixed_width
from reservoir.protobuf.found import Batch, Column, Found

DECIMAL = "confluent.type.Decimal"
AS_JSON = ("google.protobuf.Struct", "google.protobuf.Value", "google.protobuf.ListValue")
_OPEN_DECIMAL = pa.decimal128(38, 18)  # for a field that declares no scale
_FIRST_SECOND, _LAST_SECOND, _LONGEST = -62_135_596_800, 253_402_300_799, 315_576_000_000

Converted = tuple[Vector, Vector]  # values, and which of them are valid


def _timestamps(seconds: Vector, nanos: Vector) -> Converted:
    valid = _within(seconds, _FIRST_SECOND, _LAST_SECOND) & _within(nanos, 0, 10**9 - 1)
    return seconds * 10**6 + nanos // 1000, valid


def _durations(seconds: Vector, nanos: Vector) -> Converted:
    valid = _within(seconds, -_LONGEST, _LONGEST) & (np.abs(nanos) < 10**9)
    return seconds * 10**6 + np.sign(nanos) * (np.abs(nanos) // 1000), valid


def _dates(year: Vector, month: Vector, day: Vector) -> Converted:
    months = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
    days = months.astype("datetime64[D]") + (day - 1).astype("timedelta64[D]")
    valid = _within(year, 1, 9999) & _within(month, 1, 12) & (days.astype("datetime64[M]") == months)
    return days.astype(np.int32), valid


def _times(hours: Vector, minutes: Vector, seconds: Vector, nanos: Vector) -> Converted:
    micros, valid = _timestamps(hours * 3600 + minutes * 60 + seconds, nanos)
    return micros, valid & _within(hours, 0, 23) & _within(minutes, 0, 59) & _within(seconds, 0, 59)


def _within(values: Vector, low: int, high: int) -> Vector:
    return np.logical_and(values >= low, values <= high)


_TIMES: dict[str, tuple[list[str], pa.DataType, Callable[..., Converted]]] = {
    "google.protobuf.Timestamp": (["seconds", "nanos"], pa.timestamp("us", "UTC"), _timestamps),
    "google.protobuf.Duration": (["seconds", "nanos"], pa.duration("us"), _durations),
    "google.type.Date": (["year", "month", "day"], pa.date32(), _dates),
    "google.type.TimeOfDay": (["hours", "minutes", "seconds", "nanos"], pa.time64("us"), _times),
}


def as_one_value(field: FieldDescriptor, parts: Column, path: str, given: str | None) -> Column:
    """The column of a message field, from the struct of its `parts`. `given` is its entry in `columns`."""
    assert field.message_type
    name, members = field.message_type.full_name, [(each.name, each.type) for each in parts.type]
    if name in _TIMES and parts.type.names == _TIMES[name][0]:
        if all(pa.types.is_signed_integer(kind) for _, kind in members):
            return Column(_TIMES[name][1], partial(_read_times, name, parts, path))
    elif re.fullmatch(r"google\.protobuf\.\w+Value", name) and parts.type.names == ["value"]:
        return Column(members[0][1], lambda batch, found: parts.read(batch, found).flatten()[0])
    elif name == DECIMAL and members[::2] == [("value", pa.binary()), ("scale", pa.int32())]:
        kind = _decimal_type(field, path, given)
        return Column(kind, partial(_read_decimals, kind, parts, path))
    return parts


def _read_times(name: str, parts: Column, path: str, batch: Batch, found: Found) -> pa.Array:
    names, kind, convert = _TIMES[name]
    structs = parts.read(batch, found)
    members = map(structs.field, names)
    values, valid = convert(
        *(values_of(each, f"i{each.type.byte_width}").astype(np.int64) for each in members)
    )
    reason = f'the {name} is incomplete or out of range; give it the type "json" in `columns` to keep it'
    batch.fail(found.roots[found.present & ~valid], path, reason)
    return fixed_width(kind, values, found.present)


def _decimal_type(field: FieldDescriptor, path: str, given: str | None) -> pa.DataType:
    if given == "string":
        return pa.string()
    if given is None:
        declared = _parameters(field)
        scale, precision = declared.get("scale", ""), declared.get("precision", "")
        if not scale.isdecimal():
            return _OPEN_DECIMAL
        is_wide = max(int(scale), int(precision) if precision.isdecimal() else 0) > 38
        return pa.string() if is_wide else pa.decimal128(38, int(scale))
    sizes = re.fullmatch(r"decimal\( *([0-9]{1,2}) *, *([0-9]{1,2}) *\)", given)
    if not sizes or not max(int(sizes[2]), 1) <= int(sizes[1]) <= 38:
        raise ReservoirError(
            f"`columns` gives the decimal `{path}` the type `{given}`. Use string, or decimal(p,s) of up to 38 digits."
        )
    return pa.decimal128(int(sizes[1]), int(sizes[2]))


def _parameters(field: FieldDescriptor) -> dict[str, str]:
    """Those of the option `confluent.field_meta`."""
    with suppress(KeyError, AttributeError, DecodeError):
        assert field.containing_type
        extension: Any = field.containing_type.file.pool.FindExtensionByName("confluent.field_meta")
        options = GetMessageClass(extension.containing_type).FromString(
            field.GetOptions().SerializeToString()
        )
        return dict(options.Extensions[extension].params)
    return {}


def _read_decimals(kind: pa.DataType, parts: Column, path: str, batch: Batch, found: Found) -> pa.Array:
    structs = parts.read(batch, found)
    digits, scales = structs.field("value"), values_of(structs.field("scale"), np.int32)
    if kind == pa.string():
        texts = [_decimal_text(*each) for each in zip(digits.to_pylist(), scales.tolist(), strict=True)]
        batch.fail(found.roots[np.equal(np.array(texts, object), "")], path, "the decimal is absurdly long")
        return pa.array(texts, kind, mask=~found.present)
    words, fits = np.zeros((len(structs), 2), np.int64), np.zeros(len(structs), bool)
    for scale in np.unique(scales[_within(scales, 0, kind.scale)]).tolist():
        chosen = np.flatnonzero(scales == scale)
        words[chosen], fits[chosen] = _rescaled(digits.take(chosen), scale, kind)
    exact = Context(prec=kind.precision, traps=[Inexact, InvalidOperation])
    for slot in np.flatnonzero(~_within(scales, 0, kind.scale)):  # rare, and most of them fit no column
        with suppress(DecimalException):
            number = exact.create_decimal(_decimal_text(digits[slot].as_py(), int(scales[slot])))
            number = exact.quantize(number, exact.scaleb(1, -kind.scale))
            words[slot], fits[slot] = values_of(pa.array([number], kind), np.int64), True
    reason = (
        f"the value does not fit decimal({kind.precision},{kind.scale}); "
        'give it another decimal type, or "string", in `columns`'
    )
    batch.fail(found.roots[found.present & ~fits], path, reason)
    return fixed_width(kind, words, found.present)


def _decimal_text(digits: bytes, scale: int) -> str:
    with suppress(ValueError, DecimalException):
        return unscaled_text(digits, scale)
    return ""


def _rescaled(digits: pa.Array, scale: int, kind: pa.DataType) -> Converted:
    highest = 10 ** (kind.precision - kind.scale + scale) - 1
    limits = np.array([list(each.to_bytes(16, "little", signed=True)) for each in (highest, -highest)])
    faults, raw = np.zeros(len(digits), np.int64), np.empty(len(digits) * 16, np.uint8)
    widen_decimals(faults, 0, *spans_of(digits), limits, raw)
    written = fixed_width(pa.decimal128(38, scale), raw, faults == 0)
    return values_of(written.cast(kind), np.int64).reshape(-1, 2), faults == 0


def as_json(message: Descriptor, path: str) -> Column:
    """Protobuf's own JSON, made value by value, for what no Arrow type can hold."""
    return Column(pa.string(), partial(_read_json, GetMessageClass(message), path))


def _read_json(kind: type[Message], path: str, batch: Batch, found: Found) -> pa.Array:
    assert found.slots is not None
    written = {slot: bytearray() for slot in np.flatnonzero(found.present).tolist()}
    for slot, start, size in zip(
        found.slots.tolist(), found.values.tolist(), found.sizes.tolist(), strict=True
    ):
        written[slot] += batch.data[start : start + size].tobytes()
    texts: list[str | None] = [None] * len(found.present)
    for slot, raw in written.items():
        try:
            value = json_format.MessageToDict(
                kind.FromString(bytes(raw)),
                always_print_fields_with_no_presence=True,
                preserving_proto_field_name=True,
                descriptor_pool=cast(DescriptorPool, kind.DESCRIPTOR.file.pool),
            )
            texts[slot] = json.dumps(value, ensure_ascii=False, separators=(",", ":"), sort_keys=True)
        except (DecodeError, json_format.Error, TypeError, ValueError, RecursionError) as error:
            batch.fail(found.roots[slot : slot + 1], path, f"it cannot be read as JSON: {error}")
    return pa.array(texts, pa.string())
