"""PostgreSQL's types, and which of them each of DuckDB's is sent as."""

from dataclasses import dataclass
from functools import lru_cache

from duckdb.sqltypes import DuckDBPyType

from reservoir.jobs.sql_text import sql_type


@dataclass(frozen=True)
class PgType:
    name: str
    oid: int
    array_oid: int
    title: str  # as `format_type` writes it
    size: int
    category: str
    duckdb: str  # what a parameter of this type becomes


TYPES = {
    kind.name: kind
    for kind in (
        PgType("bool", 16, 1000, "boolean", 1, "B", "BOOLEAN"),
        PgType("bytea", 17, 1001, "bytea", -1, "U", "BLOB"),
        PgType("char", 18, 1002, '"char"', 1, "S", "VARCHAR"),
        PgType("name", 19, 1003, "name", 64, "S", "VARCHAR"),
        PgType("int8", 20, 1016, "bigint", 8, "N", "BIGINT"),
        PgType("int2", 21, 1005, "smallint", 2, "N", "SMALLINT"),
        PgType("int4", 23, 1007, "integer", 4, "N", "INTEGER"),
        PgType("text", 25, 1009, "text", -1, "S", "VARCHAR"),
        PgType("oid", 26, 1028, "oid", 4, "N", "BIGINT"),
        PgType("json", 114, 199, "json", -1, "U", "JSON"),
        PgType("float4", 700, 1021, "real", 4, "N", "FLOAT"),
        PgType("float8", 701, 1022, "double precision", 8, "N", "DOUBLE"),
        PgType("bpchar", 1042, 1014, "character", -1, "S", "VARCHAR"),
        PgType("varchar", 1043, 1015, "character varying", -1, "S", "VARCHAR"),
        PgType("date", 1082, 1182, "date", 4, "D", "DATE"),
        PgType("time", 1083, 1183, "time without time zone", 8, "D", "TIME"),
        PgType("timestamp", 1114, 1115, "timestamp without time zone", 8, "D", "TIMESTAMP"),
        PgType("timestamptz", 1184, 1185, "timestamp with time zone", 8, "D", "TIMESTAMPTZ"),
        PgType("interval", 1186, 1187, "interval", 16, "T", "INTERVAL"),
        PgType("numeric", 1700, 1231, "numeric", -1, "N", "DECIMAL"),
        PgType("uuid", 2950, 2951, "uuid", 16, "U", "UUID"),
        PgType("jsonb", 3802, 3807, "jsonb", -1, "U", "JSON"),
    )
}
BY_OID = {oid: kind for kind in TYPES.values() for oid in (kind.oid, kind.array_oid)}
_SENT_AS = {
    "bool": ["boolean"],
    "bytea": ["blob"],
    "int2": ["tinyint", "utinyint", "smallint"],
    "int4": ["usmallint", "integer"],
    "int8": ["uinteger", "bigint"],
    "numeric": ["ubigint", "hugeint", "uhugeint", "decimal"],
    "float4": ["float"],
    "float8": ["double"],
    "date": ["date"],
    "time": ["time", "time_ns"],
    "timestamp": ["timestamp", "timestamp_s", "timestamp_ms", "timestamp_ns"],
    "timestamptz": ["timestamp with time zone", "timestamptz_ns"],
    "interval": ["interval"],
    "uuid": ["uuid"],
    "json": ["struct", "tuple", "map", "list", "array"],
}
_BY_ID = {id: TYPES[name] for name, ids in _SENT_AS.items() for id in ids}


@dataclass(frozen=True)
class Sent:
    """A list of plain values is an array. Other nested values are JSON, and what PostgreSQL lacks is text."""

    source: DuckDBPyType  # of one element, for an array
    kind: PgType
    is_array: bool = False
    zone: str = "UTC"  # in which an instant is written

    @property
    def oid(self) -> int:
        return self.kind.array_oid if self.is_array else self.kind.oid

    @property
    def size(self) -> int:
        return -1 if self.is_array else self.kind.size

    @property
    def digits(self) -> tuple[int, int] | None:
        """A decimal's precision and scale."""
        if self.source.id != "decimal":
            return None
        precision, scale = (int(str(value)) for _, value in self.source.children)
        return precision, scale

    @property
    def modifier(self) -> int:
        return (self.digits[0] << 16 | self.digits[1]) + 4 if self.digits else -1


@lru_cache(1024)
def sent_as(written: str) -> Sent:
    source = sql_type(written)
    if source.id in ("list", "array"):
        item = sent_as(str(source.children[0][1]))
        if not item.is_array and item.kind.name != "json":
            return Sent(item.source, item.kind, is_array=True)
    return Sent(source, TYPES["json"] if written == "JSON" else _BY_ID.get(source.id, TYPES["text"]))
