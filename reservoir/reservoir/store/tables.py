"""The store's tables as they are now. A change here needs a migration, and a new `REVISION`."""

from sqlalchemy import Column, MetaData, String, Table

REVISION = "0001"
metadata = MetaData()

lineage = Table(
    "lineage",
    metadata,
    Column("target_kind", String, primary_key=True),
    Column("target_name", String, primary_key=True),
    Column("source_kind", String, primary_key=True),
    Column("source_name", String, primary_key=True),
)
