"""`[tables.T] exclude`: named fields are dropped as soon as they are decoded, before anything keeps them."""

import hashlib
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from reservoir.errors import ReservoirError, suggestion
from reservoir.lake.columns import KEY_FIELDS, Column, Columns, Type
from reservoir.lake.rows import Rows
from reservoir.lake.types import entries, with_fields, with_items
from reservoir.naming import table_settings
from reservoir.project import Project

OPTIONAL = "?"  # ends the name of a field that need not have occurred yet
_RAW = ("_key", "_headers")
_UNDECODED = "_unknown_fields"  # of Protobuf: they have no names, so any might be an excluded one
_IMAGES = {"after": "before", "before": "after"}  # of a captured change, which have the same fields
_HIDDEN = "its bytes and the reason are not kept, since the table excludes fields"
Paths = Mapping[str, str]  # each name as it is set, by what is left of its path here, in lower case


class Exclusion:
    def __init__(self, project: Project, table: str) -> None:
        """Refuses a table that holds one of the fields already."""
        self._table = table
        self._names = table_settings(project.settings, table).exclude
        named = {name.removesuffix(OPTIONAL).lower(): name for name in self._names}
        self._raw = named.keys() & _RAW
        self._paths = {
            form: name for path, name in named.items() if path not in _RAW for form in _forms(path)
        }
        self._unseen = {name for name in self._paths.values() if not name.endswith(OPTIONAL)}
        if self._names and (head := project.lake.table(table).snapshot()):
            self._unseen.difference_update(head.facts.excluded)
            if held := sorted(set(_matches(head.facts.columns, self._paths))):
                raise ReservoirError(
                    f"Table {table} holds `{held[0]}` already, and `exclude` cannot take it out of stored files. "
                    f"Either remove it from [tables.{table}] and hide it with a grant's `--columns`, or delete "
                    f"{head.folder.uri}, its rejects and what was made from it, and fill it again. "
                    "Only what its topic or its files still hold comes back."
                )
        if self._paths:
            self._paths[_UNDECODED] = _UNDECODED

    def __bool__(self) -> bool:
        return bool(self._names)

    @property
    def is_proven(self) -> bool:
        return not self._unseen

    @property
    def _key_paths(self) -> Paths:
        return self._paths | {path.removeprefix("after."): name for path, name in self._paths.items()}

    def learn(self, versions: Sequence[Columns]) -> None:
        """A field stays out under each name that it has in these schemas, which come oldest first."""
        for fields in (*versions, *reversed(versions[:-1])):
            self._paths |= dict(_synonyms(fields, self._paths))

    def prove(self, writers: Iterable[Columns]) -> None:
        """Raises unless each name has been a field, here or earlier: a misspelt one would let the field in."""
        known = [fields for fields in writers if any(field.label != KEY_FIELDS for field in fields)]
        for fields in known:
            self._note(fields)
        if known and self._unseen:
            name, paths = min(self._unseen), sorted({path for fields in known for path in _all_paths(fields)})
            deeper = [path for path in paths if path.lower().endswith(f".{name.lower()}")]
            hint = f" Did you mean `{deeper[0]}`?" if deeper else suggestion(name, paths)
            raise ReservoirError(
                f"`exclude` under [tables.{self._table}] names `{name}`, which is no field of the records."
                f"{hint or ' They have ' + ', '.join(paths[:40]) + '.'} Correct it, or write "
                f'"{name}{OPTIONAL}" if the field is rare or yet to come. Nothing was stored.'
            )

    def fields(self, fields: Columns) -> Columns:
        """A writer's fields, without the excluded ones."""
        return self._without(fields, [None] * len(fields), self._paths)[0] if self else fields

    def rows(self, rows: Rows) -> Rows:
        if not self:
            return rows
        self._note(rows.fields)
        system, pairs = self._system(rows), list(zip(rows.fields, rows.values, strict=True))
        key = next((field for field in rows.fields if field.label == KEY_FIELDS), None)
        if "_key" in self._raw or (key and any(_matches(key.type.fields, self._key_paths))):
            # The rest of the key would no longer tell records apart, but its digest does.
            pairs = [pair for pair in pairs if pair[0] is not key]
            system |= {"_key": key_digests(system["_key"])} if "_key" in system else {}
        elif "_key" in system:
            system["_key"] = self._plain_keys(rows, system["_key"])
        fields, values = self._without(
            [field for field, _ in pairs], [each for _, each in pairs], self._paths
        )
        return Rows(fields, values, system)

    def rejects(self, rejects: Rows) -> Rows:
        """What cannot be decoded cannot be stripped, and a reason may quote it. Null would mean a tombstone."""
        if not self:
            return rejects
        reasons, count = rejects.values[1], len(rejects)
        reasons = pc.if_else(pc.starts_with(reasons, "the registry has no schema"), reasons, _HIDDEN)
        system = self._system(rejects) | {"_key": key_digests(rejects.system["_key"])}
        return Rows(rejects.fields, [pa.repeat(b"", count), reasons], system)

    def _note(self, fields: Columns) -> None:
        if self._unseen:
            keys = [inner for field in fields if field.label == KEY_FIELDS for inner in field.type.fields]
            self._unseen -= set(_matches((*fields, *keys), self._paths))

    def _system(self, rows: Rows) -> dict[str, pa.Array]:
        return {
            name: values
            for name, values in rows.system.items()
            if name != "_headers" or name not in self._raw
        }

    def _plain_keys(self, rows: Rows, keys: pa.Array) -> pa.Array:
        """A JSON key names its fields. Any other key does not, so its tombstones could not be told."""
        if keys.null_count == len(keys):
            return keys
        for field, values in zip(rows.fields, rows.values, strict=True):
            if field.label.lower() in self._paths and field.type.kind == "string" and _is_key(values, keys):
                raise ReservoirError(
                    f"The records of table {self._table} have the excluded `{field.label}` as their key. "
                    f'Add "_key" to `exclude` under [tables.{self._table}], to store a digest of it instead.'
                )
        naming = _spelling(keys, self._key_paths)
        return pc.if_else(naming, key_digests(keys), keys) if pc.any(naming).as_py() else keys

    def _without(
        self, fields: Iterable[Column], values: Iterable["pa.Array | None"], paths: Paths, union: bool = False
    ) -> tuple[Columns, list[pa.Array]]:
        kept: list[tuple[Column, pa.Array]] = []
        for field, column in zip(fields, values, strict=True):
            if not union and _name_of(field, paths):
                continue
            if inner := (paths if union else _within(field, paths)):
                kind, column = self._inside(field.type, column, inner)
                if kind.innermost.kind == "struct" and not kind.innermost.fields:
                    continue
                field = replace(field, type=kind)
            kept.append((field, column))
        return tuple(field for field, _ in kept), [column for _, column in kept]

    def _inside(self, kind: Type, values: "pa.Array | None", paths: Paths) -> tuple[Type, "pa.Array | None"]:
        if kind.key or (kind.kind == "string" and values and pc.any(_spelling(values, paths)).as_py()):
            raise ReservoirError(
                f"`{min(paths.values())}` of table {self._table} lies within a map or within text, which cannot be "
                "taken apart. Exclude that whole field. Nothing was stored."
            )
        if kind.item:
            item, items = self._inside(kind.item, None if values is None else entries(values)[1], paths)
            is_left = items is not None
            return replace(kind, item=item), with_items(values, items) if is_left else None
        if not kind.fields:
            return kind, values
        children = [None if values is None else values.field(number) for number in range(len(kind.fields))]
        fields, children = self._without(kind.fields, children, paths, kind.union)
        kind = replace(kind, fields=fields)
        return kind, with_fields(values, children, kind) if fields and values is not None else None


