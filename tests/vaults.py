"""Small vaults over loaded rows."""

from collections import Counter
from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pyarrow.parquet as pq

from reservoir import loading
from reservoir.access.principal import OWNER
from reservoir_datavault.build import build
from reservoir_datavault.vault import open_vault
from support import unique

START = datetime(2024, 1, 1, tzinfo=UTC)


def day(number):
    return START + timedelta(days=number)


def write_model(project, text, file="model.yml"):
    (project.root / "vault" / file).write_text(text)


def load_rows(project, table, rows, file=None, schema=None, **more):
    """Rows are dicts. A `file` that was loaded before needs `on_change`."""
    path = project.root / f"{file or unique(table)}.parquet"
    batch = rows if isinstance(rows, pa.Table) else pa.Table.from_pylist(rows, schema)
    pq.write_table(batch.replace_schema_metadata({"made": unique("file")}), path)
    return loading.load(project, loading.find_inputs(str(path), {}), table, **more)


def values(project, sql):
    return [tuple(row.values()) for row in project.sql(sql, committed=True).to_pylist()]


def actions(project, *names, **more):
    return {built.entity: built.action for built in build(project, names, **more)}


def counted(vault, sql):
    return Counter(
        tuple(map(repr, row.values())) for row in vault.database.sql(sql).to_arrow_table().to_pylist()
    )


def assert_served_by_its_table(project, view, committed=True):
    """The table can serve, and gives the same as the sources do."""
    with open_vault(project, OWNER, committed=committed, use_stored=False) as vault:
        plain = counted(vault, vault.select(view))
    with open_vault(project, OWNER, committed=committed) as vault:
        assert vault.standing(vault.model.entities[view])
        assert counted(vault, vault.select(view)) == plain
