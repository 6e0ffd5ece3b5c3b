"""Turns a query of PostgreSQL's catalogue into one SELECT for DuckDB that holds the catalogue itself."""

import logging

import sqlglot
from sqlglot import exp
from sqlglot.optimizer.normalize_identifiers import normalize_identifiers

from reservoir.access.principal import OWNER
from reservoir.query.sql import listed, name, text
from reservoir.sql_port.catalogue import CLASS_OID, EMPTY, RELATIONS, Catalogue
from reservoir.sql_port.failures import Refusal
from reservoir.sql_port.tokens import Tokens, at, written
from reservoir.sql_port.types import TYPES

LONGEST = 100_000  # characters. It is parsed in the server's own process
logging.getLogger("sqlglot").setLevel(logging.ERROR)

_TITLES = " ".join(
    f"WHEN {kind.oid} THEN {text(kind.title)} WHEN {kind.array_oid} THEN {text(kind.title + '[]')}"
    for kind in TYPES.values()
)
_TYPE_NAMES = " ".join(
    f"WHEN {text(word)} THEN {kind.oid}"
    for kind in TYPES.values()
    for word in sorted({kind.name, kind.title})
)
# The columns are renamed, or an argument such as `oid` would mean the subquery's own.
_CLASSES = "(SELECT oid AS _oid, relname AS _name FROM pg_class)"
_COMMENT = (
    "(SELECT _text FROM (SELECT objoid AS _oid, description AS _text FROM pg_description) WHERE _oid = _0)"
)
_ONLY_READS = "regexp_matches(_last, 'select|usage|connect', 'i')"
_CLASS_NAME = f"(SELECT _name FROM {_CLASSES} WHERE _oid = _0)"
# `_0` and `_1` are the first arguments, and `_table` and `_last` the last.
_FUNCTIONS = {
    "format_type": f"replace(CASE _0 {_TITLES} END, 'numeric', CASE WHEN _1 > 4 THEN "
    "'numeric(' || ((_1 - 4) >> 16) || ',' || ((_1 - 4) & 65535) || ')' ELSE 'numeric' END)",
    "to_regtype": f"CASE _0 {_TYPE_NAMES} END",
    "to_regclass": f"CASE WHEN CAST(_0 AS TEXT) IN ('pg_class', 'pg_catalog.pg_class') THEN {CLASS_OID} "
    f"ELSE (SELECT _oid FROM {_CLASSES} "
    "WHERE CAST(_0 AS TEXT) IN (_name, CAST(_oid AS TEXT)) "
    "OR replace(CAST(_0 AS TEXT), '\"', '') IN (_name, 'public.' || _name)) END",
    "current_setting": "(SELECT _text FROM (SELECT name AS _name, setting AS _text FROM pg_settings) "
    "WHERE _name = lower(_0))",
    "obj_description": _COMMENT,
    "pg_get_userbyid": text(OWNER.name),
    "pg_encoding_to_char": "'UTF8'",
    "quote_ident": "CASE WHEN regexp_full_match(_0, '[a-z_][a-z0-9_]*') THEN _0 "
    "ELSE '\"' || replace(_0, '\"', '\"\"') || '\"' END",
    "array_upper": "len(_0)",
    **dict.fromkeys(("pg_table_is_visible", "pg_type_is_visible", "pg_function_is_visible"), "true"),
    **dict.fromkeys(("pg_collation_is_visible", "pg_has_role"), "true"),
    **dict.fromkeys(("has_schema_privilege", "has_database_privilege"), _ONLY_READS),
    **dict.fromkeys(
        ("has_table_privilege", "has_any_column_privilege"),
        f"{_ONLY_READS} AND to_regclass(_table) IS NOT NULL",
    ),
    **dict.fromkeys(("pg_is_other_temp_schema", "pg_relation_is_publishable"), "false"),
    "pg_my_temp_schema": "0",
    **dict.fromkeys(
        (
            *("col_description", "shobj_description", "pg_get_expr", "pg_get_viewdef", "pg_get_partkeydef"),
            *("pg_get_function_result", "pg_get_function_arguments"),
            *("pg_get_constraintdef", "pg_get_indexdef", "pg_get_serial_sequence", "pg_tablespace_location"),
        ),
        "CAST(NULL AS TEXT)",
    ),
    **dict.fromkeys(
        (
            "pg_table_size",
            "pg_relation_size",
            "pg_total_relation_size",
            "pg_database_size",
            "pg_stat_get_numscans",
        ),
        "CAST(NULL AS BIGINT)",
    ),
}
_WORDS = {*RELATIONS, *_FUNCTIONS, "regclass", "regtype"}


def asks_catalogue(tokens: Tokens) -> bool:
    return any(
        token.name in _WORDS or (token.name == "information_schema" and at(tokens, index + 1).word == ".")
        for index, token in enumerate(tokens)
    )


def over_catalogue(tokens: Tokens, catalogue: Catalogue) -> str:
    """Parameters stay as they are."""
    query = _parsed(written(tokens))
    for select in reversed(list(query.find_all(exp.Select))):
        _drop_if_empty(select)
    for node in reversed(list(query.walk())):
        if (replacement := _in_duckdb(node)) is not None:
            node.replace(replacement)
    used: dict[str, str] = {}
    for table in list(query.find_all(exp.Table)):
        if (relation := _relation(table)) in EMPTY:
            table.replace(_no_rows(table, query))
        elif relation in RELATIONS:
            used[relation] = label = f"_{relation.replace('information_schema.', '')}"
            table.replace(exp.table_(label, alias=table.alias_or_name, quoted=True))
        elif table.db == "information_schema":
            raise Refusal("42P01", f"This port's catalogue has no {relation}.")
        elif table.db == "public":
            table.set("db", exp.to_identifier("main"))
    constants = [f"{name(label)} AS ({catalogue.select(relation)})" for relation, label in used.items()]
    sql = query.sql("duckdb")
    if not constants:
        return sql
    opening = next((start for start in ("WITH RECURSIVE ", "WITH ") if sql.startswith(start)), "")
    return f"{opening or 'WITH '}{listed(constants)}{', ' if opening else ' '}{sql.removeprefix(opening)}"


