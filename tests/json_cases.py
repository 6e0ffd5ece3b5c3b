"""Random JSON messages, and what Python's json module says their rows must be."""

import json
import math
from dataclasses import dataclass

import pyarrow as pa

from reservoir.plain_json.decode import JsonDecoder

NUMBERS = [
    *("0", "-0", "-0.0", "1.0", "1E+2", "5e-324", "1e-999", "1e999", "-1e999", "0e999", "1" + "0" * 400),
    *("1.7976931348623158e308", "1.7976931348623159e308", "1" * 310 + ".5", "0.1", "1e0000000001"),
    *(str(sign * (2**bits + step)) for sign in (1, -1) for bits in (53, 63, 64) for step in (-1, 0, 1, 2)),
]
LETTERS = 'ab 09"\\/\n\t\x00\x7f\x80é߿ࠀ€퟿￿😀\U0010ffff{}[],:'
KEYS = ["a", "b", "A", "é", "", "a.b", "a_rather_long_key", "a_rather_long_kez", "schema", "payload"]
SPLINTERS = [
    *(bytes([byte]) for byte in b'{}[]",:\\ \n\x00\x0c-+.eE01u\x80\xc3\xff'),
    *(b"\\ud800", b"\\udc00", b"\\u00", b"NaN", b"Infinity", b"null", b"{}", b"\xef\xbb\xbf", b"\xc0\x80"),
    *(b"\xed\xa0\x80", b"\xe0\x9f\xbf", b"\xf4\x90\x80\x80", b"\xf0\x8f\xbf\xbf"),
]


def decode(messages, columns=None):
    """Each message's row or the reason it has none, and the groups."""
    raw = [message.encode() if isinstance(message, str) else message for message in messages]
    return outcomes(pa.array(raw, pa.binary()), columns)


def outcomes(array, columns=None):
    decoded = JsonDecoder(columns or {}).decode(array)
    found = list(decoded.errors.items())
    for indices, batch in decoded.groups:
        batch.validate(full=True)
        assert indices.tolist() == sorted(indices.tolist())
        found += zip(indices.tolist(), batch.to_pylist(), strict=True)
    assert sorted(index for index, _ in found) == list(range(len(array)))
    return [outcome for _, outcome in sorted(found)], decoded.groups


def _space(rng):
    return rng.choice(["", "", "", "", " ", "\r\n\t "])


def _string(rng, text):
    return json.dumps(text, ensure_ascii=rng.random() < 0.5)


def _object(rng, depth):
    members = [
        f"{_space(rng)}{_string(rng, key)}{_space(rng)}:{_value(rng, depth + 1, KEYS.index(key) + depth)}"
        for key in rng.choices(KEYS, k=rng.randrange(5))
    ]
    return "{" + ",".join(members) + _space(rng) + "}"


def _value(rng, depth, usual):
    """A key mostly holds one kind of value, so that messages share groups."""
    makers = [
        lambda: str(rng.randrange(-1000, 1000) ** rng.randrange(1, 8)),
        lambda: rng.choice([repr(rng.uniform(-9, 9) * 10.0 ** rng.randrange(-300, 300)), "7"]),
        lambda: _string(rng, "".join(rng.choices(LETTERS, k=rng.randrange(12)))),
        lambda: rng.choice(["true", "false", "null"]),
        lambda: rng.choice(NUMBERS),
        lambda: _object(rng, depth),
        lambda: "[" + ",".join(_value(rng, depth + 1, item) for _ in range(rng.randrange(4))) + "]",
    ][: 7 if depth < 4 else 5]
    item = rng.randrange(7)
    make = makers[usual % len(makers)] if rng.random() < 0.8 else rng.choice(makers)
    return _space(rng) + make() + _space(rng)


def random_messages(rng, count):
    schemas, messages = [_object(rng, 0) for _ in range(2)], []
    for _ in range(count):
        text = _object(rng, 0)
        if rng.random() < 0.3:
            key = rng.choice(["payload", "payload", "b"])
            text = f'{{"schema":{rng.choice(schemas)},"{key}":{text}}}'
        message = bytearray(text.encode())
        while rng.random() < 0.25:
            at = rng.randrange(len(message) + 1)
            message[at : at + rng.choice([0, 0, 1, 1, 999])] = rng.choice([b"", *SPLINTERS])
        messages.append(bytes(message))
    return messages


@dataclass(frozen=True)
class Digits:
    text: str


@dataclass(frozen=True)
class JsonText:
    value: object


def _checked_object(pairs):
    json.dumps(pairs, ensure_ascii=False, default=str).encode()  # refuses lone surrogates
    return dict(pairs)


def parse(text):
    return json.loads(
        text,
        parse_int=lambda digits: int(digits) if -(2**63) <= int(digits) < 2**63 else Digits(digits),
        parse_float=lambda digits: float(digits) if math.isfinite(float(digits)) else Digits(digits),
        parse_constant=int,  # refuses NaN and Infinity
        object_pairs_hook=_checked_object,
    )


def expected_row(message):
    """None for a message that must be an error."""
    try:
        value = parse(message.decode("utf-8-sig"))
    except ValueError:
        return None
    if isinstance(value, dict) and value.keys() == {"schema", "payload"}:
        value = value["payload"]
    return _typed([value])[0] if isinstance(value, dict) else None


def _typed(values):
    """The values that one message has at one path."""
    present = [value for value in values if value is not None]
    kinds = {type(value) for value in present}
    if kinds == {dict}:
        for key in {key for value in present for key in value}:
            for value, typed in zip(present, _typed([value.get(key) for value in present]), strict=True):
                value[key] = typed
    elif kinds == {list}:
        items = iter(_typed([item for value in present for item in value]))
        for value in present:
            value[:] = [next(items) for _ in value]
    elif len(kinds) > 1 and not (kinds == {int, float} and all(float(value) == value for value in present)):
        return [None if value is None else JsonText(value) for value in values]
    return values


def agrees(actual, expected):
    match expected:
        case dict():
            return isinstance(actual, dict) and all(
                agrees(actual.get(key), expected.get(key)) for key in {*actual, *expected}
            )
        case list():
            return (
                type(actual) is list and len(actual) == len(expected) and all(map(agrees, actual, expected))
            )
        case JsonText():
            return repr(parse(actual)) == repr(expected.value)
        case Digits():
            return actual == expected.text
    if type(expected) is int and type(actual) is float:
        return actual == expected and repr(actual) != "-0.0"
    return repr(actual) == repr(expected)
