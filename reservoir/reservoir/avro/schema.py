"""Turns an Avro schema into a tree of nodes, with names resolved and logical types checked."""

import math
from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import pyarrow as pa

from reservoir.errors import ReservoirError

ORIGINAL_NAME = "reservoir.name"
ORIGINAL_TYPE = "reservoir.type"
NO_DEFAULT = object()
MAX_LEVELS = 100
MAX_COLUMNS = 100_000
MAX_FIXED = 1 << 16  # Arrow reserves this much for a null too

PRIMITIVES = {
    "null": pa.null(),
    "boolean": pa.bool_(),
    "int": pa.int32(),
    "long": pa.int64(),
    "float": pa.float32(),
    "double": pa.float64(),
    "bytes": pa.binary(),
    "string": pa.string(),
}
TEMPORAL = {
    ("int", "date"): pa.date32(),
    ("int", "time-millis"): pa.time32("ms"),
    ("long", "time-micros"): pa.time64("us"),
    ("long", "timestamp-millis"): pa.timestamp("ms", "UTC"),
    ("long", "timestamp-micros"): pa.timestamp("us", "UTC"),
    ("long", "timestamp-nanos"): pa.timestamp("ns", "UTC"),
    ("long", "local-timestamp-millis"): pa.timestamp("ms"),
    ("long", "local-timestamp-micros"): pa.timestamp("us"),
    ("long", "local-timestamp-nanos"): pa.timestamp("ns"),
}
# Avro has no name for these, so they travel as longs marked with ORIGINAL_TYPE.
MARKED_LONGS = {str(each): each for each in (pa.time64("ns"), *map(pa.duration, ("s", "ms", "us", "ns")))}
DURATION = pa.struct([pa.field(name, pa.uint32(), False) for name in ("months", "days", "milliseconds")])


@dataclass(frozen=True)
class Field:
    name: str
    node: "Node"
    column: str  # the name in Arrow
    aliases: tuple[str, ...] = ()
    default: Any = NO_DEFAULT


@dataclass(eq=False)
class Node:
    """One Avro type. A reference to an enclosing record has the kind `recursive`."""

    kind: str
    name: str = ""  # the full name of a named type
    type: pa.DataType = None  # the Arrow type, unless the children decide it
    logical: str = ""  # set where the bytes need converting: decimal, big-decimal, uuid, duration
    size: int = 0
    precision: int = 0
    scale: int = 0
    symbols: tuple[str, ...] = ()
    fields: list[Field] = field(default_factory=list)
    branches: tuple["Node", ...] = ()
    target: "Node | None" = None

    @property
    def inner(self) -> "Node":
        """An array's item, a map's entry (a record of key and value), or the record referred back to."""
        assert self.target is not None
        return self.target

    @cached_property
    def children(self) -> list["Node"]:
        if self.kind in ("array", "map"):
            return [self.inner]
        return [*self.branches, *(each.node for each in self.fields)]

    @cached_property
    def columns(self) -> int:
        return 1 + sum(child.columns for child in self.children)

    @cached_property
    def levels(self) -> int:
        return 1 + max((child.levels for child in self.children), default=0)

    @cached_property
    def weightless(self) -> bool:
        """Whether a value takes no bytes at all."""
        return self.kind in ("null", "record") and all(child.weightless for child in self.children)

    @cached_property
    def null_branch(self) -> int | None:
        return next((index for index, each in enumerate(self.branches) if each.kind == "null"), None)

    @cached_property
    def value_branch(self) -> int | None:
        """Where T stands, if this is a union of just null and T."""
        return 1 - self.null_branch if len(self.branches) == 2 and self.null_branch is not None else None

    @cached_property
    def labels(self) -> dict[str, int]:
        """A union's non-null branches by name. Named types go by their short name unless it is shared."""
        full = [each.name or each.kind for each in self.branches]
        short = [name.rpartition(".")[2] for name in full]
        uses = Counter(short)
        return {
            name if uses[name] == 1 else full[index]: index
            for index, name in enumerate(short)
            if index != self.null_branch
        }


def parse(schema: Any) -> Node:
    """The record that describes one row. Any other type becomes a record with the one field `value`."""
    try:
        node = _Parser().parse(schema, "")
        _require(node.levels <= MAX_LEVELS, f"it nests more than {MAX_LEVELS} levels deep")
    except RecursionError:
        raise _invalid(f"it nests more than {MAX_LEVELS} levels deep") from None
    _require(node.columns <= MAX_COLUMNS, f"it expands to more than {MAX_COLUMNS:,} columns")
    return node if node.kind == "record" else Node("record", fields=[Field("value", node, "value")])


def _invalid(cause: str) -> ReservoirError:
    return ReservoirError(f"Cannot use this Avro schema: {cause}. Correct the schema.")


def _require(condition: object, cause: str) -> None:
    if not condition:
        raise _invalid(cause)


def _attribute(owner: dict[str, Any], key: str, kind: Any = object, default: Any = NO_DEFAULT) -> Any:
    value = owner.get(key, default)
    if value is NO_DEFAULT or not isinstance(value, kind):
        raise _invalid(f"`{key}` is missing or of the wrong kind in {owner!r:.200}")
    return value


