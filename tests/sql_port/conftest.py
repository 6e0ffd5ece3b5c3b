from datetime import UTC, date, datetime
from decimal import Decimal

import pytest

from granting import with_staff
from sql_clients import connect, port_project, serving
from vaults import load_rows

KINDS = {
    "n": 1,
    "ratio": 0.5,
    "ok": True,
    "price": Decimal("12.34"),
    "day": date(2024, 2, 29),
    "at": datetime(2024, 2, 29, 12, 30, tzinfo=UTC),
    "raw": b"\x00\xff",
    "tags": ["a", "b c"],
    "place": {"city": "Oslo"},
}


@pytest.fixture(scope="session")
def port(tmp_path_factory):
    toml = '[tables.staff]\ndescription = "Who works here"\n'
    project = with_staff(port_project(tmp_path_factory.mktemp("sql"), toml))
    load_rows(project, "kinds", [KINDS])
    load_rows(project, "hidden", [{"secret": "x"}])
    (project.root / "views" / "cities.sql").write_text("select distinct city from staff")
    with serving(project) as port:
        yield port


@pytest.fixture(scope="session")
def alice(port):
    return port.new_user(staff={"columns": ("id", "name", "city"), "where": "city = 'Oslo'"}, kinds={})


@pytest.fixture
def link(alice):
    with connect(alice.url) as link:
        yield link
