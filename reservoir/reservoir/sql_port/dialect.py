"""Turns PostgreSQL's idioms into DuckDB's, and leaves all else as it is written."""

import re
from collections.abc import Callable
from contextlib import suppress

import pyarrow as pa
import sqlglot

from reservoir.query.sql import text
from reservoir.sql_port.parameters import constant_of, expected_type
from reservoir.sql_port.tokens import Token, Tokens, at, closing_bracket, outermost, split, tokens_of, written
from reservoir.sql_port.types import BY_OID
from reservoir.sql_port.variables import Variables

# DuckDB lacks these, or would give them fewer digits than PostgreSQL does.
_CASTS = {"float": "DOUBLE", "jsonb": "JSON", "name": "VARCHAR"} | dict.fromkeys(
    ("numeric", "decimal"), "DECIMAL(38, 18)"
)
_AFTER_SELECT_LIST = {
    "from",
    "where",
    "group",
    "having",
    "order",
    "limit",
    "offset",
    "union",
    "intersect",
    "except",
}
_BARE = {"current_user", "session_user", "current_role", "current_schema", "current_catalog"}
_Replacement = tuple[int, str] | None  # how many tokens go, and what takes their place


def without_system_names(tokens: Tokens, variables: Variables) -> Tokens:
    """The first step for every query: `pg_catalog.` goes, and what the session knows becomes a constant."""
    tokens = _rewritten(tokens, _unqualified)
    return _rewritten(tokens, lambda tokens, index: _of_session(tokens, index, variables))


def for_duckdb(tokens: Tokens, database: str) -> Tokens:
    own = any(
        token.name == "public" and at(tokens, index + 1).word != "." for index, token in enumerate(tokens)
    )
    tokens = _rewritten(tokens, lambda tokens, index: _public(tokens, index, database, own))
    for replacement in (_literal, _cast, _to_char, _descending, _like):
        tokens = _rewritten(tokens, replacement)
    return tokens


def lone_constant(tokens: Tokens) -> pa.Array | None:
    """The answer to the likes of `SELECT 1`. Pools test connections so, and must not wait for a turn."""
    if len(tokens) != 2 or tokens[0].word != "select":
        return None
    if re.fullmatch("[0-9]{1,9}", tokens[1].text):
        return pa.array([int(tokens[1].text)], pa.int32())
    return None if tokens[1].string is None else pa.array([tokens[1].string])


def column_names(tokens: Tokens) -> list[str | None]:
    """Each column's name where PostgreSQL's differs from DuckDB's. Empty if the select list has a star."""
    words = list(outermost(tokens))
    start = next((index + 1 for index, word in words if word == "select"), len(tokens))
    end = next((index for index, word in words if index >= start and word in _AFTER_SELECT_LIST), len(tokens))
    items = split(tokens[start + (at(tokens, start).word == "distinct") : end], ",")
    if at(tokens, end - 1).word == "distinct" or any(
        token.word in ("columns", "unnest") for token in tokens[start:end]
    ):
        return []
    return [] if any(item[-1].word == "*" for item in items) else list(map(_name, items))


def _name(item: Tokens) -> str | None:
    words = [word for _, word in outermost(item)]
    if at(item, len(item) - 2).word == "as":
        return item[-1].name if item[-1].is_name else None
    if words[-2:-1] == ["::"]:
        return _name(item[:-2]) or (item[0].name if len(item) == 3 else None)
    if words[:2] == ["pg_catalog", "."]:
        return _name(item[2:])
    if (
        item[0].is_name
        and words[1:3] == ["(", ")"]
        and words[3:4] in ([], ["over"], ["filter"])
        and words[-1] == ")"
    ):
        return item[0].name
    if len(item) == 1 and words[0] in _BARE:
        return words[0]
    return None if item[-1].is_name else "?column?"


def _rewritten(tokens: Tokens, replacement: Callable[[Tokens, int], _Replacement]) -> Tokens:
    result, index = [], 0
    while index < len(tokens):
        if found := replacement(tokens, index):
            result += tokens_of(found[1] + tokens[min(index + found[0], len(tokens)) - 1].gap)
            index += found[0]
        else:
            result.append(tokens[index])
            index += 1
    return result


