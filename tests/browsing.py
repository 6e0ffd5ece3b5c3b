"""Real Chromium on a running console. A tab fails its test on a browser error or a request to another host.

Find things as users do, by role and label, and assert with Playwright's `expect`, which waits.
"""

import shutil
from contextlib import contextmanager
from urllib.parse import urlsplit

from playwright.sync_api import expect, sync_playwright

from support import missing

LAPTOP, PHONE = {"width": 1366, "height": 820}, {"width": 390, "height": 780}
# It runs if it is taken for HTML, for a Vue template, or for a property that NiceGUI evaluates.
MARKUP = '<img src=x onerror="console.error(1)">{{ 6 * 7 }}" :title="console.error(2)</script>`${3}'
_PATIENCE = 60_000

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
        self.context.on("weberror", lambda event: self.faults.append(f"Uncaught: {event.error}"))
        self.context.on("console", self._logged)
        self.context.on("request", self._requested)
        self.page = self.context.new_page()
        self.page.on("websocket", lambda socket: self._asked(socket.url))
        if token:
            assert self.context.request.get("/", params={"token": token}).ok

    def open(self, path):
        """Go to a page, and return Playwright's once it is built and takes events."""
        self.status = self.page.goto(path).status
        return self.settle()

    def settle(self):
        """For after a click on a link, once the new page is known to have come."""
        self.page.wait_for_function(
            "() => window.did_handshake && document.querySelector('main[aria-busy=false]')"
        )
        return self.page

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

    def close(self):
        self.context.close()
        assert not self.faults, self.faults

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
