"""Keep the history of jobs' runs, and where their schedules stand."""

from alembic import op
from sqlalchemy import Column

from reservoir.store.columns import NAME, NUMBER, TEXT

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "job_runs",
        Column("id", NUMBER, primary_key=True),
        Column("job", NAME, nullable=False),
        Column("number", NUMBER, nullable=False),
        Column("report", TEXT, nullable=False),
    )
    op.create_index("job_runs_by_number", "job_runs", ["job", "number"], unique=True)
    op.create_table(
        "job_logs",
        Column("id", NUMBER, primary_key=True),
        Column("job", NAME, nullable=False),
        Column("number", NUMBER),
        Column("time", NAME, nullable=False),
        Column("step", NAME),
        Column("text", TEXT, nullable=False),
    )
    op.create_index("job_logs_by_job", "job_logs", ["job", "id"])
    op.create_table(
        "job_agendas", Column("job", NAME, primary_key=True), Column("agenda", TEXT, nullable=False)
    )
