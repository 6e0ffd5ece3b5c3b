"""Random Avro schemas and values, with what fastavro's reading of them should look like in Arrow."""

import io
import itertools
import os
import random
import struct
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import fastavro
import pyarrow as pa

from reservoir.avro.decode import Decoder


def seeded(number):
    seed = int(os.environ.get("RESERVOIR_TEST_SEED", "0")) + number
    print(f"seed {seed}")
    return random.Random(seed)


def record(name="row", /, **fields):
    return {"type": "record", "name": name, "fields": [{"name": n, "type": t} for n, t in fields.items()]}


def write(schema, value):
    out = io.BytesIO()
    fastavro.schemaless_writer(out, schema, value)
    return out.getvalue()


def long(value):
    return write("long", value)


def decode(schema, *messages):
    decoded = Decoder(schema).decode(pa.array(messages, pa.binary()))
    decoded.rows.validate(full=True)
    return decoded


def python_value(scalar):
    """Python's dates cannot hold Avro's range, so times stay integers."""
    if not scalar.is_valid:
        return None
    if pa.types.is_struct(scalar.type):
        return {name: python_value(each) for name, each in scalar.items()}
    if pa.types.is_map(scalar.type):
        return [(entry[0].as_py(), python_value(entry[1])) for entry in scalar.values]
    if pa.types.is_list(scalar.type):
        return [python_value(each) for each in scalar.values]
    return scalar.value if pa.types.is_temporal(scalar.type) else scalar.as_py()


