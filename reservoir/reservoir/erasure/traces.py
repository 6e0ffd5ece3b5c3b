"""The values by which purged rows are known outside their table, and tests that find them in other rows."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Struct, field

from reservoir.erasure.table_files import Mask
from reservoir.lake.columns import SYSTEM_NAMES
from reservoir.lake.deletions import RANGES, Ranges
from reservoir.lake.periods import Numbers
from reservoir.lake.types import entries

MOST_SEARCHED = 2000  # values, in free text
_LONGEST_SEARCHED = 256
_IN_ONE_PATTERN = 100
RAW_KEYS = ("_key", "_key__field")  # a job's table of rejects has the second name
_AMBIGUOUS = "id"  # a table that is joined from several may have taken it from any


class Traces(Struct):
    """But for `shared_keys`, all of these belong to no row that stays."""

    ranges: set[tuple[int, int, int, int]] = field(default_factory=set)
    keys: dict[str, set[str]] = field(default_factory=dict)  # by the column that they identify rows in
    identifiers: set[str] = field(default_factory=set)  # texts that identify the rows wherever they stand
    texts: set[str] = field(default_factory=set)  # all texts, which others may have by chance
    record_keys: set[bytes] = field(default_factory=set)
    shared_keys: set[bytes] = field(default_factory=set)
    warnings: set[str] = field(default_factory=set)

    def extend(self, other: "Traces") -> None:
        for column, values in other.keys.items():
            self.keys.setdefault(column, set()).update(values)
        for part in set(self.__struct_fields__) - {"keys"}:
            getattr(self, part).update(getattr(other, part))

    def positions(self) -> Ranges:
        return Ranges(pa.table(list(zip(*self.ranges, strict=True)), RANGES) if self.ranges else None)

    def telling(self) -> list[str]:
        """What to look for in free text, where a short key would turn up by chance."""
        keys = (value for values in self.keys.values() for value in values)
        long = (value for value in keys if len(value) >= (7 if value.lstrip("-").isdigit() else 5))
        return _searchable(sorted({*self.identifiers, *long}))

    def all_values(self) -> list[str]:
        return _searchable(dict.fromkeys([*self.telling(), *sorted(self.texts)]))


def _searchable(values: Iterable[str]) -> list[str]:
    return [value for value in values if len(value) <= _LONGEST_SEARCHED][:MOST_SEARCHED]


def leaves(rows: pa.Table) -> Iterator[tuple[str, pa.Array, Numbers]]:
    """Each text and whole number at any depth: its field's name in lower case, its values, and their rows."""
    for column in rows.column_names:
        if column not in SYSTEM_NAMES:
            yield from _leaves(column.lower(), rows[column].combine_chunks(), np.arange(len(rows)))


def _leaves(name: str, values: pa.Array, at: Numbers) -> Iterator[tuple[str, pa.Array, Numbers]]:
    if pa.types.is_struct(values.type):
        for child, inner in zip(values.type, values.flatten(), strict=True):
            yield from _leaves(child.name.lower(), inner, at)
    elif pa.types.is_nested(values.type) and len(values):
        for inner in entries(values):
            if inner is not None:
                yield from _leaves(name, inner, np.repeat(at, np.diff(values.offsets)))
    elif pa.types.is_string(values.type) or pa.types.is_integer(values.type):
        yield name, values, at


def among(values: pa.Array, wanted: pa.Array) -> Mask:
    return np.asarray(pc.is_in(values.cast(wanted.type), wanted))


def texts(values: Set[str]) -> pa.Array:
    return pa.array(values, pa.string())


class KeyTest:
    """Finds the rows of a derived table that stand for purged ones, and no row that may be somebody else's."""

    def __init__(self, traces: Traces, renames: Mapping[str, Set[str]], sole_source: bool) -> None:
        """`renames` has the other names of the purged table's columns."""
        self._keys = {
            name: texts(values)
            for column, values in traces.keys.items()
            for name in (column, *renames.get(column, ()))
        }
        self._identifiers = pc.utf8_lower(texts(traces.identifiers))
        self._texts, self._sole_source = texts(traces.texts), sole_source

    def __call__(self, rows: pa.Table) -> Mask:
        certain, likely, borne_out = np.zeros((3, len(rows)), bool)
        for name, values, at in leaves(rows):
            if name in self._keys:
                found = likely if name == _AMBIGUOUS and not self._sole_source else certain
                found[at[among(values, self._keys[name])]] = True
            if pa.types.is_string(values.type):
                certain[at[among(pc.utf8_lower(values), self._identifiers)]] = True
                borne_out[at[among(values, self._texts)]] |= name != _AMBIGUOUS
        result: Mask = certain | (likely & borne_out)
        return result


def mentioning(rows: pa.Table, values: Sequence[str]) -> Mask:
    """The rows that have one of the values, as a field or as a whole word in one."""
    found = np.zeros(len(rows), bool)
    for _, column, at in leaves(rows) if values else ():
        found[at[_containing(column.cast(pa.string()).cast(pa.binary()), values)]] = True
    for name in ("value", *RAW_KEYS):
        if name in rows.column_names and pa.types.is_binary(rows[name].type):
            found |= _containing(rows[name], values)
    return found


def _containing(column: pa.Array, values: Sequence[str]) -> Mask:
    found = np.zeros(len(column), bool)
    for first in range(0, len(values), _IN_ONE_PATTERN):
        raw = [value.encode() for value in values[first : first + _IN_ONE_PATTERN]]
        words = "|".join(map(_escaped, raw))
        # Avro and Protobuf put a text's length before it, and the next field right after.
        counted = "|".join(
            f"[{_escaped(bytes([len(one), 2 * len(one)]))}]{_escaped(one)}" for one in raw if len(one) < 64
        )
        pattern = rf"(?i:(^|[^\w.@+-])({words})($|[^\w.@-]|\.($|\W)))" + (
            counted and rf"|^\x00(?s:.*)({counted})"
        )
        found |= np.asarray(pc.match_substring_regex(column, pattern).fill_null(False))
    return found


def _escaped(raw: bytes) -> str:
    return "".join(f"\\x{byte:02x}" for byte in raw)


def finder(values: Sequence[str]) -> re.Pattern[bytes]:
    """Finds the values as whole words in a log, also where SQL, JSON or Python has quoted them."""
    forms = {form for value in values for form in (value, value.replace("'", "''"), repr(value)[1:-1])}
    forms |= {form.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") for form in forms}
    for _ in range(2):  # a log in JSON may quote a message that quotes JSON
        forms |= {json.dumps(form, ensure_ascii=False)[1:-1] for form in forms}
    words = b"|".join(re.escape(form.encode()) for form in sorted(forms, key=len, reverse=True))
    edge = rb"(?:(?<![A-Za-z0-9\\])|(?<=\\[bfnrt])|(?<=\\x..)|(?<=\\u....)|(?<=\\\\))"
    return re.compile(edge + rb"(?:%b)(?![A-Za-z0-9])" % (words or b"(?!)"), re.IGNORECASE)
