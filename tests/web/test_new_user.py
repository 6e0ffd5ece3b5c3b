"""A new user's whole path through the console, on the demo."""

import pytest
from playwright.sync_api import expect

from reservoir.access.principal import OWNER
from reservoir.access.users import add_user
from reservoir.progress import progress_bars
from reservoir_console.demo import load_demo
from reservoir_console.demo_marketplace import index_documents
from reservoir_deploy.stack import running, stop
from support import FREE_PORTS


@pytest.fixture
def demo(tmp_path, monkeypatch):
    """Its tables and documents, without the way through Kafka."""
    for name, value in FREE_PORTS.items():
        monkeypatch.setenv(name, value)
    project = load_demo(tmp_path)
    with progress_bars() as bars:
        index_documents(project, bars)
    try:
        with running(project, only=["console"]):
            yield project
    finally:
        stop(project)


def find_the_planes(tab):
    page = tab.open("/")
    tab.follow(tab.link("Marketplace"), "/marketplace")
    page.get_by_role("searchbox").fill("aircraft manufacturer")
    expect(page.locator("mark").first).to_be_visible()
    tab.follow(page.get_by_role("heading").get_by_role("link", name="planes", exact=True), "/tables/planes")


@pytest.mark.timeout(600)
def test_from_a_search_to_a_query_a_job_and_a_cell_in_an_approved_sandbox(demo, browse):
    owner, analyst = browse(demo), browse(demo, add_user(demo, OWNER, "analyst"))
    find_the_planes(owner)
    owner.follow(owner.link("Query it"), "/query")
    owner.button("Run").click()
    expect(owner.row("N10156")).to_contain_text("EMBRAER")

    owner.open("/tables/planes")
    owner.follow(owner.link("Plan a job"), "/planner")
    owner.page.get_by_role("checkbox", name="Deduplicate").click()
    owner.button("Save and run").click()
    expect(owner.row("Run 1")).to_contain_text("succeeded")

    find_the_planes(analyst)
    analyst.follow(analyst.link("Request access"), "/request-sandbox")
    analyst.page.get_by_label("Purpose").fill("How old is the fleet?")
    analyst.follow(analyst.button("Send the request"), "/sandboxes/analyst-planes")
    expect(analyst.row("planes")).to_contain_text("waiting")

    owner.follow(owner.link("Sandboxes 1"), "/sandboxes$")
    owner.follow(owner.link("analyst-planes"), "/sandboxes/analyst-planes")
    owner.button("Approve part").click()
    owner.page.get_by_label("Only rows where").fill("manufacturer = 'BOEING'")
    owner.button("Send the answer").click()
    expect(owner.link("Sandboxes")).to_be_visible()

    expect(analyst.link("Open the notebook")).to_be_visible()
    with analyst.context.expect_page() as opened:
        analyst.link("Open the notebook").click()
    lab = opened.value
    lab.locator('.jp-LauncherCard[data-category="Notebook"]').first.click()
    lab.get_by_text("| Idle").wait_for()
    lab.locator(".jp-Cell .cm-content").fill("import reservoir; reservoir.open().sql('from planes').num_rows")
    lab.keyboard.press("Shift+Enter")
    expect(lab.locator(".jp-OutputArea-executeResult .jp-OutputArea-output")).to_have_text("1630")

    page = owner.open("/report")
    expect(page.get_by_role("region", name="analyst-planes")).to_contain_text("Untitled.ipynb")
