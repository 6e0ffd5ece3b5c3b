import time
from contextlib import contextmanager

import httpx2
import pytest
from fastapi import APIRouter

from openid_provider import CLIENT, SECRET, OpenIdProvider, new_key
from registry_support import serving
from reservoir import open as open_project
from reservoir.access import tokens, users
from reservoir.access.principal import OWNER
from reservoir.access.users_api import users_router
from reservoir.web import create_app, serve
from support import free_port

PAGE = {"Accept": "text/html", "Sec-Fetch-Dest": "document"}
OWN = {"Sec-Fetch-Site": "same-origin"}
unruled = APIRouter()


@unruled.get("/forgotten")
def forgotten():
    return "data"


@contextmanager
def browser_at(project, settings=""):
    with (project.root / "reservoir.toml").open("a") as file:
        file.write(f"[access]\n{settings}")
    project = open_project(project.root)
    app = create_app(project, [users_router(project), unruled], pages=True)
    with (
        serving(lambda duty: serve(app, duty)) as address,
        httpx2.Client(base_url=f"http://{address}", timeout=60) as client,
    ):
        yield client


@pytest.fixture
def browser(offline_project):
    with browser_at(offline_project) as client:
        yield client


@pytest.fixture(scope="module")
def provider_server():
    provider = OpenIdProvider()
    with serving(lambda duty: serve(provider.app, duty)) as address:
        provider.url = f"http://{address}"
        yield provider


@pytest.fixture
def provider(provider_server):
    provider_server.signing_key = provider_server.key
    return provider_server


@pytest.fixture
def organisation(offline_project, provider):
    settings = (
        f'oidc_issuer = "{provider.url}"\noidc_client_id = "{CLIENT}"\noidc_client_secret = "{SECRET}"\n'
    )
    with browser_at(offline_project, settings + 'oidc_admit = ["staff"]') as client:
        yield client


def who(browser, headers=OWN):
    return browser.get("/api/me", headers=headers).json().get("name")


def through(provider, browser, **claims):
    provider.claims = claims
    browser.cookies.clear()
    return browser.get("/sign-in/provider", params={"next": "/api/me"}, headers=PAGE, follow_redirects=True)


def test_the_link_of_up_signs_a_browser_in_and_leaves_the_token_out_of_its_cookie(offline_project, browser):
    secret = offline_project.state.secrets().token
    answer = browser.get("/", params={"token": secret}, headers=PAGE)

    assert (answer.status_code, answer.headers["location"]) == (303, "/")
    assert "HttpOnly" in answer.headers["set-cookie"] and secret not in answer.headers["set-cookie"]
    assert who(browser) == "owner"


def test_a_stranger_is_sent_to_sign_in_and_then_back(offline_project, browser):
    token = users.add_user(offline_project, OWNER, "analyst")
    form = browser.get('/forgotten?a="><b>', headers=PAGE, follow_redirects=True)
    assert form.url.path == "/sign-in" and "<b>" not in form.text
    assert browser.post("/sign-in", data={"token": "wrong"}, headers=OWN).status_code == 401

    answer = browser.post(
        "/sign-in", data={"token": token, "next": "/api/me"}, headers=OWN, follow_redirects=True
    )

    assert answer.json()["name"] == "analyst"


@pytest.mark.parametrize(
    "onward",
    [
        "//other.invalid",
        "/\\other.invalid",
        "/\t/other.invalid",
        "http://other.invalid",
        "javascript:1",
        "http://[",
    ],
)
def test_signing_in_leads_to_no_other_host(offline_project, browser, onward):
    link = {"token": offline_project.state.secrets().token, "next": onward}
    assert browser.get("/", params=link, headers=PAGE).headers["location"] == "/"


