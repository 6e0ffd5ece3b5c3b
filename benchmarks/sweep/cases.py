"""The cases of the sweep. A row gives a feature, its ways, its check, and the inputs that it is run on."""

import time
import zipfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa

from benchmarks.sweep import checks, crowds, inputs
from benchmarks.sweep.inputs import COMMITS, FOLDER, PARTITIONS, file, table, then, topic
from benchmarks.sweep.model import Case, Check, Given, Input, Site, Way
from benchmarks.sweep.rows import CONTACTS, DAILY, LONG, SHORT, TALL, WIDE
from benchmarks.sweep.ways import cli, http, python, sql_port
from reservoir.access.grants import list_grants
from reservoir.access.principal import OWNER
from reservoir.access.users import list_users
from reservoir.jobs.launch import launch
from reservoir.jobs.loader import find_job
from reservoir.jobs.overview import summaries
from reservoir.persist.foreground import persist
from reservoir.upkeep.compaction import compact_tables
from reservoir.upkeep.deleting import delete_rows
from reservoir.upkeep.history import table_history
from reservoir.upkeep.reports import list_tables, show_table
from reservoir.upkeep.verify import verify
from reservoir_datavault.build import build
from reservoir_datavault.flows.api import open_flow
from reservoir_deploy.backup.saving import back_up
from reservoir_imp.catalogue.profiles import profile_table
from reservoir_imp.stages.indexing import index_folder
from reservoir_planner.intents import Request, plan
from reservoir_planner.intents.report import answer_report

ALL = "select columns('^[a-z]') from {table}"  # without the system's columns
ONE = "select id, note from {table} where id = 0"
SHAPES = (TALL, WIDE, LONG)
TABLES = [table(shape) for shape in SHAPES]
TOPICS = [*map(topic, SHAPES), PARTITIONS]


def each(feature: str, ways: Sequence[Way], check: Check, *given: Input, flat: bool = False) -> list[Case]:
    return [Case(feature, one, ways, check, flat) for one in given]


def once(given: Input, *steps: inputs.Step) -> Input:
    return then(given, *steps, used_up=True)


def query(sql: str) -> list[Way]:
    return [
        python(f'project.sql("{sql}")', lambda it: it.project.sql(sql.format_map(vars(it))), pa.table),
        http("/api/query", {"sql": sql}, checks.from_json),
        cli(f'query "{sql}" --format json', checks.from_json),
    ]


def loading(source: str) -> list[Way]:
    return [
        python("loading.load", lambda it: inputs.load_file(it.project, it.path, it.new)),
        cli(f"load {source} --table {{new}} --event-time at --json"),
    ]


def _register(given: Given) -> Any:
    return given.project.registry.register(given.new, crowds.schema(given.size))


def _registered(given: Given, schema_id: int) -> checks.Pair:
    found = given.project.registry.schema(schema_id)
    return found and found.definition, crowds.schema(given.size)


def _evolve(given: Given) -> Any:
    return given.project.registry.register("evolving", crowds.schema(20 + given.size))


def _evolved(given: Given, schema_id: int) -> checks.Pair:
    found = given.project.registry.latest("evolving")
    return found and (found.id, found.definition), (schema_id, crowds.schema(20 + given.size))


def _compacted(given: Given, done: Any) -> checks.Pair:
    found, expected = checks.holds("{table}")(given, done)
    return (found, done[0]["files_added"]), (expected, 1)


def _backed_up(given: Given, saved: Any) -> checks.Pair:
    with zipfile.ZipFile(saved["file"]) as archive:
        return checks.counts_members(given, [Path(name).stem for name in archive.namelist()])


def _chained(given: Given, _run: Any) -> checks.Pair:
    return given.project.sql(f"FROM {given.table}_out ORDER BY id").equals(given.rows), True


def _planned(given: Given, answer: Any) -> checks.Pair:
    return (len(answer["columns"]), len(answer["steps"])), (given.rows.num_columns, 1)


def _looked_up(given: Given, answer: Any) -> checks.Pair:
    return answer["satellites"][f"{given.table}_all"]["note"], given.rows["note"][7].as_py()


def _hit(given: Given, answer: Any) -> checks.Pair:
    return answer["hits"][0]["title"], given.table


def _indexed(given: Given) -> None:
    index_folder(given.project, given.path, given.table)
    given.table = f"Report 1 on {given.table}"


def _searched(given: Given) -> None:
    given.project.search(given.table)