def _parsed(sql: str) -> exp.Query:
    if len(sql) > LONGEST:
        raise Refusal(
            "54000", f"A query of the catalogue may have {LONGEST:,} characters, and this has {len(sql):,}."
        )
    try:
        query = sqlglot.parse_one(sql, read="postgres")
    except sqlglot.errors.SqlglotError as error:
        raise Refusal(
            "42601", f"The query of the catalogue cannot be read: {str(error).splitlines()[0]}"
        ) from None
    except RecursionError:
        raise Refusal("54001", "The query of the catalogue is nested too deeply.") from None
    if not isinstance(query, exp.Query):
        raise Refusal("0A000", "The catalogue can only be read with SELECT.")
    return normalize_identifiers(query, dialect="postgres")


def _relation(table: exp.Expr) -> str:
    if not isinstance(table, exp.Table):
        return ""
    own = table.name or (table.this.name if isinstance(table.this, exp.Anonymous) else "")
    return f"{table.db}.{own}" if table.db else own


def _drop_if_empty(select: exp.Select) -> None:
    """Clients ask about keys and indexes in ways that only PostgreSQL can run. There are none, so it need not."""
    joins, source = select.args.get("joins") or [], select.args.get("from_")
    if not source or select.is_star or any(join.side in ("RIGHT", "FULL") for join in joins):
        return
    if not any(map(_is_empty, [source.this, *(join.this for join in joins if not join.side)])):
        return
    totals = [] if select.args.get("group") else [each for each in select.selects if _is_total(each, select)]
    values = [
        exp.alias_(
            exp.Literal.number(0) if each.find(exp.Count) else exp.null(),
            each.output_name or "?column?",
            quoted=True,
        )
        for each in select.selects
    ]
    if any(
        not isinstance(each.unalias(), exp.AggFunc) and each.find(exp.Count, exp.Coalesce) for each in totals
    ):
        return
    for key in list(select.args):
        select.set(key, None)
    select.set("expressions", values)
    if not totals:
        select.where(exp.false(), copy=False).meta["empty"] = True


def _is_total(value: exp.Expr, select: exp.Select) -> bool:
    return any(each.find_ancestor(exp.Select, exp.Window) is select for each in value.find_all(exp.AggFunc))


def _is_empty(source: exp.Expr) -> bool:
    return _relation(source) in EMPTY or (isinstance(source, exp.Subquery) and "empty" in source.this.meta)


def _no_rows(table: exp.Table, query: exp.Query) -> exp.Expr:
    """With every column that the query takes from it."""
    alias = table.alias_or_name or _relation(table)
    named = {
        column.name for column in query.find_all(exp.Column) if column.table == alias and not column.is_star
    }
    columns = sorted(named.union(EMPTY[_relation(table)].split()))
    nothing = exp.select(*(exp.alias_(exp.null(), column, quoted=True) for column in columns)).where(
        exp.false()
    )
    return nothing.subquery(exp.to_identifier(alias, quoted=True))


def _in_duckdb(node: exp.Expr) -> exp.Expr | None:
    if isinstance(node, exp.Anonymous) and node.name.lower() in _FUNCTIONS:
        return _call(node.name.lower(), node.expressions)
    if isinstance(node, exp.Format) and node.this.name == "%I.%I":
        return _filled("quote_ident(_0) || '.' || quote_ident(_1)", node.expressions)
    if not isinstance(node, exp.Cast):
        return None
    value = node.this
    constant = isinstance(value.unnest(), exp.Literal | exp.Parameter | exp.Placeholder)
    match node.to.sql("postgres").lower().strip('"'):
        case "regclass" | "regtype" as kind if constant:
            return _call(f"to_{kind}", [value])
        case "regclass" if isinstance(node.parent, exp.Select | exp.Alias | exp.Cast):
            return _filled(_CLASS_NAME, [value])
        case "regtype":
            return _call("format_type", [value])
        case "regproc":
            return _filled("replace(_0, 'pg_catalog.', '')", [value])
        case "regclass" | "regnamespace" | "name" | "char":
            return exp.cast(value, "text")
    return None


def _call(function: str, arguments: list[exp.Expr]) -> exp.Expr:
    return _filled(_FUNCTIONS[function], arguments)


def _filled(template: str, arguments: list[exp.Expr]) -> exp.Expr:
    if sum(1 for argument in arguments for _ in argument.walk()) > 1000:  # a template may repeat an argument
        raise Refusal("54001", "The query of the catalogue is nested too deeply.")
    padded = [exp.null(), exp.null(), *arguments, exp.null(), exp.null()]
    given = {"_0": padded[2], "_1": padded[3], "_table": padded[-4], "_last": padded[-3]}
    filled = exp.paren(sqlglot.parse_one(template, read="duckdb"))
    for column in list(filled.find_all(exp.Column)):
        if column.name in given:
            column.replace(exp.paren(given[column.name]))
    for inner in list(filled.find_all(exp.Anonymous)):
        if inner.name in _FUNCTIONS:
            inner.replace(_call(inner.name, inner.expressions))
    return filled
