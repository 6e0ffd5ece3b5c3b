"""Keep owners and grants."""

from alembic import op
from sqlalchemy import Column, String, Text

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.create_table(
        "grants",
        Column("grantee", String, primary_key=True),
        Column("resource", String, primary_key=True),
        Column("record", Text, nullable=False),
    )
    op.create_table(
        "owners",
        Column("owner", String, primary_key=True),
        Column("resource", String, primary_key=True),
        Column("identity", String, nullable=False),
    )