LOAD, LOADED = loading("{path}"), checks.holds("{new}")
SHOW = [python("show_table", lambda it: show_table(it.project, it.table)), cli("table show {table} --json")]
VERIFY = [python("verify", lambda it: verify(it.project, it.table)), cli("table verify {table} --json")]
HISTORY = [
    python("table_history", lambda it: table_history(it.project, it.table, 2)),
    cli("table history {table} --limit 2 --json"),
]
COMPACT = [
    python("compact_tables", lambda it: compact_tables(it.project, it.table, time.time())),
    cli("table compact {table} --json"),
]
DELETE = [
    python("delete_rows", lambda it: delete_rows(it.project, it.table, "id > 0", accept=True)),
    cli('table delete {table} --where "id > 0" --yes --json'),
]
PROFILE = [
    python("profile_table", lambda it: profile_table(it.project, OWNER, it.table)),
    cli("table profile {table} --json"),
]
BUILD = [python("build", lambda it: list(build(it.project))), cli("vault build --json")]
FLOW = [
    python("open_flow().run", lambda it: open_flow(it.project, it.table).run()),
    cli("flow run {table} --json"),
]
JOB = [
    python("launch", lambda it: launch(it.project, find_job(it.project, it.table), progress=False)),
    cli("job run {table} --json"),
]
PLAN = [
    python("plan", lambda it: plan(it.project, Request(it.table, ["parse names"])), answer_report),
    http("/api/plan", {"table": "{table}", "intents": "parse names"}),
    cli('plan --table {table} --intent "parse names" --dry-run --json'),
]
INDEX = [
    python("index_folder", lambda it: index_folder(it.project, it.path, it.table)),
    cli("imp index {path} --json"),
]
SEARCH = [
    python("project.search", lambda it: it.project.search(it.table)),
    http("/api/search?q={table}"),
    cli('imp search "{table}" --json'),
]
PERSIST = [
    python("foreground.persist", lambda it: persist(it.project, it.table, None, True, lambda *_: None)),
    cli("persist {table} --until-caught-up", str),
]
GRANTED = [http("/api/query", {"sql": ALL}, checks.from_json), sql_port(ALL, checks.from_cursor)]
CONNECT = [cli("connect run {table} --until-caught-up", str)]
STATUS = [cli("status --json")]
METRICS = [http("/metrics", parse=bytes.decode), cli("metrics", str)]
BACKUP = [
    python("back_up", lambda it: back_up(it.project, it.project.root / "in" / it.new)),
    cli("backup {project.root}/in/{new} --json"),
]
LOOK_UP = [http("/api/vault/{table}?key=7")]
WRITTEN = checks.holds("{table}_out")
SPREAD = then(PARTITIONS, inputs.stored)
REGISTER = [Way("HTTP", "POST /subjects/{new}/versions", _register, int)]
EVOLVE = [Way("HTTP", "POST /subjects/evolving/versions", _evolve, int)]
LIST = [python("list_tables", lambda it: list_tables(it.project)), cli("table list --json")]
SHOW_TABLES = [http("/api/query", {"sql": "show tables"})]
USERS = [
    python("list_users", lambda it: list_users(it.project)),
    http("/api/users"),
    cli("access user list --json"),
]
GRANTS = [
    python("list_grants", lambda it: list_grants(it.project, OWNER)),
    http("/api/grants"),
    cli("access list --json"),
]
JOBS = [python("summaries", lambda it: summaries(it.project)), http("/api/jobs"), cli("job list --json")]
CONNECTORS = [http("/connectors?expand=status", role="connect"), cli("connect list --json")]

