"""Keep sandboxes and their requests."""

from alembic import op
from sqlalchemy import Column, String, Text

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.create_table(
        "sandboxes", Column("name", String, primary_key=True), Column("record", Text, nullable=False)
    )
