"""Two copies of every role, each the first process of its own pid namespace, and the first of each killed.

`make test` leaves this out. Run it with `pytest tests/chaos/roles.py`.
"""

import signal
import time

import httpx2
import psycopg
import pytest

import counting
from cluster_support import counted, each_once, status, write_config
from copies import as_first_process, copies_of
from jobs_support import fill
from reservoir.access.principal import OWNER
from reservoir.access.users import add_user
from reservoir.plugins import plugins
from reservoir.project import open_project
from reservoir_deploy.environment import environment
from reservoir_deploy.sandbox.wardens import find_warden, is_running, service, stop_wardens
from reservoir_deploy.scaffold import init_project
from reservoir_deploy.stack import running
from reservoir_deploy.status import read_status
from sandboxes import approved, inside
from shelves import paths, write
from support import FREE_PORTS, wait_until
from topics import Feed

JOB = "when: {changed: orders}\nsteps:\n  n:\n    sql: select count(*) as n from orders\n    into: tally\n"
VAULT = "hubs:\n  sale:\n    key: id\n    from: [orders]\n    materialize: true\n"
LED = ["jobs", "marketplace", "sandboxes", "upkeep", "vault"]
WORDS = ["walrus", "zeppelin"]


@pytest.fixture
def project(tmp_path, monkeypatch):
    root = init_project(tmp_path / "project").root
    with (root / "reservoir.toml").open("a") as settings:
        settings.write(
            '[persist]\ntopics = ["events"]\ncommit_interval = "1s"\n[imp]\nfolders = {docs = "docs"}\n'
        )
    for name, value in (FREE_PORTS | counting.install(tmp_path / "site")).items():
        monkeypatch.setenv(name, value)
    project = open_project(root)
    write_config(project, "counter", counting.counting_keys(root / "counter", "counted", tasks_max=2))
    counting.count_to(root / "counter", 0)
    write(root / "jobs" / "tally.yml", JOB)
    write(root / "vault" / "model.yml", VAULT)
    (root / "docs").mkdir()
    fill(project, "orders", id=[0])
    add_user(project, OWNER, "ada")
    return project


def give_work_and_see_it_done(project, round):
    def stored(table):
        return (
            project.lake.table(table).snapshot() and project.sql(f"from {table}", committed=True).to_pylist()
        )

    feed = Feed(project, "events", partitions=4)
    for partition in range(4):
        feed.send_ids([4 * (round - 1) + partition], partition=partition)
    counting.count_to(project.root / "counter", 100 * round)
    fill(project, "orders", id=[round])
    memo = write(project.root / "docs" / f"{round}.txt", f"A memo about the {WORDS[round - 1]}.")

    for is_done in [
        lambda: sorted(row["id"] for row in stored("events") or ()) == list(range(4 * round)),
        lambda: counted(project, "counted") == each_once(8, 100 * round),
        lambda: [row["n"] for row in stored("tally") or ()] == [round + 1],
        lambda: round in [row["id"] for row in stored("hub_sale") or ()],
        lambda: paths(project, WORDS[round - 1]) == [str(memo)],
        lambda: is_running(project.state, "lab"),
    ]:
        wait_until(is_done, timeout=180)
    variables = environment(project)[0]
    with httpx2.Client(auth=("reservoir", variables["RESERVOIR_TOKEN"]), trust_env=False, timeout=60) as web:
        for address in project.state.addresses("registry"):
            assert web.get(f"http://{address}/subjects").json() == ["events-value"]
        for address in project.state.addresses("connect"):
            assert web.get(f"http://{address}/connectors").json() == ["counter"]
        for address in project.state.addresses("console"):
            assert web.post(f"http://{address}/api/query", json={"sql": "select 1 as a"}).json() == [{"a": 1}]
    with psycopg.connect(variables["RESERVOIR_SQL_URL"]) as link:
        assert link.execute("select count(*) from events").fetchone() == (4 * round,)
    assert "events-value" in project.registry.subjects()


def stop_all(copies):
    began = time.monotonic()
    for copy in copies:
        copy.send(signal.SIGTERM)
    for copy in copies:
        assert copy.process.wait(60) == 0, copy.said
        print(f"{copy.role} had stopped after {time.monotonic() - began:.1f} s")


@pytest.mark.timeout(1800)
def test_each_role_goes_on_without_its_first_copy_and_stops_in_good_order(project):
    def start_all():
        copies = {role: start(role, as_first_process()) for role in plugins("roles")}
        return {role: copy.until("running") for role, copy in copies.items()}

    with copies_of(project) as start:
        with running(project, ["kafka"]):
            approved(project, "lab")
            stop_wardens(project.state, ["lab"])
            first, second = start_all(), start_all()
            assert [role.name for role in read_status(project.state).roles if role.standby] == LED
            wait_until(lambda: len({task.worker for task in status(project, "counter").tasks}) == 2)
            give_work_and_see_it_done(project, 1)

            for copy in first.values():
                copy.end(signal.SIGKILL)
            give_work_and_see_it_done(project, 2)

            assert project.state.is_elsewhere(service("lab"))
            assert inside(project, "lab", "echo", "hello").stdout == "hello\n"
            assert stop_wardens(project.state, ["lab"])
            stop_all(second.values())
            assert not find_warden(project.state, "lab")
            assert not any(map(project.cluster().has_members, ["persist", "connect-workers", "_marketplace"]))

            third = start_all()
            wait_until(lambda: project.cluster().has_members("persist"))
        wait_until(lambda: "Kafka" in [each.part for each in read_status(project.state).problems])
        stop_all(third.values())
        assert len(third["persister"].said.splitlines()) < 200
