"""Keep users, their groups and their tokens."""

from alembic import op
from sqlalchemy import Boolean, Column, Float

from reservoir.store.columns import NAME

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "users",
        Column("name", NAME, primary_key=True),
        Column("admin", Boolean, nullable=False),
        Column("email", NAME),
        Column("subject", NAME, unique=True),
        Column("removed", Boolean, nullable=False),
    )
    op.create_table(
        "memberships",
        Column("user", NAME, primary_key=True),
        Column("group", NAME, primary_key=True),
        Column("provided", Boolean, nullable=False),
    )
    op.create_table(
        "tokens",
        Column("digest", NAME, primary_key=True),
        Column("user", NAME, nullable=False),
        Column("label", NAME, nullable=False),
        Column("created", Float, nullable=False),
        Column("until", Float),
        Column("parent", NAME),
    )
