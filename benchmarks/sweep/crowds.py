"""Inputs that are a whole project's: each size adds to the one before."""

from dataclasses import replace
from weakref import WeakKeyDictionary

from benchmarks.sweep import inputs
from benchmarks.sweep.model import Given, Input
from benchmarks.sweep.rows import random_rows
from benchmarks.sweep.ways import request
from reservoir.access.grants import Terms, grant
from reservoir.access.principal import OWNER
from reservoir.access.tokens import add_token
from reservoir.access.users import add_user
from reservoir.project import Project

ROWS = random_rows(inputs.BATCH, days=1)
ANALYST = "analyst"


def _crowd(unit: str, usual: int, add: inputs.Step, *needs: Input) -> Input:
    """Members are named after the unit, as `table0` is. The input's own name becomes that of the first."""
    members: WeakKeyDictionary[Project, int] = WeakKeyDictionary()

    def make(given: Given) -> None:
        for other in needs:
            other.make(replace(given))
        for number in range(known := members.get(given.project, 0), given.size):
            add(replace(given, table=f"{unit[:-1]}{number}", size=number))
        members[given.project] = max(known, given.size)
        given.table, given.rows = f"{unit[:-1]}0", ROWS

    return Input(unit, 3, usual, make)


def _table(given: Given) -> None:
    inputs.load_file(given.project, inputs.write(given, ROWS, "parquet"), given.table)


def _grant(given: Given) -> None:
    if not given.size:
        add_user(given.project, OWNER, ANALYST)
    grant(given.project, OWNER, ANALYST, f"table{given.size}", Terms(where=inputs.GRANTED))


def _user(given: Given) -> None:
    add_user(given.project, OWNER, given.table, groups=[f"team{given.size % 10}"])
    grant(given.project, OWNER, given.table, "folder:reports", Terms())


def _connector(given: Given) -> None:
    keys = {"connector.class": "FolderSource", "input.path": "views", "topic": given.table}
    body = {"name": given.table, "config": keys, "initial_state": "STOPPED"}
    request(given.project, "connect", "/connectors", body)


def _version(given: Given) -> None:
    given.project.registry.register("evolving", schema(20 + given.size))


def schema(fields: int) -> object:
    """It can follow any of fewer fields."""
    optional = [{"name": f"f{at}", "type": ["null", "string"], "default": None} for at in range(fields)]
    return {"type": "record", "name": "row", "fields": optional}


def _as_analyst(given: Given) -> None:
    given.table, given.token = "table0", add_token(given.project, OWNER, ANALYST, given.new)


TABLES = _crowd("tables", 20, _table)
GRANTS = inputs.then(_crowd("grants", 20, _grant, TABLES), _as_analyst)
USERS = _crowd("users", 50, _user)
JOBS = _crowd("jobs", 20, inputs.job)
TOPICS = _crowd("topics", 10, lambda given: inputs.send(given, ROWS, 1))
CONNECTORS = _crowd("connectors", 10, _connector)
VERSIONS = _crowd("versions", 20, _version)
