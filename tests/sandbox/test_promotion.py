"""Promoted jobs, on real bubblewrap and a real broker."""

import json
import os
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pytest
from fastapi.testclient import TestClient
from msgspec.structs import replace

from jobs_support import write_job
from reservoir.access.grants import grant, revoke
from reservoir.access.jobs import job_allows
from reservoir.access.origins import recorded_inputs
from reservoir.access.principal import OWNER, Principal, sandbox_grantee
from reservoir.access.rights import rights_of
from reservoir.access.terms import Terms
from reservoir.access.users import add_user, principal_named
from reservoir.errors import Forbidden, ReservoirError
from reservoir.jobs.history.store import lines_of
from reservoir.jobs.launch import launch, launch_stream
from reservoir.jobs.loader import find_job
from reservoir.lineage import Node
from reservoir.project import Project
from reservoir.settings import read_settings
from reservoir_console.app import console_app
from reservoir_deploy.sandbox.control import change_packages, home
from reservoir_deploy.sandbox.model import Description, Order
from reservoir_deploy.sandbox.promotion import exchange
from reservoir_deploy.sandbox.promotion.promoting import promote, withdraw
from reservoir_deploy.sandbox.records import change_sandbox
from reservoir_deploy.sandbox.report import project_report
from reservoir_deploy.sandbox.requests import request_sandbox
from sandboxes import sandbox_project, write_wheel
from streams import Stream
from support import run_cli, unique

NORTH = Terms(columns=("id", "card"), where="region = 'north'", masks=("card",))
SAME = "def same(batch):\n    return batch\n"


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    with sandbox_project(tmp_path_factory.mktemp("promotion")) as project:
        yield project


def studied(project, files, terms=NORTH, tables=("orders",)):
    """The name of Ada's approved sandbox with these files. A job needs no JupyterLab, so it is stopped."""
    name, until = unique("study"), datetime.now(UTC) + timedelta(hours=1)
    request_sandbox(project, OWNER, Description(name=name, user="ada", tables=tables, cpu=2))
    for table in tables:
        grant(project, OWNER, sandbox_grantee(name), table, terms if table == tables[0] else Terms())
    change_sandbox(project, name, lambda sandbox: replace(sandbox, until=until, stopped=True))
    write(project, name, files)
    return name


def write(project, name, files):
    for path, text in files.items():
        (file := home(project, name) / path).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(textwrap.dedent(text))


def run(project, name):
    return launch(project, find_job(project, name), progress=False)


def rows(project, table):
    return [tuple(row.values()) for row in project.sql(f"from {table} order by all").to_pylist()]


def its_rights(project, name):
    return rights_of(project, Principal("ada", sandbox=name))


def test_the_only_function_becomes_a_job_on_granted_rows_and_can_be_withdrawn(project):
    name = studied(project, {"copy_rows.py": f"import helper\n{SAME}", "helper.py": "print('loaded')"})

    run_cli(project.root, "sandbox", "promote", name, "--cron", "30 1 * * *")
    run_cli(project.root, "job", "run", name)

    assert rows(project, name) == [(1, "***"), (3, "***")]
    assert "loaded" in [line.text for line in lines_of(project, name, 100)]
    report = project_report(project, OWNER, name)
    assert (report.stage, [table.name for table in report.tables]) == ("deployment", [name])
    assert [(job.code, job.when, job.state) for job in report.jobs] == [
        ("copy_rows.py:same", "cron 30 1 * * * (UTC)", "succeeded")
    ]
    assert report.cpu_seconds > 0 and report.storage_bytes >= report.tables[0].bytes > 0
    ada, eve = principal_named(project, "ada"), principal_named(project, "eve")
    assert [job_allows(project, ada, deed, name) for deed in ("see", "run", "save")] == [True, True, False]
    assert not job_allows(project, eve, "see", name)
    assert its_rights(project, name).whole(name) and not rights_of(project, ada).reads(name)
    assert not its_rights(project, studied(project, {})).reads(name)

    withdraw(project, OWNER, name)

    report = project_report(project, OWNER, name)
    assert (report.stage, report.jobs, len(report.tables)) == ("data understanding", [], 1)
    assert not (project.root / "jobs" / f"{name}.yml").exists()


