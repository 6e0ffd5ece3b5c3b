"""Record which data flows where."""

from alembic import op
from sqlalchemy import Column

from reservoir.store.columns import NAME

revision = "0001"
down_revision = None


def upgrade() -> None:
    names = ("target_kind", "target_name", "source_kind", "source_name")
    op.create_table("lineage", *(Column(name, NAME, primary_key=True) for name in names))
    if op.get_bind().dialect.name == "postgresql":  # a path may be longer than the 2,704 bytes of its keys
        op.execute("ALTER TABLE lineage DROP CONSTRAINT lineage_pkey, REPLICA IDENTITY FULL")
        op.execute(
            "CREATE UNIQUE INDEX ON lineage (target_kind, md5(target_name), source_kind, md5(source_name))"
        )
        op.execute("CREATE INDEX ON lineage USING hash (target_name)")
