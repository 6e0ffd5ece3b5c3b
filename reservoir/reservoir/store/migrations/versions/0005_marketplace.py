"""Keep the marketplace's comments."""

from alembic import op
from sqlalchemy import Column, Float, String, Text

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.create_table(
        "comments",
        Column("id", String, primary_key=True),
        Column("entry", String, nullable=False),
        Column("author", String, nullable=False),
        Column("text", Text, nullable=False),
        Column("created", Float, nullable=False),
    )
    op.create_index("comments_by_entry", "comments", ["entry"])