def is_excluded(project: Project, table: str, path: str) -> bool:
    """Whether a schema's field, such as `cards.number`, is or lies in an excluded one."""
    names = (name.removesuffix(OPTIONAL).lower() for name in table_settings(project.settings, table).exclude)
    return any(f"{path.lower()}.".startswith(f"{form}.") for name in names for form in _forms(name))


def proven_names(
    project: Project, table: str, stored: tuple[str, ...], rows: Iterable[Rows]
) -> tuple[str, ...]:
    """What a table's facts should say once it has these rows. No row with fields gets by an unproven name."""
    names = table_settings(project.settings, table).exclude
    return (
        names
        if names and any(field.label != KEY_FIELDS for each in rows for field in each.fields)
        else stored
    )


def _forms(path: str) -> Iterator[str]:
    yield path
    first, dot, rest = path.partition(".")
    if dot and first in _IMAGES:
        yield f"{_IMAGES[first]}.{rest}"


def _name_of(field: Column, paths: Paths) -> str | None:
    """A field that was renamed stays out, if it gives its former name as an alias."""
    return next((paths[name] for name in _names(field) if name in paths), None)


def _names(field: Column) -> list[str]:
    """Protobuf's alias, such as `shop.Order#2/0`, is no path."""
    return [name.lower().replace(".", "/") if "#" in name else name.lower() for name in field.written]


def _synonyms(fields: Columns, paths: Paths, union: bool = False) -> Iterator[tuple[str, str]]:
    for field in fields:
        inside = field.type.innermost
        if union:
            yield from _synonyms(inside.fields, paths, inside.union)
        elif name := _name_of(field, paths):
            yield from ((each, name) for each in _names(field))
        elif inner := _within(field, paths):
            for path, name in (*inner.items(), *_synonyms(inside.fields, inner, inside.union)):
                yield from ((f"{each}.{path}", name) for each in _names(field))


def _within(field: Column, paths: Paths) -> Paths:
    starts = [f"{name}." for name in _names(field)]
    return {
        path.removeprefix(start): name
        for path, name in paths.items()
        for start in starts
        if path.startswith(start)
    }


def _matches(fields: Columns, paths: Paths, union: bool = False) -> Iterator[str]:
    for field in fields:
        if not union and (name := _name_of(field, paths)):
            yield name
        elif inner := (paths if union else _within(field, paths)):
            yield from _matches(field.type.innermost.fields, inner, field.type.innermost.union)


def _all_paths(fields: Columns) -> Iterator[str]:
    for field in fields:
        yield field.label
        yield from (f"{field.label}.{path}" for path in _all_paths(field.type.innermost.fields))


def _spelling(values: pa.Array, paths: Paths) -> pa.Array:
    """Which values are JSON with a member that one of the paths ends in."""
    names = "|".join(re.escape(path.rpartition(".")[2]) for path in paths)
    pattern = rf'"({names})"\s*:' if names else r"[^\s\S]"
    return pc.match_substring_regex(values, pattern, ignore_case=True).fill_null(False)


def key_digests(keys: pa.Array) -> pa.Array:
    coded = keys.dictionary_encode()
    digests = [hashlib.sha256(key).hexdigest().encode() for key in coded.dictionary.to_pylist()]
    return pa.array(digests, pa.binary()).take(coded.indices)


def _is_key(texts: pa.Array, keys: pa.Array) -> bool:
    return bool(pc.any(pc.and_(pc.equal(keys, texts.cast(pa.binary())), pc.not_equal(texts, ""))).as_py())
