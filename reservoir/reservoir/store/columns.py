"""Column types and expressions that mean the same in SQLite and in PostgreSQL."""

import string
from typing import Any

from sqlalchemy import (
    BigInteger,
    Column,
    ColumnElement,
    Connection,
    Dialect,
    Insert,
    Integer,
    String,
    Table,
    Text,
    TypeDecorator,
    func,
)

_ESCAPE = "\uffff"  # Unicode keeps it from ever being a character
_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)


class _AnyText(TypeDecorator[str]):
    """Text that may hold NUL, which PostgreSQL's cannot, and that sorts by its bytes whatever the locale."""

    impl = Text(collation="C")
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        return value and value.replace(_ESCAPE, f"{_ESCAPE}1").replace("\0", f"{_ESCAPE}0")

    def process_result_value(self, value: Any, dialect: Dialect) -> Any:
        return value and value.replace(f"{_ESCAPE}0", "\0").replace(f"{_ESCAPE}1", _ESCAPE)


NAME = String().with_variant(_AnyText(), "postgresql")
TEXT = Text().with_variant(_AnyText(), "postgresql")
NUMBER = Integer().with_variant(BigInteger(), "postgresql")  # 64 bits in both


def equals_in_any_case(column: Column[str], text: str) -> ColumnElement[bool]:
    """Only ASCII letters are folded."""
    return func.lower(column, type_=column.type) == text.translate(_LOWER)


def insert_if_new(connection: Connection, table: Table) -> Insert:
    """An insert that leaves out the rows whose key is taken."""
    if connection.dialect.name == "sqlite":
        return table.insert().prefix_with("OR IGNORE")
    from sqlalchemy.dialects.postgresql import insert

    return insert(table).on_conflict_do_nothing()
