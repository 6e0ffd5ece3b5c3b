"""Every metric, and a sample of one. The table in `docs/monitoring.md` is generated from these."""

from typing import Literal, NamedTuple


class Sample(NamedTuple):
    metric: "Metric"
    labels: tuple[str, ...]
    value: float
    cause: str  # what more is known of it, for an alert's message. Prometheus never sees it

    @property
    def named(self) -> dict[str, str]:
        return dict(zip(self.metric.labels, self.labels, strict=True))


class Metric(NamedTuple):
    name: str
    labels: tuple[str, ...]
    help: str

    @property
    def kind(self) -> Literal["counter", "gauge"]:
        return "counter" if self.name.endswith("_total") else "gauge"

    def __call__(self, value: float, *labels: str, cause: str = "") -> Sample:
        """A name that comes from a file's need not be text."""
        return Sample(self, tuple(map(_text, labels)), float(value), _text(cause))


def _text(words: str) -> str:
    return words.encode(errors="backslashreplace").decode()


METRICS: list[Metric] = []


def _metric(name: str, labels: str, help: str) -> Metric:
    METRICS.append(Metric(f"reservoir_{name}", tuple(labels.split()), help))
    return METRICS[-1]


MEASURED = _metric("part_measured", "part", "1 if all of this part could be measured, else 0")
MEASURING = _metric("part_duration_seconds", "part", "How long it took to measure")
FIRING = _metric("alerts", "alert", "For how many subjects the alert's condition holds")

ROLE_UP = _metric("role_up", "role", "1 if a copy of the role is running, else 0")
ROLE_COPIES = _metric("role_copies", "role", "The copies that are running")
ROLE_RESTARTS = _metric("role_restarts_total", "role copy", "How often the supervisor has restarted a copy")
ROLE_PROBLEMS = _metric("role_problems", "role", "The problems that `status` shows for the role")
DISK_FREE = _metric("disk_free_bytes", "", "Free space for the project's `data/`")

ROWS = _metric("table_rows", "table", "Stored rows, without the tail")
LAST_COMMIT = _metric("table_last_commit_timestamp_seconds", "table", "The last commit, with or without rows")
REJECTS = _metric("table_rejects", "table", "Stored rejects, including those that have been replayed")
REJECT_RATIO = _metric(
    "table_reject_ratio", "table", "Rejects among the records stored within `monitoring.reject_window`"
)
REJECT_LIMIT = _metric("reject_limit_ratio", "", "`monitoring.reject_ratio`")
IDLE = _metric("table_idle_seconds", "table", "Time since its rows changed, if it has a `freshness`")
IDLE_LIMIT = _metric("table_idle_limit_seconds", "table", "`tables.T.freshness`")

LAG = _metric("table_lag_records", "table topic", "Offsets that are not stored. A transaction takes one more")
LAG_TIME = _metric("table_lag_seconds", "table topic", "How long the oldest unstored record has waited")
STALLED = _metric(
    "table_stalled_seconds", "table topic", "How long a partition has had records waiting, and stored none"
)
STALLED_LIMIT = _metric("stalled_limit_seconds", "", "`monitoring.stalled` plus `persist.commit_interval`")
EXPIRY = _metric(
    "table_expiry_seconds",
    "table topic",
    "Time until Kafka may delete an unstored record. Only while a table is behind, and its topic has a limit",
)
EXPIRY_LIMIT = _metric(
    "table_expiry_limit_seconds", "table topic", "`monitoring.expiry`, or half of the retention if less"
)
CATCHING_UP = _metric(
    "table_catching_up", "table topic", "1 while a backlog is being stored, for up to `monitoring.stalled`"
)

CONNECTOR_STATE = _metric("connector_state", "connector state", "1 for the state that it is in, else 0")
CONNECTOR_FAILING = _metric("connector_failing", "connector", "1 if it is retrying or invalid, else 0")
CONNECTOR_TASKS = _metric("connector_tasks", "connector state", "Its tasks in each state")
CONNECTOR_RECORDS = _metric("connector_records_total", "connector", "Records that it has committed")
CONNECTOR_LAG = _metric("connector_lag_records", "connector", "What it has yet to move, if it can tell")
CONNECTOR_SUCCESS = _metric("connector_last_commit_timestamp_seconds", "connector", "Its last commit")
RETAINED_WAL = _metric(
    "slot_retained_wal_bytes", "connector slot", "The log that PostgreSQL keeps for a connector's slot"
)
RETAINED_WAL_LIMIT = _metric(
    "slot_retained_wal_limit_bytes",
    "connector slot",
    "`monitoring.retained_wal`, or half of the server's `max_slot_wal_keep_size` if less",
)

# Prometheus keeps the label `job` for itself.
JOB_RUNNING = _metric("job_running", "job_name", "1 if its last run is going on, else 0")
JOB_FAILING = _metric(
    "job_failing",
    "job_name",
    "1 if its file is broken, its last batch run to end failed, or its stream is failing",
)
STREAM_FAILING = _metric(
    "job_stream_failing", "job_name", "1 if a streaming job's worker fails, or waits for a server, else 0"
)
JOB_RUNS = _metric("job_runs_total", "job_name", "The number of its last run")
JOB_DURATION = _metric(
    "job_last_run_duration_seconds", "job_name", "How long its last run took, or has taken"
)
JOB_SUCCESS = _metric("job_last_success_timestamp_seconds", "job_name", "The end of its last good run")
JOB_OWED = _metric("job_owed_runs", "job_name", "Runs that are due, and wait for their turn")
OVERDUE = _metric("job_overdue_seconds", "job_name", "How long a run has been due without succeeding")
OVERDUE_LIMIT = _metric("overdue_limit_seconds", "", "`monitoring.overdue`")

DOCUMENTS = _metric(
    "marketplace_documents", "department state", "Documents that are `indexed`, `waiting` or `unread`"
)
FOLDER_PROBLEM = _metric("marketplace_folder_failing", "department", "1 if it cannot be scanned, else 0")

WORKERS = _metric("workers", "role", "Workers that report their load")
WORKERS_WANTED = _metric("workers_wanted", "role", "Workers that the load asks for, before any CPU budget")
WORK_LAG = _metric("workers_lag_records", "role", "Records that wait for them")
WORK_ARRIVALS = _metric("workers_arrivals_per_second", "role", "Records that arrive for them")
WORK_COST = _metric("workers_record_cost_seconds", "role", "CPU time for one record")
