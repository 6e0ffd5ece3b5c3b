"""The versions of one key, as the changes from each to the next."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Literal

from reservoir_datavault.api.lookup import Row
from reservoir_datavault.model import Reference, Satellite

State = dict[str, object]  # by column. Those of a multi-active satellite also name their row


@dataclass(frozen=True)
class Change:
    time: str  # from when it holds, in ISO 8601 and UTC
    view: str
    kind: Literal["began", "changed", "ended"]
    values: dict[str, tuple[object, object]]  # each column that differs, before and after
    source: str | None = None
    loaded: str | None = None


def in_time(time: str) -> str:
    """Text that sorts as the times do, with or without a fraction of a second."""
    return time.removesuffix("Z")


def changes(entity: Satellite | Reference, versions: Sequence[Row]) -> list[Change]:
    """Both are oldest first."""
    found: list[Change] = []
    before: list[Row] = []
    for time, held, cause in _moments(entity, versions):
        old, new = state_of(entity, before), state_of(entity, held)
        differing = {
            label: (old.get(label), new.get(label)) for label in old | new if old.get(label) != new.get(label)
        }
        kind: Literal["began", "changed", "ended"] = "ended" if not held else "changed" if before else "began"
        if before or held:
            values = differing if held else {}
            found.append(
                Change(time, entity.view, kind, values, cause.get("record_source"), cause.get("load_date"))
            )
        before = held
    return found


def state_of(entity: Satellite | Reference, rows: Sequence[Row]) -> State:
    members = entity.multi_active if isinstance(entity, Satellite) else ()
    shown = [column for column in entity.columns if column not in members] or members
    state: State = {}
    for row in rows:
        which = f" ({', '.join(str(row[member]) for member in members)})" if members else ""
        state |= {f"{column}{which}": row[column] for column in shown}
    return state


def _moments(entity: Satellite | Reference, versions: Sequence[Row]) -> Iterator[tuple[str, list[Row], Row]]:
    """Each time at which something changed, the rows that hold from then, and the row that brought it about."""
    many = isinstance(entity, Satellite) and entity.multi_active
    groups = groupby(enumerate(versions), lambda pair: (pair[1]["effective_from"], None if many else pair[0]))
    held: list[Row] = []
    for (time, _), pairs in groups:
        for end in _ends(held):  # a version may end with none after it
            if in_time(end) < in_time(time):
                yield end, (held := _past(held, end)), {}
        rows = [row for _, row in pairs]
        held = [*_past(held, time), *(row for row in rows if not row.get("is_deleted"))]
        yield time, held, rows[0]
    for end in _ends(held):
        yield end, (held := _past(held, end)), {}


def _ends(rows: Sequence[Row]) -> list[str]:
    return sorted({row["effective_to"] for row in rows} - {None}, key=in_time)


def _past(rows: Sequence[Row], time: str) -> list[Row]:
    return [row for row in rows if row["effective_to"] != time]
