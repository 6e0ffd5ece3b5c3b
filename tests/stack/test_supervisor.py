import json
import os
import shutil
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from reservoir.errors import ReservoirError
from reservoir_deploy import stack
from reservoir_deploy.services import back_off
from support import cli_command, run_cli, wait_until


def pid_that_answers(address):
    host, port = address.split(":")
    with socket.create_connection((host, int(port)), timeout=60) as connection:
        return int(connection.recv(100))


def test_roles_start_in_order_and_stop_in_reverse(project, processes):
    run_cli(project.root, "up", "--detach", "--only", "pair,web,unused")
    roles = json.loads(run_cli(project.root, "status", "--json").stdout)["roles"]
    assert [(role["name"], role["state"], role["index"]) for role in roles] == [
        ("web", "running", 0),
        ("pair", "running", 0),
        ("pair", "running", 1),
    ]
    assert pid_that_answers(project.address("web")) == roles[0]["pid"]

    run_cli(project.root, "down")

    assert processes() == []
    assert stack.status(project).state == "stopped"
    events = (project.root / "events").read_text().splitlines()
    assert events == ["web started", *["pair started"] * 2, *["pair stopped"] * 2, "web stopped"]


def test_a_killed_role_comes_back_without_refusing_a_caller(project):
    with stack.running(project, ["web"]):
        address = project.address("web")
        first = stack.status(project).roles[0].pid
        os.kill(first, signal.SIGKILL)
        wait_until(lambda: stack.status(project).roles[0].pid != first)

        second = pid_that_answers(address)

        wait_until(lambda: stack.status(project).roles[0].state == "running")
        status = stack.status(project)
        assert (status.roles[0].pid, status.roles[0].restarts, status.problems) == (second, 1, [])


def test_restarts_slow_down_to_a_limit():
    assert [back_off(failures) for failures in (1, 2, 3, 4, 10, 10**6)] == [0, 0.5, 1, 2, 30, 30]


def test_a_busy_port_is_replaced_by_one_that_stays(project, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        port = busy.getsockname()[1]
        monkeypatch.setenv("RESERVOIR_STACK_CONSOLE_PORT", str(port))
        with stack.running(project, ["web"]):
            chosen = project.address("web")
    with stack.running(project, ["web"]):
        assert project.address("web") == chosen != f"127.0.0.1:{port}"


def test_problems_and_logs_reach_the_user(project):
    with stack.running(project, ["pair"]):
        (project.root / "stuck").touch()
        wait_until(lambda: len(stack.status(project).problems) == 2)
        assert "Problem in pair, topic1: is stuck" in run_cli(project.root, "status").stdout
        (project.root / "stuck").unlink()
        wait_until(lambda: not stack.status(project).problems)

    shown = run_cli(project.root, "logs", "pair").stdout
    assert r"copy 0 says \x1b[31mhello" in shown
    assert r"copy 1 says \x1b[31mhello" in shown
    assert "supervisor" not in shown


@pytest.mark.parametrize("how", [["--detach"], []])
def test_a_role_that_refuses_fails_up_with_its_message(project, processes, how):
    done = run_cli(project.root, "up", *how, "--only", "parent,refuser", check=False)

    assert (done.returncode, done.stderr) == (1, "Error: The moon is full. Wait a week.\n")
    assert processes() == []


def test_a_role_that_waits_in_vain_fails_up_with_what_it_reported(project):
    impatient = (
        "import reservoir_deploy.services as services, reservoir_console.cli as cli\n"
        "services.FIRST_PATIENCE = 0.1; cli.main()"
    )
    command = [sys.executable, "-c", impatient, "up", "--only", "waiter"]

    done = subprocess.run(command, cwd=project.root, capture_output=True, text=True)

    assert (done.returncode, done.stderr) == (1, "Error: It does not answer.\n")


def test_a_role_that_keeps_crashing_fails_up_with_the_cause(project):
    with pytest.raises(ReservoirError, match=r"crasher exited with status 1.*ZeroDivisionError: no luck"):
        stack.start(project, ["crasher"])


@pytest.mark.parametrize(
    ("only", "message"),
    [("kafak", "Did you mean `kafka`"), ("unused", "Nothing to start"), ("late", "late needs kafka")],
)
def test_a_subset_that_cannot_run_is_explained(project, only, message):
    with pytest.raises(ReservoirError, match=message):
        stack.start(project, [only])


def test_ctrl_c_leaves_nothing_behind(project, processes):
    command = cli_command(project.root, "up", "--only", "parent")
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, start_new_session=True) as up:
        wait_until(lambda: stack.status(project).state == "running")
        os.killpg(up.pid, signal.SIGINT)

    assert up.returncode == 0
    assert processes() == []


def test_down_stops_a_suspended_stack_whose_settings_are_broken(project, processes):
    stack.start(project, ["parent"])
    (project.root / "reservoir.toml").write_text("[[[")
    for process in processes():
        process.suspend()

    run_cli(project.root, "down")

    assert processes() == []


def test_killing_the_supervisor_ends_even_suspended_grandchildren(project, processes):
    stack.start(project, ["parent"])
    assert len(processes()) == 5
    supervisor = stack.status(project).pid
    for process in processes():
        process.suspend()

    os.kill(supervisor, signal.SIGKILL)

    wait_until(lambda: not processes())
    assert stack.status(project).state == "stopped"


def test_a_role_does_not_outlive_its_keeper(project):
    with stack.running(project, ["web"]):
        role = psutil.Process(stack.status(project).roles[0].pid)
        role.parent().kill()

        wait_until(lambda: stack.status(project).roles[0].restarts)
        assert pid_that_answers(project.address("web")) != role.pid
        assert not role.is_running() or role.status() == psutil.STATUS_ZOMBIE


def test_deleting_the_project_stops_its_stack(project, processes):
    stack.start(project, ["parent"])

    shutil.rmtree(project.root)

    wait_until(lambda: not processes())
    assert not project.root.exists()


def test_a_running_block_dies_with_its_process(project, processes):
    script = (
        "import os, sys, reservoir, reservoir_deploy.stack as stack\n"
        "with stack.running(reservoir.open(sys.argv[1]), ['parent']): os.kill(os.getpid(), 9)"
    )
    assert subprocess.run([sys.executable, "-c", script, project.root]).returncode == -signal.SIGKILL

    wait_until(lambda: not processes())


def test_rival_starts_share_one_stack(project):
    with ThreadPoolExecutor() as pool:
        started = list(pool.map(lambda _: stack.start(project, ["web"]), range(3)))
    assert sorted(started) == [False, False, True]
    before = stack.status(project)

    with stack.running(project, ["web"]):
        pass
    with pytest.raises(ReservoirError, match="already up with only web"):
        stack.start(project, ["web", "pair"])
    assert "already up" in run_cli(project.root, "up", "--only", "web", check=False).stderr

    assert stack.status(project) == before
