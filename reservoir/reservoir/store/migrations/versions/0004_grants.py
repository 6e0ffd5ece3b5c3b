"""Keep owners and grants."""

from alembic import op
from sqlalchemy import Column

from reservoir.store.columns import NAME, TEXT

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.create_table(
        "grants",
        Column("grantee", NAME, primary_key=True),
        Column("resource", NAME, primary_key=True),
        Column("record", TEXT, nullable=False),
    )
    op.create_table(
        "owners",
        Column("owner", NAME, primary_key=True),
        Column("resource", NAME, primary_key=True),
        Column("identity", NAME, nullable=False),
    )
