"""Workers on threads, against the real broker."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from cluster_support import connect, counted, each_once, status, values, working, write_config
from counting import STRING, count_to, counting_keys
from reservoir.errors import ReservoirError, StackStopped
from reservoir.project import open_project
from reservoir.roles import Duty
from reservoir_connectors.cluster import local, runs
from reservoir_connectors.cluster.control import Control, NotFreed
from reservoir_connectors.cluster.entries import Report, Taken, TaskId
from reservoir_connectors.cluster.overview import Overview
from reservoir_connectors.cluster.store import Store
from reservoir_connectors.cluster.unread import first_unread
from reservoir_connectors.cluster.worker import Worker
from reservoir_connectors.configs import read_config
from reservoir_connectors.runner import drain
from reservoir_connectors.status import Activity, StatusFile
from support import unique, wait_until


@pytest.fixture
def project(make_project):
    return make_project()


@pytest.fixture
def folder(project):
    (path := project.root / "counter").mkdir()
    count_to(path, 3)
    return path


@pytest.fixture
def keys(folder):
    return counting_keys(folder, unique("counted"))


def stopped_stack(project, monkeypatch):
    """The same project, as it is while its Kafka cannot be asked."""

    def refuse():
        raise StackStopped("kafka")

    monkeypatch.setattr(offline := open_project(project.root), "cluster", refuse)
    return offline


def test_a_project_with_no_connector_leaves_no_trace_in_kafka(project):
    with working(project) as worker:
        wait_until(worker.ready.is_set)
    assert [name for name in project.cluster().topic_names() if project.name in name] == []


def test_hosts_share_tasks_and_one_without_the_file_deletes_nothing(project, folder, keys, tmp_path):
    other = open_project(shutil.copytree(project.root, tmp_path / "other"))
    write_config(project, "c", {**keys, "tasks.max": 4})

    def holders():
        return sorted(task.worker for task in status(other, "c").tasks if task.state == "running")

    with working(other) as second:
        with working(project) as first:
            wait_until(lambda: "c" in Overview.take(other).names())
            wait_until(lambda: holders() == sorted([first.id, second.id] * 2))
            wait_until(lambda: status(other, "c").figures == {"streams": 8})
        count_to(folder, 5)
        wait_until(lambda: holders() == [second.id] * 4 and status(other, "c").rows_sent == 40)
    assert counted(project, keys["topic"]) == each_once(8, 5)
    found = status(project, "c")
    assert (found.state, found.lag, found.topics) == ("stopped", 0, (keys["topic"],))
    assert {task.state for task in found.tasks} == {"unassigned"}


def test_a_worker_is_ready_only_after_a_pass_over_what_its_dead_predecessor_held(project, folder, keys):
    write_config(project, "c", keys)
    ghost = Worker(project, Duty())
    (project.state.folder("run", "workers") / ghost.id).touch()  # and nobody holds it
    with closing(ghost), closing(ghost.store.join(ghost.id)) as session:
        task = TaskId("c", 0)
        ghost.store.publish_plan({task: ghost.id})
        ghost.store.publish({task: Report(ghost.id, True, 0, Activity())})
        wait_until(lambda: session.poll(0) or ghost.store.view().holder(task))

        with working(project) as worker:
            wait_until(lambda: session.poll(0) or worker.ready.is_set())
            assert counted(project, keys["topic"]) == each_once(8, 3)


def test_a_stuck_task_holds_up_nothing_for_long(project, folder, keys, monkeypatch):
    monkeypatch.setattr(runs, "STUCK_SECONDS", 0.5)
    (folder / "hang").touch()
    write_config(project, "c", keys)
    with working(project) as worker:
        wait_until((folder / "hung").exists)
        Control(project, worker.store).patch("c", {"label": "free"})
        wait_until(lambda: status(project, "c").rows_sent == 24)
        (folder / "hang").unlink()
    assert counted(project, keys["topic"]) == each_once(8, 3)


def test_a_failing_task_shows_its_error_and_lag_and_no_secret_and_recovers(
    project, folder, keys, monkeypatch
):
    monkeypatch.setenv("COUNTER_PASSWORD", "hunter22")
    (folder / "fail").touch()
    write_config(project, "c", {**keys, "password": "${env:COUNTER_PASSWORD}", "streams": 1})
    with working(project) as worker:
        wait_until(lambda: status(project, "c").state == "retrying")
        [task] = status(project, "c").tasks
        assert (task.last_error, task.lag, task.last_success) == ("The counter refuses [hidden].", 3, None)
        (folder / "fail").unlink()
        wait_until(lambda: status(project, "c").last_success and not any(worker.problems.values()))
    assert "hunter22" in (folder / "opened").read_text()
    stored = "".join(values(project, f"_{project.name}.connect-{kind}")[-1] for kind in ("configs", "status"))
    assert ("${env:COUNTER_PASSWORD}" in stored, "hunter22" in stored) == (True, False)


def test_what_is_done_with_the_stack_down_holds_when_it_is_up(project, keys, monkeypatch):
    offline = stopped_stack(project, monkeypatch)
    for name in ("legacy", "paused", "gone", "free"):
        write_config(project, name, {**keys, "topic": unique(name)})
    StatusFile(project, "legacy").path("paused").touch()  # as version 0.1 did
    local.aim(Overview.take(offline), "paused", "paused")
    local.remove(Overview.take(offline), "gone")

    with working(project):
        wait_until(lambda: status(project, "free").rows_sent == 24)

    def states():
        overview = Overview.take(offline)
        return {
            name: (overview.status(name).state, overview.status(name).rows_sent) for name in overview.names()
        }

    assert states() == {"free": ("stopped", 24), "legacy": ("paused", 0), "paused": ("paused", 0)}
    local.aim(Overview.take(offline), "legacy", "running")
    with working(project):
        wait_until(lambda: status(project, "legacy").rows_sent == 24)
    assert states()["paused"] == ("paused", 0)


def test_only_an_explicit_removal_frees_what_a_connector_holds(project, folder, keys, monkeypatch):
    keys = {**keys, "connector.class": "Holding", "password": "hunter22"}
    path = write_config(project, "c", keys)
    with working(project):
        wait_until(lambda: status(project, "c").rows_sent == 24)
        path.unlink()
        wait_until(lambda: not Overview.take(project).view.is_held("c"))
        write_config(project, "c", keys)
        wait_until(lambda: status(project, "c").state == "running")
        warned = connect(project, "remove", "c")
        assert "free what it holds on other servers" in warned.stderr
        with pytest.raises(ReservoirError, match="Nothing was removed"):
            local.remove(Overview.take(stopped_stack(project, monkeypatch)), "c")

        (folder / "fail").touch()
        with pytest.raises(NotFreed, match=r"refuses \[hidden\].*connect remove c"):
            local.remove(Overview.take(project), "c")
        assert (path.exists(), (folder / "freed").exists(), Overview.take(project).names()) == (
            False,
            False,
            [],
        )
        (folder / "fail").unlink()
        assert local.remove(Overview.take(project), "c") == "Its counter is gone."

    assert (folder / "freed").read_text() == f"{project.name}.c"
    assert drain(project, read_config(write_config(project, "c", keys))) == 24


def test_of_many_workers_that_create_one_name_only_one_succeeds(project, keys):
    def create(number):
        with closing(Store(project.cluster())) as store:
            Control(project, store).create(f"own{number}", keys, "stopped")
            try:
                return Control(project, store).create("c", {**keys, "label": str(number)}, "stopped")
            except Taken:
                return None

    with ThreadPoolExecutor(4) as pool:
        [winner] = filter(None, pool.map(create, range(4)))

    entries = Overview.take(project).view.entries
    assert (entries["c"], len(entries)) == (winner, 5)


def test_offsets_are_shown_and_set_by_command(project, keys):
    config = read_config(write_config(project, "c", {**keys, "streams": 1}))
    drain(project, config)
    wanted = project.root / "offsets.json"
    wanted.write_text(json.dumps({"offsets": [{"partition": {"partition": "p0"}, "offset": {"n": 1}}]}))

    assert "STOPPED" in connect(project, "offsets", "c", "--reset", "--yes").stderr
    connect(project, "stop", "c")
    shown = connect(project, "offsets", "c", "--set", wanted)
    assert (json.loads(shown.stdout)["offsets"][0]["offset"], "--yes" in shown.stderr) == ({"n": 3}, True)
    connect(project, "offsets", "c", "--set", wanted, "--yes")
    assert drain(project, config) == 2


def test_what_a_paused_withdrawn_or_broken_sink_has_not_read_is_known(project, folder, keys):
    source = read_config(write_config(project, "source", {**keys, "streams": 1}))
    drain(project, source)
    cluster = project.cluster()
    topic = cluster.describe(source.topic)
    sink = {
        "connector.class": "FileStreamSink",
        "file": "out",
        "topics": topic.name,
        "value.converter": STRING,
    }
    assert first_unread(project, cluster)(topic) == {}

    path = write_config(project, "sink", sink)
    assert first_unread(project, cluster)(topic) == {0: 0}
    drain(project, read_config(path))
    [read] = first_unread(project, cluster)(topic).values()
    local.aim(Overview.take(project), "sink", "paused")
    count_to(folder, 9)
    drain(project, source)
    assert Overview.take(project).measured("sink").lag >= 6
    path.unlink()
    with local.controlling(project, "sink"):
        assert (read >= 3, first_unread(project, cluster)(topic)) == (True, {0: read})
    write_config(project, "broken", {**sink, "file": "${env:NO_SUCH_VARIABLE}"})
    assert first_unread(project, cluster)(topic) == {0: 0}
