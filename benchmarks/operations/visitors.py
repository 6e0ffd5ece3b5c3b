"""What people and Prometheus ask of a running stack."""

from typing import Any

import psycopg

from benchmarks.clients import console, console_client, require
from reservoir.project import Project
from reservoir_deploy.environment import environment

SCRAPE_SECONDS = 15.0


def fetch(project: Project, path: str) -> str:
    with console_client(project) as client:
        answer = client.get(path)
    require(answer.status_code, 200, f"The status of {path}")
    return answer.text


def scrape(project: Project) -> None:
    fetch(project, "/metrics")


def browse(project: Project, table: str) -> None:
    for path in ("/", "/query", f"/marketplace?q={table}", f"/tables/{table}", "/jobs", "/connectors"):
        fetch(project, path)


def over_http(project: Project, sql: str) -> list[tuple[Any, ...]]:
    with console(project) as ask:
        return [tuple(row.values()) for row in ask(sql)]


def over_sql_port(project: Project, sql: str) -> list[tuple[Any, ...]]:
    with psycopg.connect(environment(project)[0]["RESERVOIR_SQL_URL"]) as connection:
        return connection.execute(sql.encode()).fetchall()


def repeats_in(table: str) -> str:
    """SQL that gives the one row (0,), unless the files and the tail together show a record twice."""
    return f"SELECT count(*) - count(DISTINCT n) AS repeats FROM {table}"
