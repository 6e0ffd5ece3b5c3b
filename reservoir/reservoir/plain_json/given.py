"""The types that `[tables.T] columns` can give a field. None rounds or cuts a value to make it fit."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from reservoir.avro.buffers import Vector
from reservoir.errors import ReservoirError, suggestion
from reservoir.plain_json.literals import DAY, read_decimals, read_times
from reservoir.plain_json.scalars import BOOLEAN, DIGITS, DOUBLE, INTEGER, STRING
from reservoir.plain_json.tape import Tape, fixed_width

_NUMBER = INTEGER | DIGITS
_FIRST_MICRO, _END_MICRO = -719_162 * DAY, 2_932_897 * DAY  # the years 1 to 9999


@dataclass(frozen=True)
class Given:
    name: str
    takes: str
    read: Callable[[Tape, Vector], pa.Array]  # gives null for a value that does not fit


def given_types(columns: Mapping[str, str]) -> dict[str, Given]:
    for path in columns:
        if inner := next((other for other in columns if other.startswith(f"{path}.")), None):
            raise ReservoirError(
                f"`columns` gives types to both `{path}` and `{inner}`, which lies inside it. Remove one."
            )
    return {path: _given(path, name) for path, name in columns.items()}


def _given(path: str, name: str) -> Given:
    if name in _TYPES:
        return _TYPES[name]
    if not (sizes := re.fullmatch(r"decimal\( *([0-9]{1,9}) *, *([0-9]{1,9}) *\)", name)):
        known = [*_TYPES, "decimal(p,s)"]
        raise ReservoirError(
            f"`columns` gives `{path}` the unknown type `{name}`. "
            f"The types are {', '.join(known)}.{suggestion(name.lower(), known)}"
        )
    precision, scale = map(int, sizes.groups())
    if not 1 <= precision <= 38 or scale > precision:
        raise ReservoirError(
            f"`columns` gives `{path}` the type `{name}`. Choose 1 to 38 digits, and a scale no larger."
        )
    takes = f"a number with at most {precision - scale} digits before the point and {scale} after it"
    return Given(name, takes, partial(_decimals, precision, scale))


def _only(kinds: int, tape: Tape, tokens: Vector) -> Vector:
    return np.where(tape.kinds[tokens] & kinds, tokens, 0)


def _unscaled(tape: Tape, tokens: Vector, precision: int, scale: int) -> tuple[Vector, Vector]:
    """128-bit integers, as low and high words, and which of them fit."""
    limbs, fits = np.zeros((len(tokens), 4), np.uint32), np.empty(len(tokens), bool)
    read_decimals(*tape.spans(tokens), precision, scale, limbs, fits)
    return limbs.view(np.int64), fits


def _scaled_longs(tape: Tape, tokens: Vector, scale: int) -> tuple[Vector, Vector]:
    words, fits = _unscaled(tape, _only(_NUMBER, tape, tokens), 19, scale)
    return words[:, 0].copy(), fits & (words[:, 1] == words[:, 0] >> 63)


def _times(tape: Tape, tokens: Vector) -> tuple[Vector, Vector, Vector]:
    """The microseconds in each string, which of them fit, and the strings' lengths."""
    data, offsets = tape.spans(_only(STRING, tape, tokens))
    micros, fits = np.empty(len(tokens), np.int64), np.empty(len(tokens), bool)
    read_times(data, offsets, micros, fits)
    return micros, fits, np.diff(offsets)


def _booleans(tape: Tape, tokens: Vector) -> pa.Array:
    return tape.booleans(_only(BOOLEAN, tape, tokens))


def _longs(tape: Tape, tokens: Vector) -> pa.Array:
    return fixed_width(pa.int64(), *_scaled_longs(tape, tokens, 0))


def _doubles(tape: Tape, tokens: Vector) -> pa.Array:
    tokens = _only(DOUBLE | DIGITS, tape, tokens)
    values = tape.doubles(tokens)
    fits = (tokens != 0) & np.isfinite(values)
    vast = np.flatnonzero(fits & (tape.kinds[tokens] == DIGITS))  # integers past 64 bits, which are rare
    fits[vast] = [int(digits) == float(digits) for digits in tape.texts(tokens[vast]).to_pylist()]
    return fixed_width(pa.float64(), values, fits)


def _strings(tape: Tape, tokens: Vector) -> pa.Array:
    return tape.texts(_only(STRING, tape, tokens))


def _dates(tape: Tape, tokens: Vector) -> pa.Array:
    micros, fits, lengths = _times(tape, tokens)
    return fixed_width(pa.date32(), (micros // DAY).astype(np.int32), fits & (lengths == len("YYYY-MM-DD")))


def _timestamps(tape: Tape, tokens: Vector) -> pa.Array:
    written, is_written, _ = _times(tape, tokens)
    counted, is_counted = _scaled_longs(tape, tokens, 3)
    micros = np.where(is_written, written, counted)
    fits = (is_written | is_counted) & (micros >= _FIRST_MICRO) & (micros < _END_MICRO)
    return fixed_width(pa.timestamp("us", "UTC"), micros, fits)


def _decimals(precision: int, scale: int, tape: Tape, tokens: Vector) -> pa.Array:
    words, fits = _unscaled(tape, _only(_NUMBER | STRING, tape, tokens), precision, scale)
    return fixed_width(pa.decimal128(precision, scale), words, fits)


_TYPES = {
    given.name: given
    for given in (
        Given("boolean", "true or false", _booleans),
        Given("long", "a whole number of 64 bits", _longs),
        Given("double", "a number within its range, and no integer that it would round", _doubles),
        Given("string", "a string", _strings),
        Given("date", "YYYY-MM-DD", _dates),
        Given(
            "timestamp",
            "ISO 8601 or epoch milliseconds, in the years 1 to 9999 and no finer than a microsecond",
            _timestamps,
        ),
        Given("json", "any value", partial(Tape.texts, quoted=True)),
    )
}