def _unqualified(tokens: Tokens, index: int) -> _Replacement:
    names = [token.name for token in tokens[index : index + 6]]
    if names[:4] == ["operator", "(", "pg_catalog", "."] and names[5:] == [")"]:
        return 6, f"{names[4]} "
    if names[:3] == ["collate", "pg_catalog", "."]:
        return 4, ""
    if names[:2] in (["collate", "default"], ["collate", "C"]):
        return 2, ""
    return (2, "") if names[:2] == ["pg_catalog", "."] else None


def _of_session(tokens: Tokens, index: int, variables: Variables) -> _Replacement:
    word = tokens[index].word
    if at(tokens, index - 1).word in (".", "as"):
        return None
    called = at(tokens, index + 1).word == "("
    if word in variables.facts and (called or word in _BARE):
        return (closing_bracket(tokens, index + 1) + 1 - index if called else 1), variables.facts[word]
    if called and word in ("current_setting", "set_config") and (name := at(tokens, index + 2).string):
        end = closing_bracket(tokens, index + 1)
        if word == "set_config" and (value := at(tokens, index + 4).string) is not None:
            variables.set(name, value)
        lenient = word == "current_setting" and at(tokens, index + 4).word == "true"
        return end + 1 - index, "NULL" if lenient and not variables.has(name) else text(variables.get(name))
    return None


def _public(tokens: Tokens, index: int, database: str, own: bool) -> _Replacement:
    """With `own`, the query also uses the word as a name of its own, so `public.x` may be a column."""
    names, before = [token.name for token in tokens[index : index + 4]], at(tokens, index - 1).word
    if names == [database, ".", "public", "."] and before in ("from", "join", ","):
        return 3, "main"
    if (
        names[:2] == ["public", "."]
        and before != "."
        and (not own or before in ("from", "join") or names[3:] == ["."])
    ):
        return 1, "main"
    return None


def _descending(tokens: Tokens, index: int) -> _Replacement:
    """PostgreSQL sorts null as the greatest value."""
    before, after = at(tokens, index - 1).word, at(tokens, index + 1).word
    if tokens[index].word == "desc" and before not in ("", "(", ".", "as") and after != "nulls":
        return 1, f"{tokens[index].text} NULLS FIRST"
    return None


def _like(tokens: Tokens, index: int) -> _Replacement:
    """In PostgreSQL a backslash escapes, unless the query names another character."""
    token, after = tokens[index], at(tokens, index + 1).word
    if (
        at(tokens, index - 1).word in ("like", "ilike")
        and (token.parameter or "\\" in (token.string or ""))
        and after not in ("escape", "||", "::", "collate")
    ):
        return 1, f"{token.text} ESCAPE '\\'"
    return None


def _cast(tokens: Tokens, index: int) -> _Replacement:
    before, after = at(tokens, index - 1).word, at(tokens, index + 1).word
    if (kind := _CASTS.get(tokens[index].word)) and after != "(":
        return (1, kind) if before == "::" or (before == "as" and _is_in_cast(tokens, index)) else None
    return None


def _is_in_cast(tokens: Tokens, index: int) -> bool:
    depth = 0
    while index > 0 and depth >= 0 and (depth or tokens[index].word != "select"):
        index -= 1
        depth += (tokens[index].word == ")") - (tokens[index].word == "(")
    return depth < 0 and at(tokens, index - 1).word in ("cast", "try_cast")


def _literal(tokens: Tokens, index: int) -> _Replacement:
    r"""`'{1,2}'` and `'\x00ff'`, which drivers write for arrays and bytes."""
    value = tokens[index].string or ""
    oid = expected_type(tokens, index) if value.startswith(("{", "\\x")) else 0
    if oid and (oid == BY_OID[oid].array_oid or BY_OID[oid].name == "bytea"):
        with suppress(ValueError, ArithmeticError, LookupError):
            return 1, f"({constant_of(oid, value)})"
    return None


def _to_char(tokens: Tokens, index: int) -> _Replacement:
    if tokens[index].word != "to_char" or at(tokens, index + 1).word != "(":
        return None
    end = closing_bracket(tokens, index + 1)
    match split(tokens[index + 2 : end], ","):
        case [value, [Token(string=str(pattern)) as given]] if not {"9", "0"} & set(pattern):
            call = sqlglot.transpile(f"to_char(x, {given.text})", read="postgres", write="duckdb")[0]
            return end + 1 - index, call.replace("(x,", f"({written(_rewritten(value, _to_char))},", 1)
    return None
