"""A result as JSON, as CSV, or as text for a grid. DuckDB writes each line, so Python touches no value."""

from collections.abc import Iterable, Iterator
from typing import Any

import duckdb
import numpy as np

from reservoir.lake.columns import distinct
from reservoir.query.result import batches_of
from reservoir.query.sql import listed, name, text

Relation = duckdb.DuckDBPyRelation
# Text that a spreadsheet would run. A signed number or a phone number is harmless.
_FORMULA = r"^\s*([=@]|[+-].*[^\d\s.,()/eE+-])"

_SIGNED = r"^\s*[=@+-]|^[\t\r]"  # also what it would work out as a sum, such as +49-30-123


def json_chunks(result: Relation) -> Iterator[bytes]:
    """One array of objects: times in ISO 8601, decimals and non-finite floats as strings, bytes as base64."""
    opening = b"["
    for chunk in _chunks(result, f"',' || chr(10) || {json_object(result)}"):
        yield opening + chunk[2:] if opening else chunk
        opening = b""
    yield opening + b"]\n"


def json_object(result: Relation) -> str:
    """SQL for a row as the text of one such object. It fits any result with the same columns."""
    taken: set[str] = set()
    members = []
    for number, (label, kind) in enumerate(zip(result.columns, result.types, strict=True), start=1):
        taken.add((label := distinct(label, taken)).lower())
        members.append(f"{name(label)} := {_for_json(f'#{number}', kind, 0)}")
    return f"to_json(struct_pack({listed(members)}))::VARCHAR"


def csv_chunks(result: Relation, verbatim: bool = False, *, strict: bool = False) -> Iterator[bytes]:
    """Null is an empty cell, and empty text is `""`.

    Unless `verbatim`, a formula gets a leading `'`. With `strict`, so does all text that begins like one.
    """
    marked = None if verbatim else _SIGNED if strict else _FORMULA

    # The texts of a row go through the patterns as one list: a pattern is compiled wherever it stands.
    lists: dict[str | None, list[str]] = {}  # by what is marked in them
    plain, cells = list[str](), []
    for number, kind in enumerate(result.types, start=1):
        value = as_text(f"#{number}", kind)
        if _is_plain(kind):
            plain.append(f"{value} AS p{len(plain)}")
            cells.append(f"p{len(plain) - 1}")
        else:
            pattern = marked if strict or kind.id != "blob" else None
            lists.setdefault(pattern, []).append(value)
            cells.append(f"t{list(lists).index(pattern)}[{len(lists[pattern])}]")
    texts = (f"{_cells(alike, pattern)} AS t{at}" for at, (pattern, alike) in enumerate(lists.items()))
    filled = listed(f"coalesce({cell}, '')" for cell in cells)
    rows = _chunks(result.project(listed([*plain, *texts])), f"concat_ws(',', {filled}) || chr(10)")
    first = next(rows, b"")  # a query that fails at once prints nothing
    with duckdb.connect() as scratch:
        header = f"array_to_string({_cells(map(text, result.columns), marked)}, ',') || chr(10)"
        yield from _chunks(scratch.sql("SELECT 1"), header)
    yield first
    yield from rows


def text_rows(result: Relation, limit: int) -> list[tuple[str | None, ...]]:
    cells = (as_text(f"#{number}", kind) for number, kind in enumerate(result.types, start=1))
    return result.limit(limit).project(listed(cells)).fetchall()


def is_number(kind: Any) -> bool:
    return bool(kind.id.endswith(("int", "integer")) or kind.id in ("float", "double", "decimal"))


def _chunks(result: Relation, line: str) -> Iterator[bytes]:
    for batch in batches_of(result.project(line).to_arrow_reader(50_000)):
        if len(lines := batch.column(0)):
            _, offsets, data = lines.buffers()
            bounds = np.frombuffer(offsets, np.int32, len(lines) + 1, 4 * lines.offset)
            yield data[bounds[0] : bounds[-1]].to_pybytes()


def _is_plain(kind: Any) -> bool:
    return is_number(kind) or kind.id in ("boolean", "date") or kind.id.startswith("time")


def _cells(values: Iterable[str], marked: str | None) -> str:
    """SQL for a list of these texts, each as it stands in a line."""
    cells = f"[{listed(values)}]"
    if marked:
        harmless = f"CASE WHEN regexp_matches(_cell, {text(marked)}, 's') THEN '''' || _cell ELSE _cell END"
        cells = f"list_transform({cells}, lambda _cell: {harmless})"
    quoted = """'"' || replace(_cell, '"', '""') || '"'"""
    whole = f"""CASE WHEN regexp_matches(_cell, '^$|[",;\\t\\r\\n]') THEN {quoted} ELSE _cell END"""
    return f"list_transform({cells}, lambda _cell: {whole})"


def as_text(value: str, kind: Any) -> str:
    if kind.id in ("struct", "tuple", "list", "array", "map"):
        return f"to_json({_for_json(value, kind, 0)})::VARCHAR"
    return f"({value if is_number(kind) else _for_json(value, kind, 0)})::VARCHAR"


def _for_json(value: str, kind: Any, depth: int) -> str:
    each = f"_item_{depth}"
    match kind.id:
        case "struct":
            fields = (
                f"{name(label)} := {_for_json(f'struct_extract({value}, {text(label)})', child, depth)}"
                for label, child in kind.children
            )
            return f"CASE WHEN {value} IS NOT NULL THEN struct_pack({listed(fields)}) END"
        case "list" | "array":
            return (
                f"list_transform({value}, lambda {each}: {_for_json(each, kind.children[0][1], depth + 1)})"
            )
        case "map":
            (_, key), (_, item) = kind.children
            pair = f"k := {as_text(f'{each}.key', key)}, v := {_for_json(f'{each}.value', item, depth + 1)}"
            return (
                f"map_from_entries(list_transform(map_entries({value}), lambda {each}: struct_pack({pair})))"
            )
        case "float" | "double":
            spelled = (
                f"CASE WHEN isnan({value}) THEN 'NaN' WHEN {value} > 0 THEN 'Infinity' ELSE '-Infinity' END"
            )
            return f"CASE WHEN NOT isfinite({value}) THEN to_json({spelled}) ELSE to_json({value}) END"
        case "decimal":
            return f"{value}::VARCHAR"
        case "blob":
            return f"to_base64({value})"
        case stamp if stamp.startswith("timestamp"):
            return f"replace(replace({value}::VARCHAR, ' ', 'T'), '+00', 'Z')"
    return value