def test_a_notebook_runs_as_it_is_until_what_it_read_is_revoked(project):
    cells = [
        "%env TRIED=1\nimport reservoir",
        "df = reservoir.open().sql('from orders').to_pandas()",
        "totals = df.groupby('card').sum()\ntotals.head(0)",
    ]
    notebook = {"cells": [{"cell_type": "code", "source": [cell]} for cell in cells]}
    name = studied(project, {"work/totals.ipynb": json.dumps(notebook)}, tables=("orders", "wages"))

    promote(project, OWNER, name, Order())

    assert run(project, name).error is None
    assert rows(project, name) == [("***", 4)]
    assert recorded_inputs(project, name) == [Node("table", "orders")]
    revoke(project, OWNER, sandbox_grantee(name), "orders")
    assert f"Sandbox {name} may not read orders" in run(project, name).error
    assert not its_rights(project, name).reads(name)
    change_sandbox(project, name, lambda sandbox: replace(sandbox, until=datetime.now(UTC)))
    assert f"Sandbox {name} is expired" in run(project, name).error


def test_code_and_packages_stay_frozen_and_links_lead_nowhere(project, tmp_path, monkeypatch):
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path))
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    for version in ("1", "20"):  # Python tells stale bytecode by the size and the second
        write_wheel(tmp_path, "tiny_model", version, {"tiny_model.py": f"VERSION = {version}"})
    (outside := tmp_path / "outside.txt").write_text("kept outside")
    script = """
        import os, tiny_model
        result = {"package": [tiny_model.VERSION], "code": [1], "outside": [os.path.exists("link")]}
    """
    name = studied(project, {"model.py": script})
    (home(project, name) / "link").symlink_to(outside)
    change_packages(project, OWNER, name, ["tiny_model==1"])
    promote(project, OWNER, name, Order(mode="append", cron="@daily"))

    write(project, name, {"model.py": script.replace("[1]", "[2]")})
    change_packages(project, OWNER, name, ["tiny_model==20"])
    assert run(project, name).error is None
    assert promote(project, OWNER, name, Order()).order.cron == "@daily"
    assert run(project, name).error is None

    assert rows(project, name) == [(1, 1, False), (20, 2, False)]
    [archive] = home(project, name).parent.glob("frozen/*/home.tar")
    assert b"kept outside" not in archive.read_bytes()


def test_it_takes_nobodys_table_or_job(project):
    name = studied(project, {"a.py": SAME, "b.py": SAME})
    write_job(project, "steps: {s: {sql: from wages, into: promised}}", name="theirs")
    launch(project, job := write_job(project, "steps: {s: {sql: from wages, into: left}}", name="gone"))
    job.path.unlink()
    refusals = {
        Order(into="wages"): "Cannot write table wages",
        Order(into="promised"): "job theirs writes it",
        Order(into=f"{name}__rejected"): "cannot name the table",
        Order(job="theirs"): "Job theirs exists",
        Order(job="gone", into="left"): "Job gone exists or has run",
        Order(job="../up"): "cannot name a job",
        Order(input="wages"): "may not read wages",
        Order(): "Name one of them: a.py:same, b.py:same",
        Order(code="a.py", streaming=True): "No topic fills orders",
    }
    for order, reason in refusals.items():
        with pytest.raises(ReservoirError, match=reason):
            promote(project, OWNER, name, order)
    assert not list(home(project, name).parent.glob("frozen/*"))


def test_only_an_administrator_promotes_and_an_added_step_ends_the_members_rights(project):
    name, ada = studied(project, {"a.py": SAME}), principal_named(project, "ada")
    web = TestClient(console_app(project))

    def status(token):
        headers = {"Authorization": f"Bearer {token}"}
        return web.post(f"/api/sandboxes/{name}/jobs", json={}, headers=headers).status_code

    assert [status(project.tokens["ada"]), status(project.state.secrets().token)] == [403, 201]
    path = find_job(project, name).path
    promoted = path.read_text()
    path.write_text(f"{promoted}  more:\n    sql: from wages\n")
    assert run(project, name).error is None
    path.write_text(promoted)
    assert not job_allows(project, ada, "see", name)


