"""Numbered records, produced without pause. A record's number decides all that it holds."""

import random
import time

import numpy as np
import pyarrow as pa
from confluent_kafka import KafkaException

from reservoir.avro.encode import Encoder

TABLE = "events"
START, MONTH = 1_704_067_200_000, 31 * 86_400_000  # milliseconds
CORRUPT_EVERY, TOMBSTONE_EVERY, LATE_EVERY = 199, 101, 53
CORRUPT = (b"not avro", b"\0\x7f\xff\xff\xffno such schema", b"\0\0\0\0\x01\xff")
SLOWEST, FASTEST = 500, 50_000  # records a second
TRANSACTION_SECONDS = 0.2
PATIENCE = 180

_COMMON = [
    {"name": "id", "type": "long"},
    {"name": "happened", "type": {"type": "long", "logicalType": "timestamp-millis"}},
]
_OLD = [{"name": "amount", "type": "int"}, {"name": "label", "type": "string"}]
_NEW = [
    {"name": "amount", "type": "long"},
    {"name": "title", "type": "string", "aliases": ["label"]},
    {"name": "channel", "type": "long", "default": -1},
]


class Workload:
    """Records 0 to `committed` - 1 are committed, once each. A record's key is its number.

    Aborted transactions hold negative keys. Half-way, the schema widens, renames and adds a field.
    """

    def __init__(self, project, topic, records, partitions, seed):
        self.records, self.partitions = records, partitions
        self.change_at, self.step = records // 2, 6 * MONTH // records
        self.committed = self.aborted = 0
        self.rate = SLOWEST
        self._random = random.Random(seed)
        cluster = project.cluster()
        self.topic = cluster.ensure_topic(topic, partitions)
        self._versions = [_register(project, topic, fields) for fields in (_OLD, _NEW)]
        self._producer = cluster.producer(
            {"transactional.id": cluster.own_name("workload"), "transaction.timeout.ms": 2000 * PATIENCE}
        )
        _retrying(self._producer.init_transactions)

    def pace(self, seconds_left):
        """Spread the records still to come over this time. Some keep flowing when none are left."""
        self.rate = min(max((self.records - self.committed) / max(seconds_left, 0.1), SLOWEST), FASTEST)

    def run(self, stop):
        """Produce until `stop` is set."""
        while not stop.is_set():
            began = time.monotonic()
            end = self.committed + int(self.rate * TRANSACTION_SECONDS)
            numbers = np.arange(self.committed, min(end, self.change_at) if self._old() else end)
            if self._random.random() < 0.15:
                self._transact(numbers, commit=False)
            self._transact(numbers, commit=True)
            stop.wait(began + TRANSACTION_SECONDS - time.monotonic())

    def expected_rows(self):
        """SQL for what the table must hold. It shares no code with the encoding."""
        return f"""
            SELECT n, n % {self.partitions} AS _partition, gone AS _deleted, if(gone, NULL, {{
                id: n,
                happened: {START} + n * {self.step} - if(n % {LATE_EVERY} = 0, {MONTH}, 0),
                amount: n % 1000 + if(n < {self.change_at}, 0, 1::BIGINT << 40),
                title: n::VARCHAR,
                channel: if(n < {self.change_at}, -1, n % 7)
            }}) AS value
            FROM (SELECT n, n % {TOMBSTONE_EVERY} = 0 AS gone FROM range({self.committed}) numbers(n))
            WHERE n % {CORRUPT_EVERY} <> 1
        """

    def expected_rejects(self):
        values = ", ".join(f"from_hex('{value.hex()}')" for value in CORRUPT)
        return f"""
            SELECT n, n % {self.partitions} AS _partition, [{values}][1 + n % {len(CORRUPT)}] AS value
            FROM range(1, {self.committed}, {CORRUPT_EVERY}) numbers(n)
        """

    def _old(self):
        return self.committed < self.change_at

    def _transact(self, numbers, commit):
        """The outcome is always known: a fatal error, which would leave it open, ends the run."""
        producer = self._producer
        producer.begin_transaction()
        try:
            for number, value in zip(numbers.tolist(), self._values(numbers), strict=True):
                key = b"%d" % (number if commit else -1 - number)
                producer.produce(self.topic.name, value, key, partition=number % self.partitions)
            producer.flush(PATIENCE)  # or an abort would drop the records unsent
            if commit:
                _retrying(producer.commit_transaction)
                self.committed += len(numbers)
                return
        except KafkaException as error:
            if error.args[0].fatal():
                raise
        _retrying(producer.abort_transaction)
        self.aborted += len(numbers)

    def _values(self, numbers):
        columns = {
            "id": numbers,
            "happened": pa.array(
                START + numbers * self.step - (numbers % LATE_EVERY == 0) * MONTH, pa.timestamp("ms", "UTC")
            ),
        }
        text = pa.array(numbers).cast(pa.string())
        if self._old():
            columns |= {"amount": numbers % 1000, "label": text}
        else:
            columns |= {"amount": numbers % 1000 + 2**40, "title": text, "channel": numbers % 7}
        encoder, frame = self._versions[not self._old()]
        values = encoder.encode(pa.record_batch(columns), frame).to_pylist()
        for index in np.flatnonzero(numbers % TOMBSTONE_EVERY == 0):
            values[index] = None
        for index in np.flatnonzero(numbers % CORRUPT_EVERY == 1):
            values[index] = CORRUPT[numbers[index] % len(CORRUPT)]
        return values


def _register(project, topic, fields):
    schema = {"type": "record", "name": "Event", "fields": [*_COMMON, *fields]}
    schema_id = project.registry.register(f"{topic}-value", schema)
    return Encoder(schema), b"\0" + schema_id.to_bytes(4, "big")


def _retrying(call):
    deadline = time.monotonic() + PATIENCE
    while True:
        try:
            return call(10)
        except KafkaException as error:
            if not error.args[0].retriable() or time.monotonic() > deadline:
                raise
