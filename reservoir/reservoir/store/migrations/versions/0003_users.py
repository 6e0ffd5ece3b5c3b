"""Keep users, their groups and their tokens."""

from alembic import op
from sqlalchemy import Boolean, Column, Float, String

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "users",
        Column("name", String, primary_key=True),
        Column("admin", Boolean, nullable=False),
        Column("email", String),
        Column("subject", String, unique=True),
        Column("removed", Boolean, nullable=False),
    )
    op.create_table(
        "memberships",
        Column("user", String, primary_key=True),
        Column("group", String, primary_key=True),
        Column("provided", Boolean, nullable=False),
    )
    op.create_table(
        "tokens",
        Column("digest", String, primary_key=True),
        Column("user", String, nullable=False),
        Column("label", String, nullable=False),
        Column("created", Float, nullable=False),
        Column("until", Float),
        Column("parent", String),
    )
