"""Keep the marketplace's comments."""

from alembic import op
from sqlalchemy import Column, Float

from reservoir.store.columns import NAME, TEXT

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.create_table(
        "comments",
        Column("id", NAME, primary_key=True),
        Column("entry", NAME, nullable=False),
        Column("author", NAME, nullable=False),
        Column("text", TEXT, nullable=False),
        Column("created", Float, nullable=False),
    )
    op.create_index("comments_by_entry", "comments", ["entry"])
