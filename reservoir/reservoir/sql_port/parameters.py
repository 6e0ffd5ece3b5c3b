"""Parameters as SQL constants. Each is quoted, and stands in brackets, so that it can only be a value."""

import re
import struct
from collections.abc import Sequence
from decimal import Decimal, localcontext
from typing import Any

from pg_mimic.arrays import parse_array_literal
from pg_mimic.types import decode_binary_param

from reservoir.query.sql import listed, text
from reservoir.sql_port.failures import Refusal
from reservoir.sql_port.tokens import Token, Tokens, at, closing_bracket, written
from reservoir.sql_port.types import BY_OID, TYPES, PgType

# JDBC sends a date with no type and with its zone. DuckDB takes a zone only after a time of day.
_ZONED_DATE = re.compile(r"\A(\d{4}-\d\d-\d\d) ([+-]\d\d(?::\d\d){0,2})\Z")
_MALFORMED = (ValueError, ArithmeticError, LookupError, RecursionError, struct.error)


def bound(tokens: Tokens, oids: Sequence[int], values: Sequence[bytes | None], binary: Sequence[bool]) -> str:
    """The SQL with each `$n` replaced. A type of 0 is left for the query to decide."""
    replaced = list(tokens)
    for index, token in enumerate(tokens):
        if (number := token.parameter) is None:
            continue
        if not 1 <= number <= len(values):
            raise Refusal("42P02", f"There is no parameter ${number}.")
        oid, value = oids[number - 1], values[number - 1]
        try:
            constant = _constant(
                oid if oid in BY_OID else expected_type(tokens, index), value, binary[number - 1]
            )
        except UnicodeDecodeError:
            raise
        except _MALFORMED as error:
            raise Refusal("22P02", f"Parameter ${number} is not a value of its type: {error}.") from None
        replaced[index] = Token(f"({constant})", token.gap)
    return written(replaced)


def expected_type(tokens: Tokens, index: int) -> int:
    """The type that its neighbours give to a string or a parameter, or 0."""
    before, name = at(tokens, index - 1).word, at(tokens, index + 2).word
    if at(tokens, index + 1).word == "::" or (at(tokens, index + 1).word, before) == ("as", "("):
        known = (kind for kind in TYPES.values() if name in (kind.name, kind.title, kind.duckdb.lower()))
        kind = next(known, TYPES["int4"] if name == "int" else None)
        end = closing_bracket(tokens, index + 3) if at(tokens, index + 3).word == "(" else index + 2
        if at(tokens, end + 1).word == "[":
            return (kind or TYPES["text"]).array_oid
        return kind.oid if kind else 0
    if before == "(" and at(tokens, index - 2).word in ("any", "all", "some"):
        return TYPES["text"].array_oid
    return TYPES["int8"].oid if before in ("limit", "offset") else 0


def constant_of(oid: int, value: str) -> str:
    """A value in PostgreSQL's text, in DuckDB's SQL."""
    kind = BY_OID.get(oid)
    return _typed(kind, oid, parse_array_literal(value) if kind and oid == kind.array_oid else value)


def _constant(oid: int, value: bytes | None, binary: bool) -> str:
    if value is None:
        return _typed(BY_OID.get(oid), oid, None)
    if not binary or not oid:
        given = value.decode()
        is_text = oid in BY_OID and BY_OID[oid].duckdb == "VARCHAR"
        return constant_of(oid, given if is_text else _ZONED_DATE.sub(r"\1 00:00:00\2", given))
    with localcontext(prec=1000):  # the library's decoder rounds to the context
        return _typed(BY_OID[oid], oid, decode_binary_param(oid, value))


def _typed(kind: PgType | None, oid: int, value: Any) -> str:
    if value is None:
        return f"CAST(NULL AS {kind.duckdb}{'[]' * (oid == kind.array_oid)})" if kind else "NULL"
    if kind and isinstance(value, list):
        return (
            f"[{listed(_typed(kind, kind.oid, item) for item in value)}]" if value else f"[]::{kind.duckdb}[]"
        )
    if not kind or kind.duckdb == "VARCHAR":
        return text(value)  # with no cast it also fits a date or a number, as drivers expect
    if kind.name == "bytea" and value.startswith("\\x"):
        return f"from_hex({text(bytes.fromhex(value[2:]).hex())})"
    return _decimal(Decimal(value)) if kind.name == "numeric" else f"CAST({text(value)} AS {kind.duckdb})"


def _decimal(value: Decimal) -> str:
    if value.is_finite():
        scale = max(-int(value.as_tuple().exponent), 0)
        if (precision := max(value.adjusted() + 1, 1 - bool(scale)) + scale) <= 38:
            return f"CAST('{value:f}' AS DECIMAL({precision}, {scale}))"
    return f"CAST('{value}' AS DOUBLE)"