def _require_distinct(names: list[Any], what: str) -> None:
    for name in names:
        _require(isinstance(name, str), f"the {what} {name!r:.80} is not text")
        _require(name.encode(errors="replace").decode() == name, f"the {what} {name!r:.80} is not Unicode")
    for name, uses in Counter(names).items():
        _require(uses == 1, f"the {what} `{name}` appears {uses} times")


class _Parser:
    def __init__(self) -> None:
        self.named: dict[str, Node] = {}
        self.unfinished: set[str] = set()

    def parse(self, schema: Any, namespace: str) -> Node:
        if isinstance(schema, list):
            return self.union(schema, namespace)
        if isinstance(schema, str):
            schema = {"type": schema}
        if not isinstance(schema, dict):
            raise _invalid(f"{schema!r:.80} is not a type")
        kind = _attribute(schema, "type", str)
        if kind in PRIMITIVES:
            return _with_logical_type(Node(kind, type=PRIMITIVES[kind]), schema)
        if kind == "array":
            return Node(kind, target=self.parse(_attribute(schema, "items"), namespace))
        if kind == "map":
            key, value = self.parse("string", ""), self.parse(_attribute(schema, "values"), namespace)
            entry = Node("record", fields=[Field("key", key, "key"), Field("value", value, "value")])
            return Node(kind, target=entry)
        if kind in ("record", "error", "enum", "fixed"):
            return self.definition(schema, namespace)
        return self.reference(kind, namespace)

    def union(self, schema: list[Any], namespace: str) -> Node:
        branches = tuple(self.parse(each, namespace) for each in schema)
        _require(all(each.kind != "union" for each in branches), "a union holds another union")
        _require_distinct([each.name or each.kind for each in branches], "union branch")
        return Node("union", branches=branches)

    def reference(self, name: str, namespace: str) -> Node:
        node = self.named.get(_full_name(name, namespace)) or self.named.get(name)
        if node is None:
            raise _invalid(f"the type `{name}` is not defined")
        if node.name in self.unfinished:
            return Node("recursive", node.name, pa.string(), target=node)
        return node

    def definition(self, schema: dict[str, Any], namespace: str) -> Node:
        namespace = _attribute(schema, "namespace", str | None, namespace) or ""
        name = _full_name(_attribute(schema, "name", str), namespace)
        _require_distinct([name], "type name")
        _require(name and name not in self.named, f"the type name `{name}` is empty or defined twice")
        node = self.named[name] = Node("record" if schema["type"] == "error" else schema["type"], name)
        if node.kind == "enum":
            symbols = _attribute(schema, "symbols", list)
            _require_distinct(symbols, "symbol")
            node.symbols, node.type = tuple(symbols), pa.string()
        elif node.kind == "fixed":
            node.size = int(_attribute(schema, "size", int))
            _require(0 < node.size <= MAX_FIXED, f"the size of `{name}` is not from 1 to {MAX_FIXED:,}")
            node.type = pa.binary(node.size)
        else:
            self.unfinished.add(name)
            inside = name.rpartition(".")[0]
            node.fields = [self.field(each, inside) for each in _attribute(schema, "fields", list)]
            self.unfinished.remove(name)
            _require_distinct([each.name for each in node.fields], "field")
            _require_distinct([each.column for each in node.fields], "column")
        return _with_logical_type(node, schema)

    def field(self, schema: Any, namespace: str) -> Field:
        if not isinstance(schema, dict):
            raise _invalid(f"{schema!r:.80} is not a field")
        name = _attribute(schema, "name", str)
        aliases = tuple(each for each in _attribute(schema, "aliases", list, []) if isinstance(each, str))
        node = self.parse(_attribute(schema, "type"), namespace)
        column = _attribute(schema, ORIGINAL_NAME, str, name)
        return Field(name, node, column, aliases, schema.get("default", NO_DEFAULT))


def _full_name(name: str, namespace: str) -> str:
    return name if "." in name or not namespace else f"{namespace}.{name}"


def _with_logical_type(node: Node, schema: dict[str, Any]) -> Node:
    """Leaves the underlying type in place if the logical one is unknown or invalid, as Avro requires."""
    logical = str(schema.get("logicalType"))
    if (node.kind, logical) in TEMPORAL:
        node.type = TEMPORAL[node.kind, logical]
    elif node.kind == "long":
        node.type = MARKED_LONGS.get(str(schema.get(ORIGINAL_TYPE)), node.type)
    elif (node.kind, logical, node.size) in (("bytes", "big-decimal", 0), ("fixed", "uuid", 16)):
        node.logical, node.type = logical, pa.string()
    elif (logical, node.size) == ("duration", 12):
        node.logical, node.type = logical, DURATION
    elif logical == "decimal" and node.kind in ("bytes", "fixed"):
        _make_decimal(node, schema.get("precision"), schema.get("scale", 0))
    return node


def _make_decimal(node: Node, precision: Any, scale: Any) -> None:
    most = math.log10(2) * (8 * node.size - 1) if node.size else 2**31 - 1
    if type(precision) is int and type(scale) is int and 0 < precision <= most and 0 <= scale <= precision:
        node.logical, node.precision, node.scale = "decimal", precision, scale
        decimal = pa.decimal128 if precision <= 38 else pa.decimal256
        node.type = decimal(precision, scale) if precision <= 76 else pa.string()
