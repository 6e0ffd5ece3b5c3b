"""Turns messages that each hold one JSON object into Arrow rows."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from reservoir.avro.buffers import Vector, joined, spans_of
from reservoir.avro.jit import kernel
from reservoir.plain_json.columns import Columns
from reservoir.plain_json.given import given_types
from reservoir.plain_json.scalars import OBJECT
from reservoir.plain_json.tape import scan


@dataclass(frozen=True)
class JsonDecoded:
    """Every message is in one group or in `errors`."""

    groups: list[tuple[Vector, pa.RecordBatch]]  # ascending message indices, and their rows
    errors: dict[int, str]


class JsonDecoder:
    """Keeps nothing between calls, so threads may share it.

    A row's values depend on its message alone, except that an integer beside floats comes as a double where
    that is exact, and that an absent field may come as null.
    """

    def __init__(self, columns: Mapping[str, str]) -> None:
        """`columns` gives types by dotted path. A path passes through arrays to the objects in them."""
        self._given = given_types(columns)

    def decode(self, messages: "pa.BinaryArray | pa.LargeBinaryArray") -> JsonDecoded:
        """Messages that disagree on a field's type go to separate groups. Too many distinct fields raise."""
        tape, roots, errors = scan(*spans_of(messages))
        payloads = tape.payloads(roots)
        is_object = tape.kinds[payloads] == OBJECT
        for index in np.flatnonzero(~is_object & (roots != 0)).tolist():
            what = "The message" if payloads[index] == roots[index] else "The message's `payload`"
            errors[index] = f"{what} is not a JSON object: {tape.excerpt(payloads[index])}"
        decoded = in_groups(partial(Columns, tape, self._given), payloads, np.flatnonzero(is_object))
        return JsonDecoded(decoded.groups, dict(sorted((errors | decoded.errors).items())))


def in_groups(read: Callable[[Vector], Columns], roots: Vector, indices: Vector) -> JsonDecoded:
    """Read the messages at `indices` as one group if they allow it, and else as few."""
    if not len(indices):
        return JsonDecoded([], {})
    attempt = read(roots[indices])
    if not attempt.errors and not attempt.conflicts:
        return JsonDecoded([(indices, attempt.batch)], {})
    sound = np.delete(np.arange(len(indices)), list(attempt.errors))
    parts = [indices[rows] for rows in _compatible(sound, attempt.conflicts)]
    errors = {int(indices[row]): reason for row, reason in attempt.errors.items()}
    return JsonDecoded([(part, read(roots[part]).batch) for part in parts], errors)


def is_json_object(message: bytes) -> bool:
    """Whether the message is one well-formed JSON object, whatever its fields hold."""
    tape, roots, _ = scan(*joined([message]))
    return bool(tape.kinds[roots[0]] == OBJECT)


def _compatible(rows: Vector, conflicts: list[Vector]) -> list[Vector]:
    """Split rows into few groups, each of which has a common type for every field."""
    if not conflicts or not len(rows):
        return [rows] if len(rows) else []
    suits, groups = np.stack(conflicts, axis=1)[rows], np.empty_like(rows)
    _first_fit(suits, np.empty_like(suits), groups)
    return np.split(rows[np.argsort(groups, kind="stable")], np.cumsum(np.bincount(groups))[:-1])


@kernel
def _first_fit(suits: Vector, shared: Vector, groups: Vector) -> None:
    """Puts each row in the first group that leaves every field a type, which `shared` keeps track of."""
    count, fields = 0, suits.shape[1]
    for row in range(len(groups)):
        group = field = 0
        while group < count and field < fields:
            group, field = (group, field + 1) if shared[group, field] & suits[row, field] else (group + 1, 0)
        for field in range(fields):
            shared[group, field] = suits[row, field] & (shared[group, field] if group < count else 0xFF)
        groups[row], count = group, max(count, group + 1)
