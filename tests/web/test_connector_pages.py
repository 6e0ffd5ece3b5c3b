import json

from playwright.sync_api import expect

from browsing import MARKUP
from support import unique, wait_until
from topics import Feed


def test_a_connector_is_added_through_its_form_then_paused_resumed_and_removed(owner, site):
    name = unique("orders")
    (site.root / name).mkdir()
    (site.root / name / "a.csv").write_text("id,item\n1,tea\n2,jam\n3,rye\n")
    page = owner.open("/add-connector")
    owner.follow(page.get_by_role("link", name="Folder CSV"), "class=")
    page.get_by_label("name (required)").fill(name)
    owner.button("Add the connector").click()

    expect(page.get_by_text("This is missing or empty.")).to_have_count(2)
    assert not (site.root / "connectors" / f"{name}.json").exists()

    page.get_by_label("input.path").fill(name)
    page.get_by_label("topic", exact=True).fill(name)
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name=name)).to_be_visible()
    expect(page.locator(".stats")).to_contain_text("Rows sent3")

    owner.button("Pause").click()
    expect(page.locator(".stats")).to_contain_text("paused")
    expect(page.locator("button[aria-busy]")).to_have_count(0)
    expect(owner.button("Resume")).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.locator(".stats")).to_contain_text("running")

    owner.button("Remove").click()
    owner.button("Remove the connector").click()
    page.wait_for_url("**/connectors")
    assert not (site.root / "connectors" / f"{name}.json").exists()


def test_a_failing_connector_tells_why_and_never_its_secret(owner, site):
    name, secret = unique("shop"), unique("secret")
    page = owner.open("/add-connector?class=JdbcSource")
    page.get_by_label("name (required)").fill(name)
    page.get_by_label("connection.url").fill(f"jdbc:sqlite:{site.root / secret}/none.db")
    owner.choose("mode (required)", "bulk")
    page.get_by_label("topic.prefix").fill(name)
    expect(page.get_by_label("connection.password")).to_have_attribute("type", "password")
    page.get_by_label("connection.password").fill(secret)
    owner.button("Add the connector").click()

    expect(page.locator(".stats")).to_contain_text("retrying")
    expect(page.get_by_role("alert").first).to_be_visible()
    expect(owner.row("connection.password")).to_contain_text("[hidden]")
    assert secret not in page.content()
    file = site.root / "connectors" / f"{name}.json"
    assert json.loads(file.read_text())["config"]["connection.password"] == secret
    file.unlink()


def test_a_broken_file_is_listed_with_its_text_as_text(owner, site):
    file = site.root / "connectors" / f"{unique('broken')}.json"
    file.write_text(json.dumps({"connector.class": MARKUP.replace("`", "")}))

    page = owner.open("/connectors")

    expect(owner.row(file.stem)).to_contain_text("invalid")
    expect(page.get_by_role("alert").filter(has_text=file.stem)).to_contain_text("<img src=x")
    file.unlink()


def test_rejects_are_inspected_and_replayed(owner, site):
    feed = Feed(site, unique("mixed"))
    feed.send({"id": 1}, '<b>"Zoë"</b>'.encode(), b"\x01\xff")
    wait_until(feed.stored_ids)

    owner.open("/rejects")
    owner.link(feed.table).click()
    expect(owner.row('<b>"Zoë"</b>')).to_be_visible()
    expect(owner.row(r"\x01\xFF")).to_be_visible()
    owner.button("Replay").click()

    expect(owner.page.get_by_role("main")).to_contain_text("Stored 0 former rejects. Still rejected: 2.")
