"""Converts one value at a time, for defaults and the few types that Arrow cannot hold.

A value that does not fit raises ValueError.
"""

import struct
from decimal import MAX_EMAX, MAX_PREC, MIN_EMIN, Context, Decimal
from typing import Any

from reservoir.avro.schema import NO_DEFAULT, Node

MAX_DIGITS = 150_000  # above PostgreSQL's numeric; the time to convert grows with the square of this
_EXACT = Context(prec=MAX_PREC, Emax=MAX_EMAX, Emin=MIN_EMIN, traps=[])


def _check(condition: object, cause: str = "the value does not match the schema") -> None:
    if not condition:
        raise ValueError(cause)


def _long(value: int, bits: int = 64) -> bytes:
    _check(-(1 << bits - 1) <= value < 1 << bits - 1, f"{value} does not fit in {bits} bits")
    rest, out = value << 1 ^ value >> 63, bytearray()
    while rest > 0x7F:
        out.append(rest & 0x7F | 0x80)
        rest >>= 7
    return bytes([*out, rest])


def _split_int(raw: bytes) -> tuple[int, bytes]:
    value = 0
    for index, byte in enumerate(raw[:5]):
        value |= (byte & 0x7F) << 7 * index
        if byte < 0x80 and value < 2**32:
            return value >> 1 ^ -(value & 1), raw[index + 1 :]
    raise ValueError("malformed int")


def _sized(raw: bytes) -> bytes:
    return _long(len(raw)) + raw


def decimal_text(node: Node, raw: bytes) -> str:
    """Every digit of a decimal or big-decimal, in a form that also keeps its scale."""
    scale = node.scale
    if node.logical == "big-decimal":
        size, rest = _split_int(raw)
        raw = rest[:size]
        scale, rest = _split_int(rest[size:])
        _check(size >= 0 and not rest)
    return unscaled_text(raw, scale)


def unscaled_text(raw: bytes, scale: int) -> str:
    """The same, from big-endian digits. Raises ValueError if they are absurdly many."""
    unscaled = int.from_bytes(raw, signed=True)
    _check(unscaled.bit_length() <= MAX_DIGITS * 10 // 3)
    number = Decimal(unscaled).scaleb(-scale, _EXACT)
    return f"{number:f}" if 0 <= scale <= 100 + 3 * len(raw) else str(number)


def decimal_bytes(node: Node, text: str) -> bytes:
    """The reverse of `decimal_text`."""
    number = _EXACT.create_decimal(text)
    _check(number.is_finite(), f"{text!r:.80} is not a finite number")
    scale = node.scale if node.logical == "decimal" else -int(number.as_tuple().exponent)
    shifted = number.scaleb(scale, _EXACT)
    most = min(node.precision or MAX_DIGITS, MAX_DIGITS)
    fits = not shifted or (shifted.adjusted() < most and shifted == shifted.to_integral_value())
    _check(fits, f"{text!r:.80} does not fit in {most} digits with {scale} after the point")
    unscaled = int(shifted)
    raw = unscaled.to_bytes(node.size or max(unscaled, ~unscaled).bit_length() // 8 + 1, signed=True)
    return raw if node.logical == "decimal" else _sized(raw) + _long(scale, 32)


def encode_json(node: Node, value: Any, labelled: bool) -> bytes:
    """The Avro bytes of parsed JSON.

    If `labelled`, a union of several types is an object that names its branch. If not, as in a default, the
    first branch that fits is taken.
    """
    try:
        return _encode(node, value, labelled)
    except (RecursionError, OverflowError) as error:
        raise ValueError("the value is too large or nests too deeply") from error


def _encode(node: Node, value: Any, labelled: bool) -> bytes:
    if node.kind == "recursive":
        node = node.inner
    match node.kind, value:
        case "union", _:
            return _encode_union(node, value, labelled)
        case "record", dict():
            _check(not labelled or value.keys() <= {each.name for each in node.fields})
            out = bytearray()
            for each in node.fields:
                given = value.get(each.name, each.default)
                _check(given is not NO_DEFAULT, f"`{each.name}` is missing")
                out += _encode(each.node, given, labelled and each.name in value)
            return bytes(out)
        case "map", dict():
            items = [{"key": key, "value": item} for key, item in value.items()]
        case "array", list():
            items = value
        case _:
            return _encode_scalar(node, value)
    body = b"".join([_encode(node.inner, item, labelled) for item in items])
    return (_long(len(items)) + body if items else b"") + b"\0"


def _encode_union(node: Node, value: Any, labelled: bool) -> bytes:
    if labelled and value is not None:
        index = node.value_branch
        if index is None:
            _check(isinstance(value, dict) and len(value) == 1 and value.keys() <= node.labels.keys())
            [(label, value)] = value.items()
            index = node.labels[label]
        return _long(index) + _encode(node.branches[index], value, labelled)
    for index, branch in enumerate(node.branches):
        try:
            return _long(index) + _encode(branch, value, labelled)
        except ValueError:
            continue
    raise ValueError(f"{value!r:.80} fits no branch of the union")


def _encode_scalar(node: Node, value: Any) -> bytes:
    match node.kind, value:
        case "null", None:
            return b""
        case "boolean", bool():
            return bytes([value])
        case _, bool():
            pass
        case "int" | "long", int():
            return _long(value, node.type.bit_width)
        case "float" | "double", int() | float() | "NaN" | "Infinity" | "-Infinity":
            return struct.pack("<f" if node.kind == "float" else "<d", float(value))
        case "string" | "bytes", str():
            return _sized(value.encode("utf-8" if node.kind == "string" else "latin-1"))
        case "fixed", str() if len(value) == node.size:
            return value.encode("latin-1")
        case "enum", str() if value in node.symbols:
            return _long(node.symbols.index(value))
    raise ValueError(f"{value!r:.80} is not a valid {node.name or node.kind}")
