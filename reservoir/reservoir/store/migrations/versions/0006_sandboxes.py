"""Keep sandboxes and their requests."""

from alembic import op
from sqlalchemy import Column

from reservoir.store.columns import NAME, TEXT

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.create_table(
        "sandboxes", Column("name", NAME, primary_key=True), Column("record", TEXT, nullable=False)
    )