def test_output_results_and_time_are_bounded(project):
    code = """
        import time
        def loud():
            print("\\x1b[2J\\n" * 5000)
            return {"n": range(100_000)}
        def slow():
            time.sleep(600)
    """
    name = studied(project, {"a.py": code})

    def error_with(variable, value):
        settings = read_settings(project.root / "reservoir.toml", {f"RESERVOIR_SANDBOX_{variable}": value})
        return run(Project(project.root, settings), name).error

    promote(project, OWNER, name, Order(code="a.py:loud"))
    assert "sandbox.job_output" in error_with("JOB_OUTPUT", "1KB")
    lines = [line.text for line in lines_of(project, name, 5000)]
    assert 1000 < len(lines) < 1010 and "\x1b" not in "".join(lines)
    promote(project, OWNER, name, Order(code="a.py:slow"))
    assert "sandbox.job_time" in error_with("JOB_TIME", "1s")


def stream_of(rows, **options):
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, rows.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
        writer.write(rows)
    return sink.getvalue().to_pybytes()


def test_only_plain_valid_arrow_comes_out():
    usual = pa.record_batch(
        {
            "kind": pa.array(["a", None]).dictionary_encode(),
            "tags": [[{"x": 1}], []],
            "pairs": pa.array([[("k", 1)], None], pa.map_(pa.string(), pa.int64())),
            "text": pa.array(["é", ""], pa.string_view()),
        }
    )
    plain = usual.cast(exchange.plain_schema(usual.schema))
    assert exchange.unpacked(stream_of(plain), 2**20).to_pylist() == usual.to_pylist()
    not_text = pa.record_batch({"text": pa.array([b"\xff"]).view(pa.string())})
    for body in (
        b"",
        os.urandom(99),
        stream_of(usual),
        stream_of(plain, compression="zstd"),
        stream_of(not_text),
    ):
        with pytest.raises(ReservoirError, match="not valid Arrow"):
            exchange.unpacked(body, 2**20)
    with pytest.raises(exchange.TooLarge):
        exchange.unpacked(stream_of(pa.record_batch({"nothing": pa.nulls(2**21)})), 2**20)


def test_a_stream_gets_each_granted_record_once_and_stops_when_revoked(make_project):
    stream = Stream(make_project)
    project, source = stream.project, stream.feed.table
    add_user(project, OWNER, "ada")
    stream.send((1, "ada", 0), (2, "bob", 0), (3, "ada", 0))
    stream.feed.send(b"\0 no Avro")
    terms = Terms(columns=("id", "who"), masks=("who",), where=f"{source}.who = 'ada' and _offset <> 2")
    code = "import os\ndef same(batch):\n    return os._exit(1) if 5 in batch['id'].to_pylist() else batch"
    name = studied(project, {"a.py": code}, terms, (source,))

    def work(**how):
        launch_stream(project, find_job(project, name), threading.Event(), progress=False, **how)

    promote(project, OWNER, name, Order(streaming=True))
    work(until_caught_up=True)
    stream.send((4, "ada", 0), (5, "ada", 0), (6, "bob", 0))
    with pytest.raises(ReservoirError, match="ended without an answer"):
        work(until_caught_up=True)
    write(project, name, {"a.py": SAME})
    promote(project, OWNER, name, Order())
    with ThreadPoolExecutor(1) as thread:
        stream._worker = thread.submit(work)
        try:
            stream.until(f"select * from {name} order by id", [(1, "***"), (4, "***"), (5, "***")])
            assert its_rights(project, name).reads(name)
            assert not its_rights(project, name).reads(f"{name}__rejected")
        finally:
            revoke(project, OWNER, sandbox_grantee(name), source)
        with pytest.raises(Forbidden, match=f"may not read {source}"):
            stream._worker.result()
