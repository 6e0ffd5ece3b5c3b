"""`reservoir run`, with the roles of `stack_roles`. `tests/chaos/roles.py` has two copies of each real one."""

import json
import signal
import socket
import subprocess

import pytest

from copies import as_first_process, copies_of, probe
from reservoir.erasure.local_state import erase_from_logs
from reservoir.erasure.traces import finder
from reservoir.errors import ReservoirError
from reservoir.project import open_project
from reservoir_deploy import stack
from reservoir_deploy.environment import console_link
from reservoir_deploy.logs import read_logs
from reservoir_deploy.ports import advertised
from stack_roles import AWKWARD
from support import cli_command, run_cli, wait_until


@pytest.fixture
def start(project):
    with copies_of(project) as start:
        yield start


def events(project):
    return (project.root / "events").read_text().splitlines()


def test_a_copy_waits_alive_for_what_it_comes_after_and_shows_its_problems(project, start):
    def health():
        port = {"RESERVOIR_STACK_HEALTH_PORT": pair.health.rpartition(":")[2]}
        return run_cli(project.root, "health", env=port, check=False).returncode

    pair = start("pair").until("starting")
    [problem] = wait_until(lambda: stack.status(project).problems)
    assert "`reservoir run web`" in problem.problem
    assert [probe(pair.health, path) for path in ("/healthz", "/readyz", "/")] == [200, 503, 404]
    assert health() == 1

    start("web")
    pair.until("running")
    assert health() == 0
    (project.root / "stuck").touch()
    wait_until(lambda: stack.status(project).problems)
    report = json.loads(run_cli(project.root, "status", "--json", check=False).stdout)
    assert [(role["name"], role["state"]) for role in report["roles"]] == [
        ("pair", "running"),
        ("web", "running"),
    ]
    assert report["problems"] == [{"role": "pair", "part": "topic0", "problem": "is stuck"}]

    assert pair.end() == 0
    assert events(project) == ["web started", "pair started", "pair stopped"]


def test_callers_find_a_living_copy_and_a_new_one_takes_the_lowest_free_index(project, start):
    first = start("web").until("running")
    second = start("web", advertised_host="localhost").until("running")
    assert (first.status.index, second.status.index) == (0, 1)
    assert project.state.addresses("web") == [second.status.address, first.status.address]
    assert second.status.address.startswith("localhost:")

    first.end(signal.SIGKILL)

    assert project.state.addresses("web") == [second.status.address]
    assert start("web").until("running").status.index == 0


def test_a_copy_that_binds_all_interfaces_announces_the_hosts_name():
    with socket.socket() as unlistening:
        unlistening.bind(("0.0.0.0", 0))
        assert advertised(unlistening, None) == f"{socket.gethostname()}:{unlistening.getsockname()[1]}"


def test_one_copy_leads_until_it_has_ended_also_when_each_is_the_first_process(project, start):
    first = start("chief", as_first_process()).until("running")
    second = start("chief", as_first_process()).until("running")
    assert [(each.pid, each.standby) for each in stack.status(project).roles] == [(1, False), (1, True)]
    assert probe(second.health, "/readyz") == 200

    first.send(signal.SIGTERM)
    first.until("stopping")
    assert [probe(first.health, path) for path in ("/healthz", "/readyz")] == [200, 503]
    assert events(project) == ["0 leads"]
    (project.root / "committed").touch()

    assert first.process.wait() == 0
    wait_until(lambda: events(project) == ["0 leads", "0 has finished", "1 leads"])
    assert not second.status.standby


def test_copies_of_run_and_of_up_get_along_and_down_stops_only_its_own(project, start):
    (project.root / "committed").touch()
    stack.start(project, ["chief"])
    alone = start("chief").until("running")
    assert (alone.status.index, alone.status.standby) == (1, True)

    assert "goes on: chief" in run_cli(project.root, "down").stderr

    wait_until(lambda: "1 leads" in events(project))
    start("web").until("running")
    assert stack.start(project, ["web"])
    copies = [(role.label, bool(role.host)) for role in stack.status(project).roles]
    assert copies == [("web.1", False), ("chief.1", True), ("web.0", True)]


def test_down_signals_no_pid_of_another_namespace(project):
    stack.start(project, ["web"])

    done = subprocess.run(
        [*as_first_process(), *cli_command(project.root, "down")], capture_output=True, text=True
    )

    assert (done.returncode, stack.status(project).state) == (1, "running")
    assert "another container" in done.stderr


@pytest.mark.parametrize(
    ("role", "settings", "message"),
    [
        ("kafka", {}, "up --only kafka"),
        ("unused", {}, "no use for unused"),
        ("sql", {"host": "0.0.0.0"}, "`stack.host` is '0.0.0.0', so tokens and rows would cross"),
    ],
)
def test_what_cannot_run_alone_is_refused_with_a_remedy(start, role, settings, message):
    copy = start(role, **settings)
    assert copy.process.wait() == 1
    assert message in copy.said


def test_a_busy_port_is_an_error(start):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        copy = start("console", console_port=busy.getsockname()[1])
        assert copy.process.wait() == 1
    assert "`stack.console_port`" in copy.said


def test_a_copy_stops_in_good_order_while_it_waits_for_a_broker(project, start):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with (project.root / "reservoir.toml").open("a") as settings:
            settings.write(
                f'[registry]\nbuiltin = true\n[kafka]\nbootstrap_servers = "127.0.0.1:{deaf.getsockname()[1]}"\n'
            )
        copy = start("registry", as_first_process()).until("starting")

        assert copy.end() == 0


def test_logs_in_json_stay_json_through_crashes_and_purges(project, monkeypatch):
    monkeypatch.setenv("RESERVOIR_STACK_LOG_FORMAT", "json")
    with pytest.raises(ReservoirError, match=r"ends with: ZeroDivisionError: no luck\. See"):
        stack.start(project, ["noisy"])

    def records():
        return [json.loads(line) for _, line in read_logs(project.state, "noisy", 5, follow=False)]

    assert [(each["level"], each["role"], each["index"], each["logger"]) for each in records()] == [
        ("INFO", "noisy", 0, "root"),
        ("INFO", "noisy", 0, "rows"),
        ("WARNING", "noisy", 0, "py.warnings"),
        *[("ERROR", "noisy", 0, "root")] * 2,
    ]
    assert records()[1]["message"] == f"Row\r{AWKWARD} is bad"
    assert "KeyError" in records()[3]["exception"]

    erase_from_logs(project, finder([AWKWARD, "0"]))

    assert records()[1]["message"].replace("*", "") == "Row\r is bad"
    printed = run_cli(project.root, "logs", "noisy", "-n", 5).stdout
    assert list(map(json.loads, printed.splitlines())) == records()


def test_the_sign_in_link_takes_the_public_address_of_a_console_beyond_loopback(project, monkeypatch):
    monkeypatch.setenv("RESERVOIR_ACCESS_URL", "https://data.example.org/")
    for address, origin in [("127.0.0.1:1", "http://127.0.0.1:1"), ("node-7:1", "https://data.example.org")]:
        with project.state.announce("console", address):
            assert console_link(open_project(project.root)).startswith(f"{origin}/?token=")
