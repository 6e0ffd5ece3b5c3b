"""A walk over all pages, on a project in which all that needs a grant holds one word."""

import re
from urllib.parse import quote

import httpx2 as httpx
import pytest
from playwright.sync_api import expect

from reservoir.access.principal import OWNER
from reservoir.access.users import add_user
from reservoir_deploy.stack import running
from reservoir_imp.showing import show
from secret_data import SECRET, fill_with_secrets

from .conftest import new_project

AUTHOR = f"{SECRET} team".title()


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = new_project(tmp_path_factory.mktemp("secrets"))
    project.document = fill_with_secrets(project)
    project.topic = next(iter(show(project, OWNER, project.document).topics), "no topic")
    with running(project, only=["console"]):
        yield project


def telling(project):
    """By page, the addresses at which the owner sees the word."""
    return {
        "/access": ["/access"],
        "/access/users": ["/access/users"],
        "/documents/{id:path}": [f"/documents/{project.document}"],
        "/jobs": ["/jobs"],
        "/jobs/{name:path}": ["/jobs/fails"],
        "/marketplace": ["/marketplace", "/marketplace?q=surname"],
        "/marketplace/topics/{label:path}": [f"/marketplace/topics/{quote(project.topic)}"],
        "/people/{name:path}": [f"/people/{quote(AUTHOR)}"],
        "/planner": ["/planner?table=people"],
        "/query": ["/query?table=people"],
        "/report": ["/report"],
        "/sandboxes": ["/sandboxes"],
        "/sandboxes/{name}": ["/sandboxes/study"],
        "/tables/{name:path}": [
            "/tables/people",
            "/tables/people?view=profile",
            "/tables/copied?view=profile",
        ],
        "/vault/{view}/history": ["/vault/hub_person/history?key=1"],
    }


def every_address(project, pages):
    told = telling(project)
    assert told.keys() <= pages.keys()
    others = [re.sub(r"\{.*?\}", "people", path) for path in pages if not told.get(path)]
    more = [
        "/vault/hub_person",
        "/tables/named",
        "/tables/people?view=lineage",
        "/tables/people?view=history",
    ]
    return [*(address for addresses in told.values() for address in addresses), *others, *more]


def pages_that_tell(tab, project, addresses):
    """Those whose HTML or socket holds the word, other than where they repeat their own address."""
    received, found = [], []
    tab.page.on(
        "websocket", lambda socket: socket.on("framereceived", lambda frame: received.append(str(frame)))
    )
    for address in addresses:
        received.clear()
        received.append(tab.page.goto(address).text())
        page = tab.settle()
        if address.startswith("/query?"):
            tab.button("Run").click()
            expect(page.get_by_role("alert").or_(page.get_by_role("table"))).to_be_visible()
        text = "".join(received)
        for own in (AUTHOR, project.topic):
            text = text.replace(own, "") if quote(own) in address else text
        found += [address] * (SECRET in text.lower())
    return found


def test_without_credentials_every_page_is_the_one_that_signs_in(project, pages):
    base, as_a_browser = f"http://{project.address('console')}", {"Accept": "text/html"}
    with httpx.Client(base_url=base, headers=as_a_browser, follow_redirects=True, timeout=60) as client:
        for address in every_address(project, pages):
            assert "Sign in to Reservoir" in client.get(address).text, address


def test_a_user_with_no_grants_is_sent_the_secret_by_no_page(project, pages, browse):
    tab = browse(project, add_user(project, OWNER, "outsider"))

    assert pages_that_tell(tab, project, every_address(project, pages)) == []


def test_the_same_pages_show_it_to_the_owner(project, browse):
    addresses = [address for some in telling(project).values() for address in some]

    assert pages_that_tell(browse(project), project, addresses) == addresses
