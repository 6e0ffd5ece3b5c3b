"""What a new user gets wrong ends in one line, and odd but valid input works."""

import os
import subprocess

import pytest
from deltalake import DeltaTable
from fastapi.testclient import TestClient

from reservoir import loading
from reservoir.lineage import Node, upstream
from reservoir_console.app import console_app
from support import cli_command, run_cli


def refusal(project, *args, env=None):
    failed = run_cli(project.root, *args, check=False, env=env)
    assert (failed.returncode, failed.stderr.count("\n")) == (1, 1), failed.stderr
    return failed.stderr


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["query", os.fsdecode(b"select \xff")], "not UTF-8 text, at byte 8"),
        (["query", "select 1", "--project", "~no-such-user"], "is not a project"),
        (["status", "--project", "~no-such-user"], "is not a project"),
        (["load", "~no-such-user/a.csv", "--table", "t"], "There is no file"),
        (["load", __file__, "--table", "t"], "Cannot tell the format"),
        (["init", __file__], f"Cannot use {__file__}"),
        (["demo"], "holds another project"),
    ],
)
def test_a_mistake_gets_one_line(offline_project, args, message):
    assert message in refusal(offline_project, *args)


def test_damaged_secrets_are_named(offline_project):
    (offline_project.state.folder() / "secrets.json").write_text("{")
    assert "secrets.json is damaged" in refusal(offline_project, "query", "select 1")


def test_the_demo_keeps_out_of_the_project_whose_env_is_exported(offline_project, tmp_path):
    exported = dict(line.split("=", 1) for line in run_cli(offline_project.root, "env").stdout.splitlines())
    assert "another project's" in refusal(offline_project, "demo", tmp_path / "demo", env=exported)
    assert not offline_project.lake.names()


def test_a_query_may_start_with_a_byte_order_mark(offline_project):
    command = cli_command(offline_project.root, "query", "-", "--format", "csv")
    answer = subprocess.check_output(command, input="select 'é' as a".encode("utf-8-sig"))
    assert answer.decode().split() == ["a", "é"]


def test_a_post_without_a_content_type_is_told_so(offline_project):
    headers = {"Authorization": f"Bearer {offline_project.state.secrets().token}"}
    headers["Content-Type"] = "application/x-www-form-urlencoded"
    answer = TestClient(console_app(offline_project)).post(
        "/api/query", content='{"sql": "select 1"}', headers=headers
    )
    assert "Content-Type: application/json" in answer.json()["message"]


def test_files_with_any_name_are_known_again_before_and_after_a_checkpoint(offline_project, tmp_path):
    (folder := tmp_path / "in").mkdir()

    def load_with(*names):
        for name in names:
            (folder / os.fsdecode(name)).write_text(f"id\nx{name.hex()}\n")
        loaded = loading.load(offline_project, loading.find_inputs(str(folder), {}), "t")
        return loaded.inputs, loaded.already_loaded

    assert load_with(b"caf\xe9.csv", b"a.csv") == (2, 0)
    DeltaTable(f"{offline_project.lake_uri()}/t").create_checkpoint()
    assert load_with(b"b.csv") == (1, 2)
    assert load_with() == (0, 3)
    assert len(upstream(offline_project, Node("table", "t"))) == 3
