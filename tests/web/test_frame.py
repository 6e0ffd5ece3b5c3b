import re

import httpx2 as httpx
import pytest
from playwright.sync_api import expect

from browsing import MARKUP, PHONE
from reservoir.access.principal import OWNER
from reservoir.access.users import add_user, change_user, remove_user
from reservoir_deploy.environment import console_link
from support import unique, wait_until


@pytest.fixture
def api(site):
    headers = {"Authorization": f"Bearer {site.state.secrets().token}"}
    with httpx.Client(base_url=f"http://{site.address('console')}", headers=headers, timeout=60) as client:
        yield client


def test_the_printed_link_opens_the_console_until_one_signs_out(browse, site):
    tab = browse(site, "")
    page = tab.open(console_link(site))

    assert page.url == f"{tab.base}/"
    expect(page.get_by_role("navigation", name="Pages")).to_contain_text("owner")
    tab.button("Sign out").click()
    page.wait_for_url("**/sign-in")
    page.goto("/query")
    expect(page.get_by_role("heading")).to_have_text("Sign in to Reservoir")


def test_a_user_is_neither_shown_nor_let_into_the_pages_of_administrators(user):
    page = user.open("/connectors")

    assert user.status == 403
    expect(page.get_by_role("alert")).to_contain_text("Only an administrator")
    expect(user.link("Query")).to_be_visible()
    expect(user.link("Connectors")).to_have_count(0)


def test_an_unknown_address_says_so_in_the_frame(owner):
    page = owner.open(f"/{MARKUP.replace('`', '')}")

    assert owner.status == 404
    expect(page.get_by_role("alert")).to_contain_text("There is no page at /<img src=x")


def test_a_removed_users_open_page_takes_no_more_events(user, site):
    page = user.open("/access/tokens")  # it has no timer, so only the event can notice
    remove_user(site, OWNER, user.name)

    page.evaluate("document.querySelector('main button')?.click()")

    page.wait_for_url("**/sign-in?*")


def test_a_former_administrators_live_page_closes_by_itself(browse, site):
    name = unique("admin")
    page = browse(site, add_user(site, OWNER, name, admin=True)).open("/connectors")

    change_user(site, OWNER, name, admin=False)

    expect(page.get_by_role("alert")).to_contain_text("Only an administrator")


def test_a_socket_speaks_only_for_the_pages_of_its_own_session(owner, user):
    theirs, own = (tab.open("/access/tokens").evaluate("window.clientId") for tab in (owner, user))
    click = """([client_id]) => {
        const id = parseHtmlId(document.querySelector("main button").id);
        const [{ listener_id }] = mounted_app.elements[id].events;
        return socket.emitWithAck("event", { id, client_id, listener_id, args: [] });
    }"""
    connect = """([client_id]) => new Promise((done) => {
        const { path, query } = socket.io.opts;
        io({ path, forceNew: true, transports: ["websocket"], query: { ...query, client_id } })
            .on("connect", () => done("connected")).on("connect_error", () => done("refused"));
    })"""

    assert user.page.evaluate(click, [theirs]) is False
    assert user.page.evaluate(connect, [theirs]) == "refused"
    assert user.page.evaluate(click, [own]) is None
    assert user.page.evaluate(connect, [own]) == "connected"
    expect(user.page.get_by_role("dialog")).to_be_visible()
    expect(owner.page.get_by_role("dialog")).to_have_count(0)


def test_the_policy_stops_markup_that_got_into_a_page(owner):
    page = owner.open("/access/tokens")

    page.evaluate(
        """document.body.insertAdjacentHTML("beforeend", '<img src="data:," onerror="window.ran = 1">')"""
    )

    wait_until(lambda: page.evaluate("1") and owner.faults)
    assert "Content Security Policy" in owner.faults.pop()
    assert page.evaluate("window.ran") is None


def test_pages_name_no_other_host_and_cannot_be_framed(api):
    answer = api.get("/query")

    policy = dict(rule.split(" ", 1) for rule in answer.headers["content-security-policy"].split("; "))
    assert policy["default-src"] == policy["frame-ancestors"] == "'none'"
    assert all(
        source.startswith("'") or source == "data:" for rule in policy.values() for source in rule.split()
    )
    assert answer.headers["cache-control"] == "no-store"


def test_niceguis_scripts_are_behind_the_gate_and_its_other_routes_are_gone(api, site):
    script = re.search(r'src="(/_nicegui/[^"]+)"', api.get("/").text)[1]

    assert api.get(script).status_code == 200
    for path in (script, "/_nicegui_ws/socket.io/?EIO=4&transport=polling"):
        assert api.get(path, headers={"Authorization": ""}).status_code == 401
    assert api.get("/_nicegui_ws/socket.io/?EIO=4&transport=polling").status_code == 404
    assert api.post("/_nicegui/client/1/upload/1").status_code == 404
    assert not list(site.root.rglob(".nicegui"))


@pytest.mark.parametrize(("path", "status"), [("/api/none", 404), ("/none", 404), ("/api/query", 405)])
def test_the_apis_errors_stay_json(api, path, status):
    assert api.get(path).json()["error_code"] == status


def test_the_keyboard_reaches_the_content_and_the_chosen_theme_stays(owner):
    page = owner.open("/access/tokens")
    page.keyboard.press("Tab")
    expect(owner.link("Skip to the content")).to_be_focused()
    page.keyboard.press("Enter")
    page.keyboard.press("Tab")
    expect(owner.button("New token")).to_be_focused()
    expect(owner.button("New token")).to_have_css("outline-style", "solid")

    owner.button("Switch between light and dark").press("Enter")

    expect(owner.open("/access").locator("body")).to_have_css("color-scheme", "dark")


def test_on_a_phone_the_pages_are_in_a_menu(browse, site):
    tab = browse(site, viewport=PHONE)
    tab.open("/access")
    expect(tab.link("Overview")).to_be_hidden()

    tab.button("Menu").click()
    tab.link("Overview").click()

    expect(tab.page.get_by_role("heading", level=1)).to_have_text("Overview")
