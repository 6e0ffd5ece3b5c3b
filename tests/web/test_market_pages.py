import re

import pytest
from playwright.sync_api import expect

from browsing import MARKUP, PHONE
from jobs_support import fill
from reservoir.access.grants import Terms, grant
from reservoir.access.principal import OWNER
from reservoir.access.users import add_user
from reservoir_deploy.stack import running
from reservoir_imp.stages.indexing import index_all, index_folder

from .conftest import new_project

TITLE = "Refunds <img src=x onerror=console.error(1)> {{ 6 * 7 }}"


@pytest.fixture(scope="module")
def market(tmp_path_factory):
    project = new_project(tmp_path_factory.mktemp("market"))
    fill(project, "refunds", amount=list(range(40)), remark=[MARKUP] * 40, card=["4111"] * 40)
    (project.root / "views" / "large.sql").write_text("select amount from refunds where amount > 9")
    files = {
        f"sales/{number}.md": f"# Visit {number}\n\nA customer asked for a voucher." for number in range(11)
    }
    files["finance/rules.md"] = (
        f"---\ntitle: '{TITLE}'\nauthor: Finance team\n---\n"
        "The refunds table has the amount and remark of each voucher."
    )
    for path, text in files.items():
        (project.root / path).parent.mkdir(exist_ok=True)
        (project.root / path).write_text(text)
    for folder in ("sales", "finance"):
        index_folder(project, project.root / folder)
    index_all(project)
    with running(project, only=["console"]):
        yield project


def test_a_search_follows_typing_pages_and_facets_and_its_address_repeats_it(market, browse):
    tab = browse(market, viewport=PHONE)
    page = tab.open("/marketplace")
    page.get_by_role("searchbox").press_sequentially("vouch")
    expect(page).to_have_url(
        re.compile("q=vouch$")
    )  # "vouc" finds as much, and the last letter turns back the page
    expect(page.get_by_role("status")).to_have_text("12 results")
    tab.button("Next").click()
    expect(page.get_by_role("article")).to_have_count(2)
    tab.button("Filters").click()
    tab.button("finance 1").click()
    expect(page).to_have_url(re.compile(r"\?q=vouch&department=finance$"))

    tab.open(page.url)
    expect(page.get_by_role("article").get_by_role("heading")).to_have_text(TITLE)
    expect(page.locator("mark")).to_have_text("voucher")
    tab.button("Remove the filter finance").click()
    expect(page.get_by_role("status")).to_have_text("12 results")

    tab.open("/marketplace?date=soon&page=x")
    expect(page.get_by_role("alert")).to_contain_text("Cannot filter by the date")


def test_a_table_leads_to_its_owner_and_their_document_whose_comments_stay_text(market, browse):
    tab = browse(market)
    page = tab.open("/tables/refunds")
    expect(page.get_by_role("list", name="Evidence")).to_have_text(TITLE)
    tab.link("Finance team").click()
    expect(page.get_by_role("list", name="Tables")).to_contain_text("refunds")
    tab.link(TITLE).click()
    expect(page.get_by_role("heading", level=1)).to_have_text(TITLE)
    expect(page.get_by_role("blockquote").first).to_contain_text("The refunds table has")

    tab.settle().get_by_label("Your comment").fill(MARKUP)
    tab.button("Comment").click()
    expect(page.get_by_role("article")).to_contain_text(MARKUP)
    tab.button("Delete").click()
    tab.button("Delete the comment").click()
    expect(page.get_by_role("article")).to_have_count(0)


def test_a_profile_charts_only_the_columns_that_its_reader_sees_in_full(market, browse):
    tab = browse(market, add_user(market, OWNER, "clerk"))
    grant(market, OWNER, "clerk", "refunds", Terms(masks=("card",)))
    page = tab.open("/tables/refunds?view=profile")

    expect(page.get_by_role("img", name="The distribution of amount")).to_be_visible()
    expect(page.get_by_role("region", name="remark")).to_contain_text("<img src=x")
    expect(page.get_by_role("region", name="card")).to_have_count(0)
    tab.link("Lineage").click()
    expect(page.get_by_role("group", name="Lineage")).to_contain_text("large")
    tab.link("Schema history").click()
    expect(tab.row("began with 3 column")).to_be_visible()
