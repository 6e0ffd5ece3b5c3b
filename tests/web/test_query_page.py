import csv
from urllib.parse import urlencode

import pyarrow.parquet as pq
import pytest
from playwright.sync_api import expect

from browsing import MARKUP
from granting import STAFF
from reservoir.access.audit import read_audit
from reservoir.access.grants import Terms, grant, revoke
from reservoir.access.principal import OWNER
from reservoir.query.sql import name, text
from support import unique
from vaults import load_rows


@pytest.fixture(scope="module")
def staff(site):
    load_rows(site, table := unique("staff"), STAFF)
    return table


def run(tab, sql, **more):
    page = tab.open(f"/query?{urlencode({'sql': sql, **more})}")
    tab.button("Run").click()
    return page


def download(tab, label):
    with tab.page.expect_download() as started:
        tab.button(label).click()
    return started.value.path()


def column(page, number=1):
    return page.locator(f"tbody td:nth-child({number})")


def test_a_table_is_found_queried_sorted_and_shared(owner, staff):
    page = owner.open("/query")
    page.get_by_label("Find a table").fill(staff)
    expect(page.locator(".names > button")).to_have_count(1)
    owner.button(staff).click()
    owner.button("Show rows").click()
    expect(owner.row("Rome")).to_be_visible()

    editor = page.get_by_role("textbox", name="SQL")
    editor.fill(f"from {staff} select 1000 - 3 * ")
    page.get_by_title("Insert pay").click()
    expect(editor).to_contain_text('3 * "pay"')
    page.keyboard.type(" as rest order by 1")
    page.keyboard.press("Control+Enter")
    expect(column(page)).to_have_text(["100", "400", "700"])

    owner.button("rest").dblclick()
    expect(column(page)).to_have_text(["700", "400", "100"])
    expect(owner.open(page.url).get_by_role("textbox", name="SQL")).to_contain_text("as rest order by 1")


def test_sql_in_a_link_waits_and_runs_under_the_readers_rights_as_they_are_now(user, site, staff):
    grant(site, OWNER, user.name, staff, Terms(where="city = 'Oslo'"))
    page = user.open(f"/query?{urlencode({'sql': f'select name from {staff} order by 1'})}")
    expect(page.get_by_text("has not run")).to_be_visible()
    assert read_audit(site, OWNER, user=user.name, action="read") == []

    user.button("Run").click()
    expect(column(page)).to_have_text(["ann", "cy"])
    assert read_audit(site, OWNER, user=user.name, action="read")

    revoke(site, OWNER, user.name)
    user.button("CSV").click()
    expect(page.locator(".toast")).to_contain_text(staff)
    user.button("Run").click()
    expect(page.get_by_role("main").get_by_role("alert")).to_contain_text(staff)
    expect(column(page)).to_have_count(0)


def test_text_stays_text_in_cells_headings_charts_and_downloads(owner):
    sql = f"from (values ({text(MARKUP)}, 3), ('=1+2', 4), (null, 5)) v(\":label\", {name(MARKUP)})"
    page = run(owner, sql)
    expect(column(page)).to_have_text([MARKUP, "=1+2", "null"])
    expect(page.get_by_role("columnheader")).to_have_text([":label", MARKUP])

    with download(owner, "CSV").open(newline="") as file:
        assert list(csv.reader(file)) == [[":label", MARKUP], [MARKUP, "3"], ["'=1+2", "4"], ["", "5"]]
    assert pq.read_table(download(owner, "Parquet"))[":label"].to_pylist() == [MARKUP, "=1+2", None]

    owner.choose("Show as", "Bar chart")
    page.locator(".chart svg path[fill='#2f86d6']").first.hover()
    expect(page.locator(".chart > div").filter(has_text="</script>").last).to_contain_text(MARKUP)
    assert "chart=bar" in page.url
    assert page.locator("main img").count() == 0


def test_a_long_result_is_cut_on_the_page_and_whole_in_a_download(owner):
    page = run(owner, "select range as n, 9007199254740993 + range as n from range(1500)")

    expect(page.get_by_text("The first 1,000 rows")).to_be_visible()
    owner.button("Next").click()
    expect(column(page, 2).first).to_have_text("9007199254741043")
    assert pq.read_table(download(owner, "Parquet")).shape == (1500, 2)


def test_a_chart_leaves_out_what_it_cannot_draw(owner):
    rows = "(timestamp '2024-01-02', 'nan'::double), ('infinity', 1), (null, 2), ('2024-01-01', 3)"
    page = run(owner, f"from (values {rows}) v(day, level)", chart="line")

    expect(page.get_by_role("img", name="level by day").locator("svg")).to_be_visible()
    [series] = page.evaluate("getElement(document.querySelector('.chart')).chart.getOption().series")
    assert [level for _, level in series["data"]] == [3, None]
