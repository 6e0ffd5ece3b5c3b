import subprocess
import sys

import pytest

import reservoir
from support import run_cli


def test_help_loads_no_heavy_library():
    code = "import sys, reservoir_console.cli; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()

    assert not {"pyarrow", "numpy", "numba", "duckdb", "deltalake", "confluent_kafka", "rich"} & set(loaded)


@pytest.mark.parametrize(
    ("toml", "message"),
    [
        ('[persist]\ncommit_intervall = "5s"', "Did you mean `commit_interval`"),
        ("[persists]", "Did you mean `persist`"),
        ('[persist]\ncommit_interval = "soon"', "persist.commit_interval"),
        ('[tables.t]\npartition = "week"', "hour"),
        ('[tables.t]\npartition = "week"', "tables.t.partition"),
        ("[tables.Orders]", "lower-case"),
        ('[tables.a]\ntopic = "x"\n[tables.b]\ntopic = "x"', "both name topic x"),
        ('[kafka]\nbootstrap_servers = "127.0.0.1:1"', "[registry] needs"),
        ('[lake]\nuri = "${env:NOT_SET_ANYWHERE}"', "NOT_SET_ANYWHERE is not set"),
        ('[lake]\nuri = "${directory:keys:lake}"', "keys/lake cannot be read"),
        (
            '[kafka]\nbootstrap_servers = "x"\nread_only = true\ndedicated = true\n[registry]\nurl = "x"',
            "both `read_only` and `dedicated`",
        ),
        ('[lake]\nuri = ""', "`lake.uri` is empty"),
        ('[kafka.client]\nsasl.password = "x"', 'needs quotes, as in "sasl.password"'),
        ("[lake", "not valid TOML"),
    ],
)
def test_a_bad_setting_gets_one_message(offline_project, toml, message):
    with (offline_project.root / "reservoir.toml").open("a") as settings:
        settings.write(toml)

    failed = run_cli(offline_project.root, "query", "select 1", check=False)

    assert failed.returncode == 1
    assert message in failed.stderr
    assert failed.stderr.count("\n") == 1


def test_a_setting_takes_a_secret_from_a_file(offline_project, monkeypatch):
    (offline_project.root / "password").write_text("${env:HOME}\n")
    (offline_project.root / "keys.properties").write_text("user=ada")
    monkeypatch.setenv(
        "RESERVOIR_SEARCH_URL", "${file:keys.properties:user}:${directory:.:password}@${other:x}"
    )

    assert reservoir.open(offline_project.root).settings.search.url == "ada:${env:HOME}@${other:x}"


def test_the_environment_overrides_settings(offline_project, monkeypatch):
    monkeypatch.setenv("RESERVOIR_PERSIST_COMMIT_INTERVAL", "2m")
    monkeypatch.setenv("RESERVOIR_PERSIST_TOPICS", "a.*, b")

    persist = reservoir.open(offline_project.root).settings.persist

    assert (persist.commit_interval, persist.topics) == (120, ["a.*", "b"])