def comparable(value):
    """Tells -0.0 from 0.0 and 1 from True, and lets NaN equal itself."""
    if isinstance(value, dict):
        return {key: comparable(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [comparable(each) for each in value]
    return repr(value) if isinstance(value, float | bool) else value


def values_in(rows):
    rows.validate(full=True)
    return [comparable(python_value(row)) for row in rows.to_struct_array()]


@dataclass
class Case:
    schema: Any
    make: Callable[[], Any]  # a random value of `plain`
    expect: Callable[[Any], Any] = lambda value: value
    plain: Any = None  # the same bytes for fastavro: no logical types, and union branches in named wrappers

    def __post_init__(self):
        if self.plain is None:
            is_dict = isinstance(self.schema, dict)
            self.plain = (
                {k: v for k, v in self.schema.items() if k != "logicalType"} if is_dict else self.schema
            )

    @property
    def label(self):
        return self.schema if isinstance(self.schema, str) else self.schema.get("name", self.schema["type"])


class Cases:
    def __init__(self, rng):
        self.rng = rng
        self.names = (f"n{number}" for number in itertools.count())

    def any(self, depth, unions=True):
        nested = [self.record, self.array, self.map, *[self.optional, self.union] * unions]
        return self.rng.choice(nested)(depth - 1) if depth and self.rng.random() < 0.55 else self.scalar()

    def integer(self, bits):
        limit = 2 ** (self.rng.choice([bits, self.rng.randint(1, bits)]) - 1)
        return self.rng.choice([-limit, limit - 1, self.rng.randrange(-limit, limit)])

    def text(self):
        alphabet = self.rng.choice(
            ["abc ", "a\0\x7f\x80é\u07ff\u0800漢\ud7ff\ue000\uffff\U00010000\U0010ffff"]
        )
        return "".join(self.rng.choices(alphabet, k=self.rng.choice([0, 1, 3, 8, 9, 16, 17, 90])))

    def scalar(self):
        rng, name = self.rng, next(self.names)
        size, symbols = rng.choice([1, 3, 8, 9, 20]), [f"s{n}" for n in range(rng.choice([1, 3, 100]))]
        stamp = f"{rng.choice(['', 'local-'])}timestamp-{rng.choice(['millis', 'micros', 'nanos'])}"
        floats = [0.0, -0.0, 1.5, float("inf"), float("nan"), rng.random()]
        fixed = {"type": "fixed", "name": name}
        return rng.choice(
            [
                Case("null", lambda: None),
                Case("boolean", lambda: rng.random() < 0.5),
                Case("int", lambda: self.integer(32)),
                Case("long", lambda: self.integer(64)),
                Case("float", lambda: rng.choice(floats)),
                Case("double", lambda: rng.choice(floats)),
                Case("string", self.text),
                Case("bytes", lambda: rng.randbytes(rng.randrange(20))),
                Case({**fixed, "size": size}, lambda: rng.randbytes(size)),
                Case({"type": "enum", "name": name, "symbols": symbols}, lambda: rng.choice(symbols)),
                Case({"type": "int", "logicalType": "date"}, lambda: self.integer(32)),
                Case({"type": "int", "logicalType": "time-millis"}, lambda: rng.randrange(864 * 10**5)),
                Case({"type": "long", "logicalType": "time-micros"}, lambda: rng.randrange(864 * 10**8)),
                Case({"type": "long", "logicalType": stamp}, lambda: self.integer(64)),
                Case(
                    {"type": "string", "logicalType": "uuid"}, lambda: str(uuid.UUID(bytes=rng.randbytes(16)))
                ),
                Case(
                    {**fixed, "size": 16, "logicalType": "uuid"},
                    lambda: rng.randbytes(16),
                    lambda raw: str(uuid.UUID(bytes=raw)),
                ),
                Case(
                    {**fixed, "size": 12, "logicalType": "duration"},
                    lambda: rng.randbytes(12),
                    lambda raw: dict(
                        zip(["months", "days", "milliseconds"], struct.unpack("<3I", raw), strict=True)
                    ),
                ),
                self.decimal({"type": "bytes"}),
                self.decimal({**fixed, "size": rng.choice([2, 16, 17, 32, 40])}),
            ]
        )

    def decimal(self, base):
        size = base.get("size")
        most = len(str(2 ** (8 * (size or 40) - 1))) - 1
        precision = min(most, self.rng.choice([1, 9, 38, 39, 76, 77]))
        scale = self.rng.randint(0, precision)

        def make():
            limit = 10 ** self.rng.choice([precision, self.rng.randint(0, precision)]) - 1
            value = self.rng.choice([limit, -limit, self.rng.randint(-limit, limit)])
            return value.to_bytes(size or max(value, ~value).bit_length() // 8 + 1, signed=True)

        def expect(raw):
            number = Decimal(f"{int.from_bytes(raw, signed=True)}e-{scale}")
            return number if precision <= 76 else f"{number:f}"

        return Case({**base, "logicalType": "decimal", "precision": precision, "scale": scale}, make, expect)

    def record(self, depth, least=0):
        name = next(self.names)
        fields = {f"f{n}": self.any(depth) for n in range(self.rng.randint(least, 5))}
        return Case(
            record(name, **{key: each.schema for key, each in fields.items()}),
            lambda: {key: each.make() for key, each in fields.items()},
            lambda value: {key: each.expect(value[key]) for key, each in fields.items()},
            record(name, **{key: each.plain for key, each in fields.items()}),
        )

    def array(self, depth):
        item = self.any(depth)
        return Case(
            {"type": "array", "items": item.schema},
            lambda: [item.make() for _ in range(self.rng.choice([0, 1, 2, 3, 20]) if depth < 2 else 2)],
            lambda value: [item.expect(each) for each in value],
            {"type": "array", "items": item.plain},
        )

    def map(self, depth):
        item = self.any(depth)
        return Case(
            {"type": "map", "values": item.schema},
            lambda: {self.text(): item.make() for _ in range(self.rng.randrange(5))},
            lambda value: [(key, item.expect(each)) for key, each in value.items()],
            {"type": "map", "values": item.plain},
        )

    def optional(self, depth):
        return self.union_of([Case("null", lambda: None), self.any(depth, unions=False)])

    def union(self, depth):
        return self.union_of([self.any(depth, unions=False) for _ in range(self.rng.randint(1, 4))])

    def union_of(self, candidates):
        branches = list({each.label: each for each in candidates}.items())
        self.rng.shuffle(branches)
        cases, wrappers = dict(branches), {label: next(self.names) for label, _ in branches}

        def make():
            label, case = self.rng.choice(branches)
            return wrappers[label], {label: case.make()}

        def expect(value):
            [(label, inner)] = value.items()
            if label == "null" or (len(cases) == 2 and "null" in cases):
                return cases[label].expect(inner)
            return {each: None for each in cases if each != "null"} | {label: cases[label].expect(inner)}

        plain = [record(wrappers[label], **{label: case.plain}) for label, case in branches]
        return Case([case.schema for _, case in branches], make, expect, plain)


class Sample:
    """A random record schema, messages that fastavro wrote with it, and fastavro's reading of a message."""

    def __init__(self, rng):
        self._case = Cases(rng).record(3, least=1)
        self._plain = fastavro.parse_schema(self._case.plain)
        self.schema = self._case.schema
        self.messages = [write(self._plain, self._case.make()) for _ in range(rng.choice([1, 9, 40]))]

    def expected(self, message):
        source = io.BytesIO(message)
        value = fastavro.schemaless_reader(source, self._plain)
        assert source.tell() == len(message)
        return comparable(self._case.expect(value))


def mutate(rng, message):
    at = rng.randint(0, len(message))
    odd = rng.choice([rng.randbytes(1), bytes([rng.randrange(6)]), long(2**62), long(-(2**63)), b"\xff" * 11])
    return rng.choice(
        [
            message[:at],
            message[:at] + odd + message[at:],
            message[:at] + odd + message[at + 1 :],
            message[:at] + message[at + 1 :],
            rng.randbytes(rng.randrange(30)),
        ]
    )
