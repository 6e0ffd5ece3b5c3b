import json
import re
import subprocess

import reservoir
from reservoir_deploy.doctor import examine
from reservoir_deploy.scaffold import init_project
from support import run_cli


def findings(project):
    return {finding.name: finding for finding in examine(project.root)}


def test_init_keeps_what_is_there(tmp_path):
    root = tmp_path / "My Shop!"
    root.mkdir()
    (root / ".gitignore").write_text("*.tmp")
    run_cli(tmp_path, "init", root)
    name = reservoir.open(root).name
    (root / "jobs").rmdir()

    assert init_project(root).name == name
    assert re.fullmatch(r"my-shop-[0-9a-f]{4}", name)
    assert (root / ".gitignore").read_text() == "*.tmp\n/data/\n"
    assert {each.name for each in root.glob("*/")} == {"connectors", "views", "vault", "flows", "jobs"}


def test_the_commented_examples_are_valid_settings(project):
    path = project.root / "reservoir.toml"
    path.write_text(re.sub(r"(?m)^# (\[|\w+ = )", r"\1", path.read_text()))

    assert reservoir.open(project.root).settings.tables["orders"].topic == "shop.orders"


def test_env_of_an_outside_cluster_survives_the_shell(project):
    password = "a b'$(touch x)\"`;"
    with (project.root / "reservoir.toml").open("a") as settings:
        settings.write(
            '[registry]\nurl = "http://127.0.0.1:1"\n[kafka]\nbootstrap_servers = "127.0.0.1:2"\n'
            f'[kafka.client]\n"sasl.password" = {json.dumps(password)}\n'
        )
    names = ("KAFKA_BOOTSTRAP_SERVERS", "KAFKA_SASL_PASSWORD", "REGISTRY_URL", "LAKE_URI")
    script = 'eval "$1"; printf "%s\\n"' + "".join(f' "$RESERVOIR_{name}"' for name in names)

    printed = run_cli(project.root, "env").stdout
    seen = subprocess.check_output(["sh", "-c", script, "sh", printed], text=True, cwd=project.root)

    assert seen.splitlines() == ["127.0.0.1:2", password, "http://127.0.0.1:1", project.lake_uri()]


def test_up_ends_with_a_signed_in_link_and_env_agrees(project):
    token = project.state.secrets().token
    with project.state.announce("console", "127.0.0.1:4321"):
        printed = run_cli(project.root, "up", "--detach", "--only", "web").stdout
        variables = run_cli(project.root, "env").stdout.splitlines()

    assert printed.splitlines()[-1] == f"http://127.0.0.1:4321/?token={token}"
    assert variables[:2] == ["RESERVOIR_CONSOLE_URL=http://127.0.0.1:4321", f"RESERVOIR_TOKEN={token}"]


def test_doctor_passes_a_new_project_and_fails_a_bad_setting(project):
    assert json.loads(run_cli(project.root, "doctor", "--json").stdout)["ok"]

    done = run_cli(project.root, "doctor", check=False, env={"RESERVOIR_PERSIST_WORKERS": "many"})

    assert done.returncode == 1
    assert "persist.workers" in done.stdout


def test_doctor_reports_and_closes_an_open_data_folder(project):
    project.state.folder().chmod(0o755)

    assert [findings(project)["permissions"].result for _ in range(2)] == ["failed", "ok"]


def test_doctor_names_a_wrong_password_without_showing_it(make_project, monkeypatch):
    project = make_project()
    found = findings(project)
    assert (found["broker"].result, found["registry"].result) == ("ok", "ok")
    assert project.registry_url().split(":")[2].partition("@")[0] not in found["registry"].detail

    monkeypatch.setenv("RESERVOIR_KAFKA_SASL_PASSWORD", "hunter2")
    found = findings(project)

    assert found["broker"].result == "failed"
    assert "Invalid username or password" in found["broker"].detail
    assert "hunter2" not in str(found)
