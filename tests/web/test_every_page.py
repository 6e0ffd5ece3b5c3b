"""What holds for all declared pages, whoever adds one."""

import httpx2 as httpx
from playwright.sync_api import expect

from browsing import PHONE
from reservoir.access.principal import OWNER
from reservoir.access.users import add_user
from support import unique

_UNLABELLED = """() => [...document.querySelectorAll("a[href], button, input:not([type=hidden]), textarea")]
    .filter((one) => one.checkVisibility() && !one.closest("[aria-hidden=true]"))
    .filter((one) => !(one.ariaLabel || one.innerText.trim() || one.labels?.length))
    .map((one) => one.outerHTML)"""


def test_every_page_wants_a_session_and_keeps_its_rule(pages, site):
    user = {"Authorization": f"Bearer {add_user(site, OWNER, unique('user'))}"}
    with httpx.Client(base_url=f"http://{site.address('console')}", timeout=60) as client:
        for path, for_admins in pages.items():
            address = "/".join("none" if "{" in part else part for part in path.split("/"))
            assert client.get(address).status_code == 401, path
            answer = client.get(address, headers=user)
            assert answer.status_code == 403 if for_admins else answer.status_code < 500, path


def test_in_an_empty_project_every_page_opens_and_fits_a_phone(pages, browse, bare_site):
    tab = browse(bare_site, viewport=PHONE, dark=True)
    for path in (path for path in pages if "{" not in path):
        page = tab.open(path)

        expect(page.get_by_role("heading", level=1), path).to_have_count(1)
        assert page.get_by_role("alert").all_inner_texts() == [], path
        assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"], path
        assert page.evaluate(_UNLABELLED) == [], path
