"""All that could trouble another reader of a table: schema changes, odd names, extreme values."""

import io
from decimal import Decimal
from typing import Any

import fastavro

from benchmarks.topics import PARTITIONS, frame
from reservoir.project import Project

ROUNDS = 21  # a commit each, which takes the table past its first checkpoint
_RECORDS = 40  # in a round
_DAY = 86_400 * 10**6
_START = 19_723 * _DAY + 999  # 2024-01-01 00:00:00.000999, which the log's statistics cannot spell
_LAST_MICROSECOND = 253_402_300_799_999_999  # of the year 9999

# What a query shows, from the stored columns. Names, defaults and siblings are resolved only by Reservoir.
SHOWN = """
    * EXCLUDE (name, amount__double, wall, amount, tier),
    name AS title,
    coalesce(amount__double, amount) AS amount, wall::TIMESTAMP AS wall,
    CASE WHEN id < 280 THEN 'basic' ELSE tier END AS tier
"""
# Avro allows no such names, so they come from a file.
ODD_CSV = 'odd name (1).,größe,"a,b=c",_period\n1,2,3,4\n'
ODD_SHOWN = """* RENAME (odd_name__1__ AS "odd name (1).", a_b_c AS "a,b=c")"""
FILTERS = [
    "happened >= TIMESTAMP '2024-02-01 00:00:00' AND happened < TIMESTAMP '2024-02-08 00:00:00'",
    "happened = TIMESTAMP '2024-01-31 00:00:00.000999'",
    "happened > TIMESTAMP '9999-12-31 23:59:59.9995'",
]


def _schema(version: int) -> dict[str, Any]:
    """Version 1 adds a field and a nested one. Version 2 renames one, widens one and retypes one."""
    email = [{"name": "email", "type": ["null", "string"], "default": None}] if version else []
    customer = {"type": "record", "name": "Customer", "fields": [{"name": "id", "type": "long"}, *email]}
    types = {
        "id": "long",
        "happened": {"type": "long", "logicalType": "timestamp-micros"},
        "wall": {"type": "long", "logicalType": "local-timestamp-micros"},
        "expires": {"type": "long", "logicalType": "timestamp-micros"},
        "born": {"type": "int", "logicalType": "date"},
        "price": {"type": "bytes", "logicalType": "decimal", "precision": 38, "scale": 4},
        "customer": ["null", customer],
        "amount": "double" if version == 2 else "long",
        "code": "string" if version == 2 else "long",
        **dict.fromkeys(["ID", "select", "_offset"], "long"),
    }
    fields: list[dict[str, Any]] = [{"name": name, "type": kind} for name, kind in types.items()]
    fields.append(
        {"name": "title", "aliases": ["name"], "type": "string"}
        if version == 2
        else {"name": "name", "type": "string"}
    )
    if version:
        fields.append({"name": "tier", "type": "string", "default": "basic"})
    return {"type": "record", "name": "Awkward", "fields": fields}


def _record(number: int, version: int) -> dict[str, Any]:
    return {
        "id": number,
        "happened": _LAST_MICROSECOND if number % 100 == 1 else _START + number % 60 * _DAY,
        "wall": _START + number,
        "expires": [_LAST_MICROSECOND, 2**63 - 1, -1][number % 3],
        "born": [-719_162, 2_932_896, 0][number % 3],  # the first and the last day of the calendar
        "price": Decimal(f"{'-' * (number % 2)}{'9' * 30}.{number:04}"),
        "customer": {"id": number, "email": f"{number}@example.com"} if number % 5 else None,
        "amount": number + 0.5 if version == 2 else number,
        "code": f"c{number}" if version == 2 else [-(2**63), 2**63 - 1][number % 2],
        **dict.fromkeys(["ID", "select", "_offset"], -number),
        **dict.fromkeys(["name", "title"], f"naïve \0 🛫 {number}"),
        "tier": "gold",
    }


def send_round(project: Project, topic: str, round_number: int) -> None:
    """Send records with keys and headers, among them a tombstone and a value that is not Avro."""
    version = 3 * round_number // ROUNDS
    schema, cluster = _schema(version), project.cluster()
    cluster.ensure_topic(topic, PARTITIONS)
    prefix = frame(project, f"{topic}-{version}", schema)  # one subject would refuse the change of type
    producer = cluster.producer({})
    for number in range(round_number * _RECORDS, (round_number + 1) * _RECORDS):
        encoded = io.BytesIO()
        fastavro.schemaless_writer(encoded, schema, _record(number, version))
        value = {7: None, 8: b"\xffnot Avro"}.get(number % _RECORDS, prefix + encoded.getvalue())
        headers: list[tuple[str, str | bytes | None]] = [("trace", b"\x00\xff"), ("trace", None)]
        producer.produce(topic, value, f"key-{number % 50}", headers=headers[: number % 3])
    producer.flush()
