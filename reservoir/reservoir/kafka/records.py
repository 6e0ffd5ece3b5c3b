"""Kafka's messages as Arrow: the one place with a loop per record."""

import gc
from collections.abc import Sequence
from operator import itemgetter

import numpy as np
import numpy.typing as npt
import pyarrow as pa
from confluent_kafka import Message

from reservoir.lake.rows import HEADERS
from reservoir.lake.types import INSTANT

UNFRAMED, ABSENT = -2, -1
FRAME = 5  # a zero byte, then a schema id
_LATEST_MILLISECOND = 2**63 // 1000


def to_arrow(messages: Sequence[Message]) -> pa.RecordBatch:
    """Records, not events, as their system columns and their raw `value`."""
    count = len(messages)
    stamps = np.fromiter(map(itemgetter(1), map(Message.timestamp, messages)), np.int64, count)
    missing = (stamps == -1) | (np.abs(stamps) > _LATEST_MILLISECOND)
    columns = {
        "_partition": pa.array(np.fromiter(map(Message.partition, messages), np.int64, count)),
        "_offset": pa.array(np.fromiter(map(Message.offset, messages), np.int64, count)),
        "_timestamp": pa.array(stamps * 1000, INSTANT, mask=missing if missing.any() else None),
        "_key": _column(list(map(Message.key, messages)), pa.binary()),
        "_headers": _column(_headers(messages), HEADERS),
        "value": _column(list(map(Message.value, messages)), pa.binary()),
    }
    return pa.record_batch(columns)


def _headers(messages: Sequence[Message]) -> list[object]:
    """A name that is not UTF-8 becomes U+FFFD, since the client cannot hand it over. Its value is kept."""
    found: list[object] = []
    remaining = map(Message.headers, messages)
    while len(found) < len(messages):
        try:
            found.extend(remaining)
        except SystemError:
            # Asked again, the client gives pairs with a hole for such a name. Reading a hole would crash.
            pairs = messages[len(found)].headers() or []
            found.append(
                [pair if len(gc.get_referents(pair)) == 2 else ("\ufffd", pair[1]) for pair in pairs]
            )
    return found


def _column(values: list[object], kind: pa.DataType) -> pa.Array:
    absent = values[0] is None and values.count(None) == len(values)
    return pa.nulls(len(values), kind) if absent else pa.array(values, kind)


def schema_ids(framed: pa.Array) -> npt.NDArray[np.int64]:
    """The id in each value's Confluent frame; UNFRAMED if it has none, and ABSENT for a null."""
    ids = np.full(len(framed), UNFRAMED)
    if framed.null_count:
        ids[framed.is_null().to_numpy(zero_copy_only=False)] = ABSENT
    if framed.null_count == len(framed):
        return ids
    _, offsets, data = framed.buffers()
    bounds = np.frombuffer(offsets, np.int32, len(framed) + 1, 4 * framed.offset)
    rows = np.flatnonzero(np.diff(bounds) >= FRAME)
    if len(rows):
        starts = bounds[rows]
        # Every byte of the buffer, seen as the start of a frame.
        frames = np.ndarray(len(data) - FRAME + 1, [("magic", "u1"), ("id", ">i4")], data, strides=1)
        found = frames["id"][starts]
        ids[rows] = np.where((frames["magic"][starts] == 0) & (found >= 0), found, UNFRAMED)
    return ids
