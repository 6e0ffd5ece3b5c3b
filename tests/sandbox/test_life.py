"""From request to expiry, and through failures, with and without the stack."""

import json
from datetime import UTC, datetime

import psutil
import pytest
from benchmarks.notebooks import kernel
from msgspec.structs import replace

from reservoir.access.principal import OWNER
from reservoir.access.terms import Terms
from reservoir.access.users import principal_named
from reservoir_deploy.sandbox import control
from reservoir_deploy.sandbox.records import change_sandbox
from reservoir_deploy.sandbox.requests import approve
from reservoir_deploy.sandbox.wardens import stop_wardens
from reservoir_deploy.stack import running
from sandboxes import approved, inside, sandbox_project
from support import run_cli, wait_until

CELL = "import reservoir; print(reservoir.open().sql({!r}).to_pylist())"


@pytest.fixture
def project(tmp_path):
    with sandbox_project(tmp_path / "project") as project:
        yield project


def family(project, name):
    """bubblewrap, and all that runs in it."""
    [outermost] = [
        each
        for each in psutil.Process(control.status(project, name).pid).children()
        if each.name() == "bwrap"
    ]
    return [outermost, *outermost.children(recursive=True)]


def are_gone(processes):
    def is_gone(process):
        try:
            return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    return all(map(is_gone, processes))


def test_a_cell_sees_exactly_what_was_approved_until_it_is_revoked_or_expires(project):
    def sandbox(*arguments):
        return run_cli(project.root, "sandbox", *arguments)

    sandbox("request", "study", "--user", "ada", "--table", "orders", "--table", "wages", "--cpu", "2")
    assert "not approved yet" in inside(project, "study", "true", check=False).stderr
    sandbox("approve", "study", "--table", "orders", "--columns", "id,region", "--where", "region = 'north'")

    link = control.notebook_link(project, principal_named(project, "ada"), "study")
    with kernel(link, project.tokens["ada"]) as run:
        granted = [{"id": 1, "region": "north"}, {"id": 3, "region": "north"}]
        assert run(CELL.format("select * from orders order by id")) == f"{granted}\n"
        assert not run(CELL.format("select card from orders")).startswith("[")
        assert run(CELL.format("select * from wages")).startswith("Forbidden")

        approve(project, OWNER, "study", {"wages": Terms()})
        assert run(CELL.format("select amount from wages")) == "[{'amount': 1000}]\n"
        sandbox("deny", "study", "--table", "orders")
        assert run(CELL.format("select * from orders")).startswith("Forbidden")

    processes = family(project, "study")
    change_sandbox(project, "study", lambda record: replace(record, until=datetime.now(UTC)))

    wait_until(lambda: are_gone(processes) and control.status(project, "study").pid is None)
    assert "is expired" in inside(project, "study", "true", check=False).stderr


def test_query_answers_inside_as_it_does_outside(project):
    approved(project, "lab")
    sql = (
        "select sum(id) as a, count(*) as a, 1.50 as d, timestamptz '2024-01-02 03:04:05+00' as t, "
        "[1, 2] as l, null as n, uuid '00000000-0000-0000-0000-000000000001' as u from orders"
    )
    failing = "select error('at ' || range) from range(300000) where range = 299999"

    assert json.loads(inside(project, "lab", "reservoir", "query", sql, "--json").stdout) == json.loads(
        run_cli(project.root, "query", sql, "--json").stdout
    )
    assert "at 299999" in inside(project, "lab", "reservoir", "query", failing, check=False).stderr
    assert "only through" in inside(project, "lab", "reservoir", "env", check=False).stderr


def test_it_is_restarted_after_a_kill_and_keeps_its_home_and_its_account(project):
    approved(project, "lab")
    inside(project, "lab", "sh", "-c", "echo kept > file; head -c 1000000 /dev/urandom > large")
    wait_until(lambda: control.usage(project, "lab").cpu_seconds)
    processes, spent = family(project, "lab"), control.usage(project, "lab")

    processes[0].kill()

    wait_until(lambda: (now := control.status(project, "lab")).running and now.restarts == 1)
    wait_until(lambda: are_gone(processes))
    assert inside(project, "lab", "cat", "file").stdout == "kept\n"
    report = json.loads(run_cli(project.root, "sandbox", "status", "lab", "--json").stdout)
    assert report["cpu_seconds"] >= spent.cpu_seconds
    assert report["bytes"] >= 1000000
    assert set(report["limits"]) == {"cpu", "memory", "processes"}

    processes = family(project, "lab")
    run_cli(project.root, "down")

    assert are_gone(processes)
    assert inside(project, "lab", "cat", "file").stdout == "kept\n"


def test_the_stack_restores_sandboxes_and_stops_them(project):
    approved(project, "lab")
    stop_wardens(project.state, ["lab"])

    with running(project, only=["sandboxes"]):
        wait_until(lambda: control.status(project, "lab").running)
        first, processes = control.status(project, "lab").pid, family(project, "lab")
        psutil.Process(first).kill()

        wait_until(lambda: (now := control.status(project, "lab")).running and now.pid != first)
        wait_until(lambda: are_gone(processes))

    assert control.status(project, "lab").pid is None
