"""The database in which a flow's SQL runs, with the look-ups as they were when it was made."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from time import monotonic

import duckdb
import pyarrow as pa

from reservoir.access.principal import OWNER
from reservoir.bad_records import BadRecords
from reservoir.errors import Unavailable
from reservoir.jobs.formats import Types, types_of
from reservoir.jobs.sql_text import enclosable
from reservoir.project import Project
from reservoir.query.engine import connect
from reservoir.query.relations import Relations
from reservoir.query.sql import listed, name
from reservoir.query.time_travel import without_at
from reservoir.words import ModelError, Word

_LOST_IN_ARROW = ("HUGEINT", "UUID", "JSON")


@dataclass(frozen=True)
class Relation:
    """Rows as SQL sees them."""

    rows: pa.Table
    columns: str = "*"  # a select list
    casts: Mapping[str, str] = field(default_factory=dict)  # the SQL types that Arrow does not tell

    def select(self, database: duckdb.DuckDBPyConnection, label: str) -> str:
        """SQL for the rows, good until `label` is used again."""
        database.register(label, self.rows)
        casts = listed(f"CAST({name(each)} AS {kind}) AS {name(each)}" for each, kind in self.casts.items())
        return f"SELECT {self.columns}{f' REPLACE ({casts})' * bool(casts)} FROM {name(label)}"


class Scope:
    def __init__(self, project: Project, threads: int | None) -> None:
        self.database = connect(project, OWNER)
        if threads:
            self.database.execute(f"SET threads = {threads}")
        self.made_at = monotonic()
        self.has_lookups = False
        self._relations = Relations(project, self.database, committed=False, prune=False)
        self._texts: dict[str, str] = {}

    def bound(self, sql: str) -> duckdb.DuckDBPyRelation:
        return self._relations.binding(lambda: self.database.sql(sql))

    def types(self, sql: str) -> Types:
        return types_of(self.bound(sql))

    def fetched(self, sql: str) -> Relation:
        result = self.bound(sql)
        casts = {each: str(kind) for each, kind in types_of(result).items() if str(kind) in _LOST_IN_ARROW}
        return Relation(result.to_arrow_table(), casts=casts)

    def lookup(self, label: str, hidden: Collection[str]) -> str:
        """SQL for a table or view, without those of its columns."""
        self.has_lookups = True
        self._relations.override_built_ins(label)
        self.bound(select := f"SELECT * FROM {name(label)}")
        self.database.execute(f"CREATE VIEW IF NOT EXISTS {name(f'table {label}')} AS {select}")
        return without(f"FROM {name(f'table {label}')}", hidden)

    def tied(self, sql: str, inputs: Mapping[str, str]) -> str:
        """Users' SQL, in which each of these names stands for a SELECT."""
        if sql not in self._texts:
            self._texts[sql] = without_at(self.database, enclosable(sql))
        named = [f"{name(label)} AS NOT MATERIALIZED ({select})" for label, select in inputs.items()]
        return f"{'WITH ' * bool(named)}{listed(named)} SELECT * FROM (\n{self._texts[sql]})"

    def close(self) -> None:
        self.database.close()


def without(select: str, columns: Collection[str]) -> str:
    """The same rows without these columns, which they need not have."""
    unwanted = listed(f"'{column}'" for column in sorted(columns))
    return f"SELECT COLUMNS(lambda c: lower(c) NOT IN ({unwanted})) FROM ({select})" if columns else select


@contextmanager
def blaming(step: Word) -> Iterator[None]:
    """Tell a mistake in a step's SQL from a value that it cannot take."""
    try:
        yield
    except (duckdb.BinderException, duckdb.CatalogException, duckdb.ParserException) as error:
        problem = str(error).partition("\n\nLINE ")[0]
        raise ModelError(step, f"Step `{step}` cannot run. {problem}") from None
    except (duckdb.IOException, duckdb.OutOfMemoryException) as error:
        raise Unavailable(f"Step `{step}` could not finish. {error}") from None
    except duckdb.Error as error:
        raise BadRecords(f"Step `{step}` failed: {str(error).partition(chr(10))[0]}") from None
