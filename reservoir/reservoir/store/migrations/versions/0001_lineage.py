"""Record which data flows where."""

from alembic import op
from sqlalchemy import Column, String

revision = "0001"
down_revision = None


def upgrade() -> None:
    names = ("target_kind", "target_name", "source_kind", "source_name")
    op.create_table("lineage", *(Column(name, String, primary_key=True) for name in names))
