"""The store's tables as they are now. A change here needs a migration, and a new `REVISION`."""

from sqlalchemy import Boolean, Column, Float, Index, Integer, MetaData, String, Table, Text

REVISION = "0006"
metadata = MetaData()

lineage = Table(
    "lineage",
    metadata,
    Column("target_kind", String, primary_key=True),
    Column("target_name", String, primary_key=True),
    Column("source_kind", String, primary_key=True),
    Column("source_name", String, primary_key=True),
)

job_runs = Table(
    "job_runs",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("job", String, nullable=False),
    Column("number", Integer, nullable=False),
    Column("report", Text, nullable=False),  # a `RunReport`, as JSON
    Index("job_runs_by_number", "job", "number", unique=True),
)

job_logs = Table(
    "job_logs",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("job", String, nullable=False),
    Column("number", Integer),  # null for what the scheduler says between runs
    Column("time", String, nullable=False),
    Column("step", String),
    Column("text", Text, nullable=False),
    Index("job_logs_by_job", "job", "id"),
)

job_agendas = Table(
    "job_agendas",
    metadata,
    Column("job", String, primary_key=True),
    Column("agenda", Text, nullable=False),  # an `Agenda`, as JSON
)

users = Table(
    "users",
    metadata,
    Column("name", String, primary_key=True),
    Column("admin", Boolean, nullable=False),
    Column("email", String),
    Column("subject", String, unique=True),  # who they are at the OpenID provider: its issuer and their id
    Column("removed", Boolean, nullable=False),  # the name stays taken, so that nobody inherits its grants
)

memberships = Table(
    "memberships",
    metadata,
    Column("user", String, primary_key=True),
    Column("group", String, primary_key=True),
    Column("provided", Boolean, nullable=False),  # by the OpenID provider, which restates it at each sign-in
)

tokens = Table(
    "tokens",
    metadata,
    Column("digest", String, primary_key=True),
    Column("user", String, nullable=False),
    Column("label", String, nullable=False),
    Column("created", Float, nullable=False),
    Column("until", Float),
    Column("parent", String),  # the digest of the token that a browser signed in with
)

comments = Table(
    "comments",
    metadata,
    Column("id", String, primary_key=True),
    Column("entry", String, nullable=False),  # the id of what it is about, in the marketplace
    Column("author", String, nullable=False),
    Column("text", Text, nullable=False),
    Column("created", Float, nullable=False),
    Index("comments_by_entry", "entry"),
)

sandboxes = Table(
    "sandboxes",
    metadata,
    Column("name", String, primary_key=True),
    Column("record", Text, nullable=False),  # a `Sandbox`, as JSON
)

grants = Table(
    "grants",
    metadata,
    Column("grantee", String, primary_key=True),
    Column("resource", String, primary_key=True),
    Column("record", Text, nullable=False),  # a `Grant`, as JSON
)

owners = Table(
    "owners",
    metadata,
    Column("owner", String, primary_key=True),  # a user or a group
    Column("resource", String, primary_key=True),
    Column("identity", String, nullable=False),  # tells the table from a later one of its name
)
