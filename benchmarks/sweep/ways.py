"""The interfaces through which a case is run."""

import json
import shlex
from collections.abc import Callable
from functools import cache
from typing import Any

import httpx2
import msgspec
import psycopg

from benchmarks.clients import require, run_reservoir
from benchmarks.sweep.model import Given, Way
from reservoir.project import Project

Parse = Callable[[Any], Any]


def cli(command: str, parse: Parse = msgspec.json.decode) -> Way:
    def run(given: Given) -> str:
        return run_reservoir(given.project, *(word.format_map(vars(given)) for word in shlex.split(command)))

    return Way("CLI", f"reservoir {command}", run, parse)


def python(call: str, run: Callable[[Given], Any], parse: Parse = msgspec.to_builtins) -> Way:
    return Way("Python", call, run, parse)


def http(
    route: str, body: dict[str, str] | None = None, parse: Parse = msgspec.json.decode, role: str = "console"
) -> Way:
    def run(given: Given) -> bytes:
        filled = body and {key: value.format_map(vars(given)) for key, value in body.items()}
        return request(given.project, role, route.format_map(vars(given)), filled, given.token)

    return Way("HTTP", f"POST {route} {json.dumps(body)}" if body else f"GET {route}", run, parse)


def sql_port(sql: str, parse: Parse) -> Way:
    def run(given: Given) -> Any:
        project = given.project
        url = f"postgresql://{given.table}:{given.token}@{project.address('sql')}/{project.name}"
        with psycopg.connect(url, autocommit=True) as link:
            return link.execute(sql.format_map(vars(given)))

    return Way("SQL port", sql, run, parse)


def request(project: Project, role: str, route: str, body: object = None, token: str = "") -> bytes:
    headers = {"Authorization": f"Bearer {token or project.state.secrets().token}"}
    url = f"http://{project.address(role)}{route}"
    answer = _client().request("POST" if body else "GET", url, json=body, headers=headers)
    require(answer.is_success or answer.text, True, f"The answer to {route}")
    return answer.content


@cache
def _client() -> httpx2.Client:
    return httpx2.Client(timeout=300, trust_env=False)
