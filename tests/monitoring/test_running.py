"""A running stack, seen through `status`, Prometheus's address and the overview."""

import json
import subprocess

import httpx2
import pytest
from playwright.sync_api import expect

from browsing import Tab, chromium
from conftest import kafka_section, write_project
from monitoring_support import promtool
from reservoir.access.principal import OWNER
from reservoir.access.users import add_user
from reservoir_deploy.monitoring.alerts import alerts
from reservoir_deploy.monitoring.measuring import PARTS
from reservoir_deploy.stack import running
from reservoir_deploy.status import forget_dead_copies, read_status
from support import cli_command, run_cli, unique, wait_until
from topics import Feed

TOPIC = unique("watched")
SETTINGS = f"""
[stack]
console_port = 0
connect_port = 0
[persist]
topics = ["{TOPIC}*"]
commit_interval = "200ms"
[monitoring]
stalled = "1s"
scraper = "scrapers"
"""


@pytest.fixture(scope="module")
def site(broker, registry_url, tmp_path_factory):
    toml = f'[registry]\nurl = "{registry_url}"\n{kafka_section(broker.config)}{SETTINGS}'
    project = write_project(tmp_path_factory.mktemp("watched"), toml)
    with running(project, only=["persister", "connect", "console"]):
        yield project


def scrape(project, token, **params):
    address = f"http://{project.address('console')}/metrics"
    return httpx2.get(address, params=params, headers={"Authorization": f"Bearer {token}"}, timeout=60)


def firing(project):
    return [(alert.name, alert.subject) for alert in alerts(project)]


def test_a_scraper_reads_the_metrics_and_other_users_do_not(site):
    token = add_user(site, OWNER, "prometheus", groups=["scrapers"])

    answer = scrape(site, token)

    promtool("check", "metrics", stdin=answer.content)
    lines = answer.text.splitlines()
    assert {f'reservoir_part_measured{{part="{part}"}} 1.0' for part in PARTS if part != "jobs"} <= set(lines)
    assert {'reservoir_role_up{role="connect"} 1.0', 'reservoir_workers_wanted{role="persister"} 1.0'} <= set(
        lines
    )
    assert "role_up" not in scrape(site, token, part="scaling").text
    assert "The parts are roles" in scrape(site, token, part="../x").json()["message"]
    assert scrape(site, add_user(site, OWNER, "analyst")).status_code == 403


def test_alerts_reach_status_and_the_overview_and_then_clear(site):
    wait_until(lambda: firing(site) == [])
    (clash := site.root / "views" / f"{TOPIC}.sql").write_text("select 1")
    (bad := site.root / "connectors" / "bad.json").write_text('{"name": "bad", "config": {}}')
    Feed(site, TOPIC).send_ids([1])
    wait_until(lambda: "defines a view" in "".join(alert.message for alert in alerts(site)))

    status = run_cli(site.root, "status", "--json", check=False)
    shown = [(alert["name"], alert["subject"]) for alert in json.loads(status.stdout)["alerts"]]
    assert (status.returncode, shown) == (1, [("StaleTable", TOPIC), ("ConnectorFailing", "bad")])
    with chromium() as browser:
        page = Tab(browser, site, site.state.secrets().token).open("/")
        expect(page.get_by_role("alert").filter(has_text="StaleTable")).to_contain_text(
            f"topic {TOPIC} have waited"
        )

    clash.unlink()
    bad.unlink()
    wait_until(lambda: firing(site) == [])
    assert f'reservoir_table_rows{{table="{TOPIC}"}} 1.0' in run_cli(site.root, "metrics").stdout


def test_a_role_is_down_once_its_last_copy_has_died(site):
    with subprocess.Popen(cli_command(site.root, "run", "upkeep")) as copy:
        try:
            wait_until(
                lambda: ("upkeep", "running") in [(r.name, r.state) for r in read_status(site.state).roles]
            )
            assert ("RoleDown", "upkeep") not in firing(site)
        finally:
            copy.kill()
    assert ("RoleDown", "upkeep") in firing(site)

    forget_dead_copies(site.state)
    assert ("RoleDown", "upkeep") not in firing(site)