@pytest.mark.parametrize(
    "foreign",
    [
        {"Sec-Fetch-Site": "same-site"},
        {"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "iframe", "Accept": "text/html"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
    ],
)
def test_a_page_of_another_origin_cannot_use_the_session(offline_project, browser, foreign):
    browser.get("/", params={"token": offline_project.state.secrets().token})

    assert who(browser, foreign) is None
    assert browser.post("/api/users", json={"name": "x"}, headers=foreign | PAGE).status_code == 401
    assert browser.post("/sign-out", headers=foreign).status_code == 403
    assert who(browser) == "owner"


@pytest.mark.parametrize("end", ["sign out", "revoke", "remove", "time"])
def test_a_session_ends(offline_project, browser, end, monkeypatch):
    browser.get("/", params={"token": users.add_user(offline_project, OWNER, "analyst")})
    kept = dict(browser.cookies)
    assert who(browser) == "analyst"

    if end == "sign out":
        browser.post("/sign-out", headers=OWN)
    elif end == "revoke":
        tokens.revoke_token(offline_project, OWNER, tokens.list_tokens(offline_project, OWNER)[0].id)
    elif end == "remove":
        users.remove_user(offline_project, OWNER, "analyst")
    else:
        later = time.time() + 13 * 3600
        monkeypatch.setattr(tokens, "time", type("Clock", (), {"time": lambda: later}))

    browser.cookies = kept
    assert who(browser) is None


def test_a_route_without_a_rule_is_for_administrators(offline_project, browser):
    def status(name, admin):
        token = users.add_user(offline_project, OWNER, name, admin=admin)
        return browser.get("/forgotten", headers={"Authorization": f"Bearer {token}"}).status_code

    assert (status("analyst", False), status("operator", True)) == (403, 200)


def test_the_provider_admits_a_group_and_restates_groups_each_time(offline_project, provider, organisation):
    first = through(
        provider, organisation, sub="1", preferred_username="analyst", groups=["/staff", "audit", "owner"]
    )
    assert first.json() == {"name": "analyst", "admin": False, "groups": ["audit", "staff"]}
    users.change_user(offline_project, OWNER, "analyst", join=["local"])

    again = through(provider, organisation, sub="1", preferred_username="renamed", groups=["staff"])

    assert again.json() == {"name": "analyst", "admin": False, "groups": ["local", "staff"]}


def test_only_a_verified_address_finds_an_existing_user(offline_project, provider, organisation):
    users.add_user(offline_project, OWNER, "operator", admin=True, email="operator@example.org")
    same = {"preferred_username": "operator", "email": "Operator@example.org"}

    assert through(provider, organisation, sub="1", **same).status_code == 401
    assert through(provider, organisation, sub="2", groups=["staff"], **same).json()["admin"] is False
    assert through(provider, organisation, sub="3", email_verified=True, **same).json()["name"] == "operator"
    assert through(provider, organisation, sub="4", email_verified=True, **same).status_code == 401
    users.remove_user(offline_project, OWNER, "operator")
    assert "was removed" in through(provider, organisation, sub="3", groups=["staff"]).text


@pytest.mark.parametrize("fault", [{"aud": "other"}, {"iss": "other"}, {"nonce": "other"}, {"exp": 1}, "key"])
def test_a_faulty_id_token_signs_nobody_in(provider, organisation, fault):
    if fault == "key":
        provider.signing_key, fault = new_key(), {}

    answer = through(provider, organisation, sub="1", groups=["staff"], **fault)

    assert "The sign-in failed" in answer.text and who(organisation) is None


def test_an_answer_that_this_browser_did_not_ask_for_is_refused(provider, organisation):
    provider.claims = {"sub": "1", "groups": ["staff"]}
    callback = organisation.get(organisation.get("/sign-in/provider").headers["location"]).headers["location"]
    organisation.cookies.clear()

    assert organisation.get(callback).status_code == 401 and who(organisation) is None


def test_a_provider_that_is_down_is_named(offline_project):
    settings = f'oidc_issuer = "http://127.0.0.1:{free_port()}"\noidc_client_id = "{CLIENT}"'
    with browser_at(offline_project, settings) as browser:
        assert "did not answer as an OpenID provider" in browser.get("/sign-in/provider").text
