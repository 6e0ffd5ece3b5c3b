import re

import pytest
from playwright.sync_api import expect

from browsing import MARKUP
from jobs_support import fill, rows
from reservoir.access.grants import Terms, grant
from reservoir.access.principal import OWNER
from reservoir.access.users import principal_named
from reservoir.errors import Forbidden
from reservoir.jobs.loader import find_job
from reservoir_planner.intents import Request, plan
from reservoir_planner.intents.choosing import save_chosen
from support import unique

EMAILS = ["ann@example.org", "bob@example.org"]


@pytest.fixture
def table(site):
    fill(site, table := unique("people"), id=[1, 2], email=EMAILS, remark=[MARKUP, "call after six"])
    yield table
    for path in (site.root / "jobs").glob(f"{table}*"):
        path.unlink()


def test_a_plan_is_made_from_a_changed_type_and_an_alternative_then_shared_and_run(owner, site, table):
    page = owner.open(f"/planner?table={table}")
    expect(owner.row("remark")).to_contain_text("<img src=x")
    owner.button("Change remark").click()
    page.get_by_role("combobox", name="Content type").fill("personal")
    page.get_by_role("option", name="personal data").click()
    owner.button("Change the type").click()
    expect(page.get_by_role("dialog")).to_have_count(0)
    page.get_by_role("checkbox", name="Mask PII").click()
    expect(page.get_by_text("Masked: email, remark.")).to_be_visible()
    owner.button("Choose Workflow 2").click()
    expect(owner.row("method: redact")).to_contain_text("chosen")
    expect(page).to_have_url(re.compile("pick=2"))

    owner.open(page.url)
    expect(page.get_by_role("group", name="The plan")).to_contain_text("mask_pii")
    owner.button("Save and run").click()

    expect(owner.row("Run 1")).to_contain_text("succeeded")
    assert "method: redact" in find_job(site, f"{table}_clean").path.read_text()
    made = rows(site, f"SELECT id, email, remark FROM {table}_clean")
    assert [row[0] for row in made] == [1, 2]
    assert not {*EMAILS, MARKUP} & {value for row in made for value in row}


def test_a_plan_is_scheduled_and_replaces_an_earlier_one_only_when_told(owner, site, table):
    address = f"/planner?table={table}&intent=Deduplicate&into={table}_once"
    page = owner.open(address)
    owner.choose("When", "On a schedule")
    page.get_by_label("Cron expression").fill("at dawn")
    owner.button("Save and schedule").click()
    expect(page.get_by_role("alert")).to_contain_text("is not a cron expression")
    page.get_by_label("Cron expression").fill("0 0 29 2 *")
    owner.button("Save and schedule").click()
    expect(page.locator(".stats")).to_contain_text("Next run")

    owner.open(f"{address}&when=hand")
    owner.button("Save").click()
    expect(page.get_by_role("dialog")).to_contain_text("is replaced")
    assert str(find_job(site, f"{table}_once").when) == "cron 0 0 29 2 * (UTC)"
    owner.button("Replace the job").click()
    page.wait_for_url("**/jobs/*")
    assert str(find_job(site, f"{table}_once").when) == "by hand"


def test_without_a_plan_the_page_says_what_is_missing_in_its_own_terms(owner, table):
    page = owner.open(f"/planner?table={table}&intent=Validate+phones&intent=Change+of+address")

    why = page.get_by_role("status").filter(has_text="There is no plan")
    expect(why).to_contain_text("needs a column of type phone")
    expect(why).not_to_contain_text("--")
    expect(owner.button("Save and run")).to_be_hidden()

    page.get_by_text("More options", exact=True).click()
    page.get_by_label("Operators' options").fill("MaskPII.method=burn")
    owner.button("Apply").click()
    expect(page.get_by_role("alert")).to_contain_text("burn")


def test_a_user_plans_only_over_what_they_may_query_and_saves_nothing(user, site, table):
    address = f"/planner?table={table}&intent=Deduplicate"
    page = user.open(address)
    expect(page.get_by_role("alert")).to_contain_text(table)
    assert "call after six" not in page.content()

    grant(site, OWNER, user.name, table, Terms(where="id = 2", masks=("email",)))
    user.open(address)

    expect(user.row("remark").first).to_contain_text("call after six")
    expect(page.get_by_text("Only an administrator may save a job.")).to_be_visible()
    assert not re.search("example.org|img src", page.content())
    request = Request(table, ["Deduplicate"])
    with pytest.raises(Forbidden):
        save_chosen(site, principal_named(site, user.name), request, plan(site, request).best)
