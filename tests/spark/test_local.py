"""Local Spark, and what a user is told when Spark cannot run."""

import os
import signal
import socket
import subprocess
import sys

import psutil
import pytest

from remote_lakes import refusal
from reservoir.access.principal import TOKEN_HOLDER
from reservoir.errors import ReservoirError
from reservoir.project import open_project
from reservoir.query.engine import run_query
from reservoir.spark import session
from support import wait_until
from vaults import load_rows

WAITS = """
import pathlib, sys, time
import reservoir
from reservoir.access.principal import OWNER
from reservoir.query.engine import Relations, connect
from reservoir.spark.engine import each_partition

project, began = reservoir.open("."), pathlib.Path(sys.argv[1])
try:
    relations = Relations(project, connect(project, OWNER), committed=True, prune=False)
    each_partition(relations, "select 1", lambda batches: began.touch() or time.sleep(1000))
except KeyboardInterrupt:
    print(project.sql("select sum(n) from t", engine="spark", committed=True)[0][0], flush=True)
sys.stdin.read()
"""


def is_gone(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def sockets_of(process):
    try:
        return process.net_connections()
    except psutil.NoSuchProcess:
        return []


def test_local_spark_is_quiet_keeps_to_loopback_outlives_ctrl_c_leaves_no_files_and_dies_with_us(
    offline_project, tmp_path
):
    load_rows(offline_project, "t", [{"n": 1}, {"n": 2}])
    offline_project.sql("from t", committed=True)
    before = set(open_project(offline_project.root).root.rglob("*"))  # opening marks the format of `data/`
    began = tmp_path / "began"
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    command, environment = [sys.executable, "-c", WAITS, began], {**os.environ, "TMPDIR": str(tmp_path)}
    with subprocess.Popen(command, cwd=offline_project.root, env=environment, text=True, **pipes) as user:
        try:
            wait_until(lambda: began.exists() or user.poll() is not None, timeout=240)
            user.send_signal(signal.SIGINT)
            assert user.stdout.readline() == "3\n"
            family = psutil.Process(user.pid).children(recursive=True)
            sockets = [each for process in family for each in sockets_of(process)]
        finally:
            user.kill()
        assert user.stderr.read() == ""

    listening = {each.laddr.ip.removeprefix("::ffff:") for each in sockets if each.status == "LISTEN"}
    assert listening == {"127.0.0.1"}
    wait_until(lambda: all(map(is_gone, family)))
    assert set(offline_project.root.rglob("*")) == before


def test_executors_without_our_package_are_told_apart(offline_project, tmp_path):
    (tmp_path / "older" / "reservoir").mkdir(parents=True)
    (tmp_path / "older" / "reservoir" / "__init__.py").touch()
    with (offline_project.root / "reservoir.toml").open("a") as file:
        file.write(f'[spark.options]\n"spark.executorEnv.PYTHONPATH" = "{tmp_path / "older"}"\n')

    line = refusal(offline_project, "query", "select 1", "--engine", "spark")

    assert "lacks this version of Reservoir" in line and "reservoir-platform[spark]" in line


def test_missing_java_is_named(offline_project):
    line = refusal(
        offline_project, "query", "select 1", "--engine", "spark", env={"PATH": "", "JAVA_HOME": ""}
    )

    assert "Spark needs Java 17" in line


def test_a_missing_extra_names_its_install_command(offline_project, monkeypatch):
    monkeypatch.setattr(session, "find_spec", lambda package: None)

    with pytest.raises(ReservoirError, match=r'pip install "\.\[spark\]"'):
        offline_project.sql("select 1", engine="spark")


@pytest.mark.parametrize(
    ("setting", "url"), [("remote", "sc://{}/;token=hush-hush"), ("master", "spark://{}")]
)
def test_a_dead_server_is_named_without_its_secret(offline_project, setting, url):
    with socket.socket() as unheard:  # bound, so that no other test's server can take the port
        unheard.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unheard.getsockname()[1]}"
        environment = {f"RESERVOIR_SPARK_{setting.upper()}": url.format(address)}
        line = refusal(offline_project, "query", "select 1", "--engine", "spark", env=environment)

    assert f"Spark does not answer at {address}" in line and f"spark.{setting}" in line
    assert "hush" not in line


def test_a_remote_principal_cannot_use_spark(offline_project):
    with pytest.raises(ReservoirError, match="Only the project's owner"):
        run_query(offline_project, "select 1", TOKEN_HOLDER, engine="spark").__enter__()


def test_an_unknown_engine_is_refused(offline_project):
    with pytest.raises(ReservoirError, match="Choose duckdb or spark"):
        offline_project.sql("select 1", engine="flink")