FILES = [
    *each("load csv", LOAD, LOADED, *(file(shape, "csv") for shape in SHAPES), FOLDER),
    *each("load jsonl", LOAD, LOADED, *(file(shape, "jsonl") for shape in SHAPES)),
    *each("load parquet", LOAD, LOADED, *(file(shape, "parquet") for shape in SHAPES)),
    *each("load avro", LOAD, LOADED, *(file(shape, "avro") for shape in (SHORT, WIDE, LONG))),
    *each("load xml", LOAD, LOADED, *(file(shape, "xml") for shape in (SHORT, WIDE, LONG))),
    *each("load xlsx", LOAD, LOADED, *(file(shape, "xlsx") for shape in (SHORT, WIDE))),
    *each("load sqlite", loading("{path} --option table=source"), LOADED, file(SHORT, "sqlite")),
    *each("query all", query(ALL), checks.all_rows, *TABLES, table(DAILY), COMMITS),
    *each("query csv", [cli(f'query "{ALL}" --format csv', checks.from_csv)], checks.all_rows, *TABLES),
    *each("query grid", [cli(f'query "{ALL} order by id"', str)], checks.grid, *TABLES),
    *each("query one row", query(ONE), checks.first_row, table(WIDE), table(DAILY), COMMITS),
    *each("granted query", GRANTED, checks.granted_rows, *(then(one, inputs.reader) for one in TABLES)),
    *each("table show", SHOW, checks.counts_rows, table(WIDE), table(DAILY), COMMITS),
    *each("table history", HISTORY, lambda it, found: (len(found), 2), COMMITS, flat=True),
    *each("table verify", VERIFY, checks.counts_rows, *TABLES, table(DAILY), then(FOLDER, inputs.loaded)),
    *each("table compact", COMPACT[:1], _compacted, COMMITS),  # the last to use it, as it is slow to make
    *each("table compact", COMPACT, _compacted, inputs.WIDE_COMMITS),
    *each(
        "table delete",
        DELETE,
        checks.holds("{table}", rows=1),
        *(once(table(shape)) for shape in (TALL, WIDE, DAILY)),
    ),
    *each("table profile", PROFILE, checks.counts_rows, *map(once, TABLES)),
    *each(
        "vault build",
        BUILD,
        checks.holds("hub_{table} JOIN sat_{table}_all USING ({table}_hk) WHERE id IS NOT NULL", ["at"]),
        *(once(one, inputs.vault) for one in TABLES),
    ),
    *each("vault look-up", LOOK_UP, _looked_up, then(table(TALL), inputs.vault, inputs.built), flat=True),
    *each("vault look-up", LOOK_UP, _looked_up, then(table(WIDE), inputs.vault, inputs.built)),
    *each("flow run", FLOW, WRITTEN, once(table(TALL), inputs.flow), once(table(CONTACTS), inputs.flow)),
    *each("job run", JOB, WRITTEN, *(then(one, inputs.job) for one in TABLES)),
    *each("job run", JOB, _chained, inputs.STEPS),
    *each("plan", PLAN, _planned, table(CONTACTS)),
]
DOCUMENTS = [
    *each("imp index", INDEX, lambda it, done: (done["added"], it.size), inputs.DOCUMENTS),
    *each(
        "imp index", INDEX, lambda it, done: ((done["added"], done["unread"]), (1, 0)), inputs.LONG_DOCUMENT
    ),
    *each("imp search", SEARCH, _hit, then(inputs.DOCUMENTS, _indexed), flat=True),
]
STREAMS = [
    *each(
        "folder source",
        CONNECT,
        checks.in_topic,
        *(once(one, inputs.connector) for one in (file(TALL, "csv"), file(WIDE, "csv"), FOLDER)),
    ),
    *each(
        "jdbc sink",
        CONNECT,
        checks.in_database,
        *(once(topic(one), inputs.sink) for one in (SHORT, CONTACTS)),
    ),
    *each("query tail", query(ALL), checks.all_rows, *TOPICS),
    *each("persist", PERSIST, checks.holds("{table}"), *map(once, TOPICS)),
    *each("query topic's table", query(ONE), checks.first_row, SPREAD),
    *each("table show", SHOW, checks.counts_rows, SPREAD),
    *each("table verify", VERIFY, checks.counts_rows, SPREAD),
    *each("registry register", REGISTER, _registered, Input("fields", 10, 200, lambda _: None)),
]
CROWDS = [
    *each("table list", LIST, checks.counts_members, crowds.TABLES),
    *each("query one row", query(ONE), checks.first_row, crowds.TABLES, crowds.TOPICS, flat=True),
    *each("show tables", SHOW_TABLES, checks.counts_members, crowds.TABLES),
    *each("show granted tables", SHOW_TABLES, lambda it, found: (len(found), it.size), crowds.GRANTS),
    *each("granted query", GRANTED[:1], checks.granted_rows, crowds.GRANTS, flat=True),
    *each("imp search", SEARCH, _hit, then(crowds.TABLES, _searched), flat=True),
    *each("user list", USERS, checks.counts_members, crowds.USERS),
    *each("grant list", GRANTS, checks.counts_members, crowds.USERS),
    *each("job list", JOBS, checks.counts_members, crowds.JOBS),
    *each("connect list", CONNECTORS, checks.counts_members, crowds.CONNECTORS),
    *each("registry register", EVOLVE, _evolved, crowds.VERSIONS, flat=True),
    *each("status", STATUS, lambda _, report: (report["state"], "running"), crowds.TABLES),
    *each(
        "metrics", METRICS, lambda it, text: checks.counts_members(it, text.replace('"', "'")), crowds.TABLES
    ),
    *each("backup", BACKUP, _backed_up, crowds.JOBS),
]
SITES = [
    Site(["sql", "console"], FILES),
    Site(["console"], DOCUMENTS),
    Site(["kafka", "registry", "console"], STREAMS),
    Site(["kafka", "registry", "connect", "console"], CROWDS),
]


def chosen(names: Sequence[str], interfaces: Sequence[str]) -> list[Site]:
    """The sites with just these cases and interfaces. None given means all."""

    def narrowed(case: Case) -> Case:
        named = not names or any(name in case.name for name in names)
        return replace(
            case,
            ways=[way for way in case.ways if named and way.interface in (interfaces or [way.interface])],
        )

    sites = (replace(site, cases=[case for case in map(narrowed, site.cases) if case.ways]) for site in SITES)
    return [site for site in sites if site.cases]
