import pytest
from playwright.sync_api import expect

from browsing import MARKUP
from jobs_support import fill, rows, write_job
from reservoir.access.grants import Terms, grant
from reservoir.access.principal import OWNER
from reservoir.access.users import principal_named
from reservoir.errors import Forbidden, ReservoirError
from reservoir.jobs.launch import launch
from reservoir.jobs.starting import start_run
from reservoir_deploy.stack import status
from support import unique

_GATED = """
import os, pathlib, time

def hold(batch):
    here = pathlib.Path(__file__)
    here.with_suffix(".pid").write_text(str(os.getpid()))
    while not here.with_suffix(".go").exists():
        time.sleep(0.05)
    return batch
"""


@pytest.fixture
def name(site):
    """Of a job that may read the table `NAME_in`."""
    fill(site, f"{(name := unique('job'))}_in", id=[1, 2, 3], item=["tea", MARKUP, MARKUP])
    yield name
    for path in (site.root / "jobs").glob(f"{name}.*"):
        path.unlink()


def test_a_run_is_shown_live_and_outlasts_the_tab_that_started_it(browse, site, name):
    (code := site.root / "jobs" / f"{name}.py").write_text(_GATED)
    job = f"""
        when: {{cron: "0 0 29 2 *"}}
        steps:
          held: {{python: "{name}.py:hold", input: {name}_in, into: {name}, checks: [{{unique: id}}]}}
    """
    write_job(site, job, name=name)
    first = browse(site)
    first.open("/jobs")
    expect(first.row(name)).to_contain_text("never run")
    expect(first.row(name)).to_contain_text("-02-29 00:00:00 UTC")
    first.open(f"/jobs/{name}")
    first.button("Run now").click()
    expect(first.row("held").first).to_contain_text("running")
    first.page.close()

    with pytest.raises(ReservoirError, match=f"Run 1 of job {name} is going on"):
        start_run(site, OWNER, name)
    second = browse(site)
    page = second.open(f"/jobs/{name}")
    expect(second.row("unique: id")).to_contain_text("not run")
    code.with_suffix(".go").touch()

    expect(second.row("Run 1")).to_contain_text("succeeded")
    expect(second.row("unique: id")).to_contain_text("passed")
    expect(page.get_by_role("log")).to_contain_text("held: Made 3 rows")
    assert len(rows(site, name)) == 3
    assert int(code.with_suffix(".pid").read_text()) not in [role.pid for role in status(site).roles]


def test_a_failed_check_is_told_as_text_and_only_to_those_who_may_read_its_rows(owner, user, site, name):
    checks = "[{not_null: id}, {unique: item}, {sql: id > 0}]"
    job = write_job(
        site, f"steps: {{all: {{sql: from {name}_in, into: {name}, checks: {checks}}}}}", name=name
    )
    launch(site, job, progress=False)
    grant(site, OWNER, user.name, f"{name}_in", Terms(masks=("item",)))

    page = owner.open(f"/jobs/{name}?run=1")
    expect(page.get_by_role("alert")).to_contain_text("such as item = <img src=x")
    expect(page.get_by_role("region", name="Checks").locator(".badge")).to_have_text(
        ["passed", "failed", "not run"]
    )
    expect(owner.open(f"/jobs/{name}?run=2").get_by_role("alert")).to_contain_text("has no run 2")

    assert name not in user.open("/jobs").content()
    expect(user.open(f"/jobs/{name}").get_by_role("alert")).to_contain_text("may not see job")
    assert "img src" not in user.page.content()

    grant(site, OWNER, user.name, f"{name}_in", Terms())
    expect(user.row("Run 1")).to_contain_text("failed")
    expect(user.button("Run now")).to_have_count(0)
    with pytest.raises(Forbidden):
        start_run(site, principal_named(site, user.name), name)


def test_a_run_whose_process_dies_says_so(owner, site, name):
    (site.root / "jobs" / f"{name}.py").write_text("import os\ndef die(batch):\n    os._exit(7)\n")
    write_job(site, f'steps: {{end: {{python: "{name}.py:die", input: {name}_in, into: {name}}}}}', name=name)
    page = owner.open(f"/jobs/{name}")

    owner.button("Run now").click()

    expect(page.get_by_role("log")).to_contain_text("exited with status 7")
