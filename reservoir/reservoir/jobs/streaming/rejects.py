"""The table of the records that a job has set aside."""

import hashlib
from collections.abc import Sequence

import pyarrow as pa

from reservoir.jobs.streaming.context import Context
from reservoir.jobs.streaming.marks import position_keys, position_marks
from reservoir.jobs.streaming.options import output_topic
from reservoir.jobs.streaming.plan import Flow
from reservoir.jobs.streaming.scope import Relation
from reservoir.jobs.streaming.source import from_positions
from reservoir.jobs.streaming.tables import side_name, side_table, table_parcel
from reservoir.jobs.work import Isolated
from reservoir.kafka.cluster import Topic
from reservoir.lake.rows import Rows

_PURPOSE = "rejected"
_FULL_BYTES = 32 * 2**20
_KEPT = ("_partition", "_offset", "_timestamp", "_key", "_headers")


class Rejects:
    def __init__(self, context: Context, flow: Flow, topic: Topic) -> None:
        self._context, self._topic = context, topic
        self.name = side_name(context.job.name, _PURPOSE)
        # A new output reads the topic again, and may fail on records that the others took.
        self._outputs = ", ".join(sorted(step.into or f"topic {output_topic(step)}" for step in flow.outputs))
        self._kind = f"rejected/{flow.name}/{hashlib.sha256(self._outputs.encode()).hexdigest()[:8]}"
        self._held: list[pa.Table] = []
        self._size = 0  # bytes

    @property
    def is_full(self) -> bool:
        return self._size >= _FULL_BYTES

    def add(self, undecoded: Sequence[Rows]) -> None:
        for rows in undecoded:
            self._hold(pa.record_batch({**rows.system, "value": rows.values[0]}), rows.values[1])

    def add_failed(self, records: pa.RecordBatch, reasons: Sequence[str]) -> None:
        self._hold(records, pa.array(reasons, pa.string()))

    def take(self) -> list[pa.Table]:
        held, self._held, self._size = self._held, [], 0
        return held

    def commit(self, held: Sequence[pa.Table]) -> None:
        """Store those that the table lacks. Its marks are the offsets after each partition's last reject."""
        if not held:
            return
        table, keys = side_table(self._context, _PURPOSE), position_keys(self._topic, self._kind)
        stored = table.marks(keys.values())
        rows = from_positions(pa.concat_tables(held), {at: stored[key] or 0 for at, key in keys.items()})
        if not len(rows):
            return
        lasts = rows.group_by("_partition").aggregate([("_offset", "max")]).to_pylist()
        ends = {last["_partition"]: last["_offset_max"] + 1 for last in lasts}
        table.commit([table_parcel(Relation(rows))], position_marks(self._topic, ends, self._kind))
        # A reason may quote the record, and a sandbox's members read the log.
        is_private = any(isinstance(step.work, Isolated) for step in self._context.job.steps.values())
        self._context.reporter.warn(
            f"Set aside {len(rows):,} record(s) of {self._topic.name} in table {self.name}."
            + ("" if is_private else f" The first: {rows['reason'][0]}")
        )

    def _hold(self, records: pa.RecordBatch, reasons: pa.Array) -> None:
        named = {"topic": self._topic.name, "outputs": self._outputs}
        columns = {name: pa.repeat(text, len(records)) for name, text in named.items()} | {"reason": reasons}
        self._held.append(pa.table(columns | {name: records[name] for name in ("value", *_KEPT)}))
        self._size += self._held[-1].nbytes
