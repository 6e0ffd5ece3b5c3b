"""Many topics, each with a schema of its own, that get numbered records at a steady rate."""

import io
import random
import time
from collections.abc import Callable
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any

import fastavro
import pyarrow as pa

from benchmarks.clients import require
from benchmarks.topics import frame
from reservoir.avro.decode import Decoder
from reservoir.errors import ReservoirError
from reservoir.project import Project
from reservoir.query.relations import UnknownName
from reservoir_console.output import progress_bar

PATIENCE = 600.0  # seconds for the last records to be stored
_PLACE = [{"name": "city", "type": "string"}, {"name": "floor", "type": "int"}]
# A field's type, and its value in record n. A type's name is that of its field.
Kind = tuple[Any, Callable[[int], object]]
_KINDS: list[Kind] = [
    ("long", lambda n: n * 7919),
    ("int", lambda n: n % 1000),
    ("double", lambda n: n / 7),
    ("boolean", lambda n: n % 3 == 0),
    ("string", lambda n: f"order {n} of customer {n % 97}"),
    (["null", "string"], lambda n: f"note {n}" if n % 2 else None),
    ({"type": "long", "logicalType": "timestamp-millis"}, lambda n: datetime.now(UTC)),
    ({"type": "bytes", "logicalType": "decimal", "precision": 12, "scale": 2}, lambda n: Decimal(n) / 100),
    ({"type": "enum", "symbols": ["NEW", "PAID"]}, lambda n: ("NEW", "PAID")[n % 2]),
    ({"type": "array", "items": "string"}, lambda n: ["new", "gift"][: n % 3]),
    ({"type": "map", "values": "long"}, lambda n: {"weight": n % 50}),
    ({"type": "record", "fields": _PLACE}, lambda n: {"city": f"city {n % 20}", "floor": n % 9}),
]


def _schema(name: str, kinds: dict[str, Kind]) -> dict[str, Any]:
    fields = [
        {"name": field, "type": {**kind, "name": field} if isinstance(kind, dict) else kind}
        for field, (kind, _) in kinds.items()
    ]
    return {"type": "record", "name": name, "fields": [{"name": "n", "type": "long"}, *fields]}


class _Topic:
    def __init__(self, project: Project, name: str) -> None:
        chance = random.Random(name)
        kinds = {f"f{number}": chance.choice(_KINDS) for number in range(chance.randint(3, 15))}
        avro = _schema(name, kinds)
        self.name, self.sent = name, 0
        self._values = {field: value for field, (_, value) in kinds.items()}
        self._frame, self._schema = frame(project, f"{name}-value", avro), fastavro.parse_schema(avro)

    def next_record(self) -> bytes:
        record = {"n": self.sent, **{field: value(self.sent) for field, value in self._values.items()}}
        fastavro.schemaless_writer(written := io.BytesIO(), self._schema, record)
        self.sent += 1
        return self._frame + written.getvalue()


def compile_kernels() -> None:
    """Once after installing, each process that decodes would hold a compiler too."""
    avro = _schema("sample", {f"f{number}": kind for number, kind in enumerate(_KINDS)})
    values = {f"f{number}": value(2) for number, (_, value) in enumerate(_KINDS)}
    fastavro.schemaless_writer(written := io.BytesIO(), avro, {"n": 0, **values})
    Decoder(avro).decode(pa.array([written.getvalue()]))


class Drip:
    """Topics `topic0`, `topic1` and so on. `partitions` is None for the broker's default."""

    def __init__(self, project: Project, topics: int, partitions: int | None, rate: float) -> None:
        self._project, self._cluster, self._rate = project, project.cluster(), rate * topics
        self._topics: list[_Topic] = []
        with progress_bar("Creating topics") as update:
            for name in (f"topic{number}" for number in range(topics)):
                if self._cluster.describe(name):
                    raise ReservoirError(f"{project.root} has been used before. Give `--keep` a new folder.")
                self._topics.append(_Topic(project, name))
                self.partitions = self._cluster.ensure_topic(name, partitions or -1).partitions
                update(completed=len(self._topics), total=topics)
        self._producer = self._cluster.producer({"enable.idempotence": True})
        self._began, self.sent = time.monotonic(), 0

    def send(self) -> None:
        """Send what is due by now, to each topic and each of its partitions in turn."""
        while self.sent < (time.monotonic() - self._began) * self._rate:
            topic = self._topics[self.sent % len(self._topics)]
            partition = topic.sent % self.partitions
            self._producer.produce(topic.name, topic.next_record(), partition=partition)
            self.sent += 1
        self._producer.poll(0)

    def check(self) -> None:
        """Wait until the files hold as many rows as were sent, and require each number once."""
        require(self._producer.flush(PATIENCE), 0, "The number of records that Kafka did not take")
        deadline = time.monotonic() + PATIENCE
        with progress_bar("Checking tables") as update:
            for done, topic in enumerate(self._topics, start=1):
                require_numbers(self._project, f"SELECT n FROM {topic.name}", topic.sent, deadline)
                update(completed=done, total=len(self._topics))


def require_numbers(project: Project, sql: str, count: int, deadline: float) -> None:
    """Wait until the query's column `n`, over stored rows, has `count` values. They must be 0, 1, 2 and so on."""
    while len(found := _numbers(project, sql)) < count and time.monotonic() < deadline:
        time.sleep(1)
    require(len(found), count, f"The number of rows of `{sql}`")
    require(len(set(range(count)) - set(found)), 0, f"The number of records that `{sql}` lacks")


def _numbers(project: Project, sql: str) -> list[int]:
    try:
        return list(project.sql(sql, committed=True)["n"].to_pylist())
    except UnknownName:
        return []
