"""Real Chromium on a running console. A tab fails its test on a browser error or a request to another host.

Find things as users do, by role and label, and assert with Playwright's `expect`, which waits.
"""

import re
import shutil
from contextlib import contextmanager
from urllib.parse import urlsplit

from playwright.sync_api import expect, sync_playwright

from support import missing

LAPTOP, PHONE = {"width": 1366, "height": 820}, {"width": 390, "height": 780}
# It runs if it is taken for HTML, for a Vue template, or for a property that NiceGUI evaluates.
MARKUP = '<img src=x onerror="console.error(1)">{{ 6 * 7 }}" :title="console.error(2)</script>`${3}'
_PATIENCE = 120_000
# A layout asks for the fonts. One that came later would change widths, or be refused once its session has ended.
_SETTLED = """() => window.did_handshake && document.querySelector("main[aria-busy=false]")?.offsetWidth
    && document.fonts.status === "loaded"
"""

expect.set_options(timeout=_PATIENCE)


@contextmanager
def chromium():
    if not (program := shutil.which("chromium")):
        missing("Chromium")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=program) as browser:
        yield browser


class Tab:
    """One person's browser, signed in by `token`. `.page` is Playwright's, and `.faults` must stay empty."""

    def __init__(self, browser, project, token, *, viewport=LAPTOP, dark=False):
        self.base = f"http://{project.address('console')}"
        self.faults, self._documents = [], set()
        self.context = browser.new_context(
            base_url=self.base, viewport=viewport, color_scheme="dark" if dark else "light"
        )
        self.context.set_default_timeout(_PATIENCE)
        self.context.on("request", self._requested)
        self.context.on("page", lambda page: page.on("websocket", lambda socket: self._asked(socket.url)))
        self.page = self.context.new_page()
        # A notebook opens in another page, whose hosts count, but not what JupyterLab logs as it starts and ends.
        self.page.on("pageerror", lambda error: self.faults.append(f"Uncaught: {error}"))
        self.page.on("console", self._logged)
        if token:
            assert self.context.request.get("/", params={"token": token}).ok

    def open(self, path):
        """Go to a page, and return Playwright's once it is built and takes events."""
        self.status = self.page.goto(path).status
        return self.settle()

    def settle(self):
        """For after a click on a link, once the new page is known to have come."""
        self.page.wait_for_function(_SETTLED)
        return self.page

    def follow(self, link, address):
        """Click what leads to a page whose address matches. Until it is settled, its events keep no order."""
        link.click()
        self.page.wait_for_url(re.compile(address))
        return self.settle()

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def link(self, name):
        return self.page.get_by_role("link", name=name, exact=True)

    def row(self, text):
        return self.page.get_by_role("row").filter(has_text=text)

    def choose(self, label, option):
        """In a `ui.select`."""
        self.page.get_by_role("combobox", name=label).click()
        self.page.get_by_role("option", name=option, exact=True).click()

    def _logged(self, message):
        # Chromium logs a page's own status, such as 403, which `.status` tells.
        is_status = message.text.startswith("Failed to load") and message.location["url"] in self._documents
        if message.type == "error" and not is_status:
            self.faults.append(f"{message.text} ({message.location['url']})")

    def _requested(self, request):
        if request.is_navigation_request():
            self._documents.add(request.url)
        self._asked(request.url)

    def _asked(self, address):
        parts = urlsplit(address)
        if parts.scheme not in ("data", "blob") and parts.hostname != urlsplit(self.base).hostname:
            self.faults.append(f"A request to another host: {address}")
