import re

from playwright.sync_api import expect

from browsing import MARKUP
from granting import STAFF
from reservoir.access.grants import Terms, grant, revoke
from reservoir.access.principal import OWNER
from support import unique, wait_until
from topics import Feed
from vaults import load_rows


def box(page, kind, name):
    return page.get_by_role("group", name="Data flow").get_by_title(re.compile(rf"^{kind} {name}\b"))


def test_a_topic_shows_its_rate_and_its_table(owner, site):
    feed = Feed(site, unique("clicks"))
    feed.send_ids([1])
    page = owner.open(f"/?find={feed.topic}")
    expect(box(page, "table", feed.table)).to_have_attribute("href", f"/tables/{feed.table}")
    box(page, "table", feed.table).focus()

    wait_until(lambda: feed.send_ids([2]) or "records/s" in box(page, "topic", feed.topic).inner_text())

    expect(box(page, "table", feed.table)).to_be_focused()


def test_a_failure_is_shown_with_its_reason_as_text(owner, site):
    file = site.root / "jobs" / f"{unique('broken')}.yml"
    file.write_text(f"steps:\n  one:\n    sql: select 1\n'{MARKUP.replace('`', '')}': 1\n")

    page = owner.open(f"/?find={file.stem}")

    expect(box(page, "job", file.stem)).to_contain_text("broken")
    expect(page.get_by_role("main")).to_contain_text('<img src=x onerror="console.error(1)">{{ 6 * 7 }}')
    file.unlink()


def test_a_user_sees_what_they_may_read_and_only_while_they_may(user, site):
    granted, hidden = unique("open"), unique("shut")
    for table in (granted, hidden):
        load_rows(site, table, STAFF)
    (site.root / "views" / f"{granted}_names.sql").write_text(f"select name from {granted}")
    (site.root / "views" / f"{granted}_both.sql").write_text(f"from {granted} join {hidden} using (id)")
    grant(site, OWNER, user.name, granted, Terms())

    page = user.open("/")
    expect(page.locator(".box strong").filter(has_text=granted)).to_have_text([granted, f"{granted}_names"])
    assert hidden not in page.content()

    revoke(site, OWNER, user.name)
    expect(page.locator(".box").filter(has_text=granted)).to_have_count(0)


def test_an_empty_project_says_what_to_do_first(browse, bare_site):
    tab = browse(bare_site)

    expect(tab.open("/").get_by_role("heading", name="No data yet")).to_be_visible()
    expect(tab.link("Add a connector")).to_be_visible()
