"""The store's tables as they are now. A change here needs a migration, and a new `REVISION`."""

from sqlalchemy import Boolean, Column, Float, Index, MetaData, Table

from reservoir.store.columns import NAME, NUMBER, TEXT

REVISION = "0006"
metadata = MetaData()

lineage = Table(
    "lineage",
    metadata,
    Column("target_kind", NAME, primary_key=True),
    Column("target_name", NAME, primary_key=True),
    Column("source_kind", NAME, primary_key=True),
    Column("source_name", NAME, primary_key=True),
)

job_runs = Table(
    "job_runs",
    metadata,
    Column("id", NUMBER, primary_key=True),
    Column("job", NAME, nullable=False),
    Column("number", NUMBER, nullable=False),
    Column("report", TEXT, nullable=False),  # a `RunReport`, as JSON
    Index("job_runs_by_number", "job", "number", unique=True),
)

job_logs = Table(
    "job_logs",
    metadata,
    Column("id", NUMBER, primary_key=True),
    Column("job", NAME, nullable=False),
    Column("number", NUMBER),  # null for what the scheduler says between runs
    Column("time", NAME, nullable=False),
    Column("step", NAME),
    Column("text", TEXT, nullable=False),
    Index("job_logs_by_job", "job", "id"),
)

job_agendas = Table(
    "job_agendas",
    metadata,
    Column("job", NAME, primary_key=True),
    Column("agenda", TEXT, nullable=False),  # an `Agenda`, as JSON
)

users = Table(
    "users",
    metadata,
    Column("name", NAME, primary_key=True),
    Column("admin", Boolean, nullable=False),
    Column("email", NAME),
    Column("subject", NAME, unique=True),  # who they are at the OpenID provider: its issuer and their id
    Column("removed", Boolean, nullable=False),  # the name stays taken, so that nobody inherits its grants
)

memberships = Table(
    "memberships",
    metadata,
    Column("user", NAME, primary_key=True),
    Column("group", NAME, primary_key=True),
    Column("provided", Boolean, nullable=False),  # by the OpenID provider, which restates it at each sign-in
)

tokens = Table(
    "tokens",
    metadata,
    Column("digest", NAME, primary_key=True),
    Column("user", NAME, nullable=False),
    Column("label", NAME, nullable=False),
    Column("created", Float, nullable=False),
    Column("until", Float),
    Column("parent", NAME),  # the digest of the token that a browser signed in with
)

comments = Table(
    "comments",
    metadata,
    Column("id", NAME, primary_key=True),
    Column("entry", NAME, nullable=False),  # the id of what it is about, in the marketplace
    Column("author", NAME, nullable=False),
    Column("text", TEXT, nullable=False),
    Column("created", Float, nullable=False),
    Index("comments_by_entry", "entry"),
)

sandboxes = Table(
    "sandboxes",
    metadata,
    Column("name", NAME, primary_key=True),
    Column("record", TEXT, nullable=False),  # a `Sandbox`, as JSON
)

grants = Table(
    "grants",
    metadata,
    Column("grantee", NAME, primary_key=True),
    Column("resource", NAME, primary_key=True),
    Column("record", TEXT, nullable=False),  # a `Grant`, as JSON
)

owners = Table(
    "owners",
    metadata,
    Column("owner", NAME, primary_key=True),  # a user or a group
    Column("resource", NAME, primary_key=True),
    Column("identity", NAME, nullable=False),  # tells the table from a later one of its name
)
