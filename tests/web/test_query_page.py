import csv
import io
import re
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
from reservoir_console.web.answers import as_file
from support import unique, wait_until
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
    bar = page.locator(".chart svg path[fill='#2f86d6']").first
    tip = page.locator(".chart > div:not(:has(svg))").filter(has_text=MARKUP)
    wait_until(lambda: bar.hover() or tip.count())  # the bar may yet move from under the pointer
    expect(page).to_have_url(re.compile("chart=bar"))
    assert page.locator("main img").count() == 0


def test_a_spreadsheet_takes_no_text_of_a_csv_file_for_a_sum_or_for_another_encoding(offline_project):
    signed = ["+49-30-123", "-1-2", "@x", " =1", "\t1", "\r=1"]
    sql = f"""select unnest([{", ".join(map(text, signed))}, 'Zoë']) as "-1", -5 n, from_base64('+A==') b"""

    content = as_file(offline_project, OWNER, sql, "csv").decode()

    assert list(csv.reader(io.StringIO(content, newline=""))) == [
        ["\ufeff'-1", "n", "b"],
        *([cell, "-5", "'+A=="] for cell in [*(f"'{one}" for one in signed), "Zoë"]),
    ]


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
