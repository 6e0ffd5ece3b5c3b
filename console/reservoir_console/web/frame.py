"""How a page is declared, and what surrounds it."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeVar, get_args

from nicegui import Client, background_tasks, ui
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response

from reservoir.access.principal import Principal, require_admin
from reservoir.errors import Forbidden, NotFound, ReservoirError
from reservoir.project import Project
from reservoir.web import Admin, Caller, signed_in
from reservoir_console.web.parts.controls import link, toast
from reservoir_console.web.parts.text import UNEXPECTED, explain, heading, icon, problem, tag
from reservoir_console.web.visit import Visit

Group = Literal["", "Explore", "Build", "Govern"]
Builder = Callable[..., Awaitable[None]]
B = TypeVar("B", bound=Builder)
ICON = (
    '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 24 24"><path fill="#1673c4" '
    'd="M12 2C8 7 5 10.5 5 14.5a7 7 0 0 0 14 0C19 10.5 16 7 12 2z"/></svg>'
)
_STYLE = f"<style>{Path(__file__).with_name('style.css').read_text()}</style>"
_PATIENCE = 0.5  # seconds, after which a page is sent as far as it is built, and the rest follows
_COUNT_SECONDS = 4
_THEME_COOKIE = "reservoir-theme"
_SWITCH_THEME = f"""() => {{
    setDark(!Quasar.Dark.isActive);
    document.cookie = `{_THEME_COOKIE}=${{Quasar.Dark.isActive ? "dark" : "light"}}; path=/; max-age=31536000`;
}}"""


@dataclass(frozen=True)
class Nav:
    """A place in the navigation."""

    group: Group
    order: int
    icon: str  # of Material Icons
    waiting: Callable[[Project, Principal], int] | None = None  # counts what a user has to answer there


@dataclass(frozen=True)
class Page:
    path: str
    title: str
    for_admins: bool
    nav: Nav | str | None
    build: Builder


PAGES: dict[str, Page] = {}


def page(path: str, title: str, *, rule: object, nav: Nav | str | None = None) -> Callable[[B], B]:
    """Declare `async def build(visit, **parts)`, where the parts are those in the path's braces, as text.

    `rule` is `Caller` or `Admin`. `nav` is the page's own entry, or the path of the entry that it lies under.
    """
    assert rule in (Caller, Admin), "a page's rule is Caller or Admin"

    def declare(build: B) -> B:
        PAGES[path] = Page(path, title, rule == Admin, nav, build)
        return build

    return declare


async def _no_page(visit: Visit, path: str) -> None:
    raise NotFound(f"There is no page at /{path}. Check the address, or pick a page from the menu.")


MISSING = Page("/{path:path}", "Not found", False, None, _no_page)


async def respond(page: Page, request: Request) -> Response:
    dark = {"dark": True, "light": False}.get(request.cookies.get(_THEME_COOKIE, ""))
    with Client(ui.page(page.path, title=f"{page.title} · Reservoir", dark=dark), request=request) as client:
        # Whoever is refused may still read why, and sign out.
        visit = Visit(client, page.for_admins and request.scope["principal"].admin)
        client.on_exception(_report)
        ui.add_head_html(_STYLE)
        with client.layout:
            link("Skip to the content", "#content").classes("skip")
            _navigation(visit, page)
        client.page_container.move(client.layout)
        main = client.page_container.default_slot.children[0].props("id=content tabindex=-1 aria-busy=true")
        client.content.classes("stack")
    await asyncio.wait([background_tasks.create(_fill(main, page, visit))], timeout=_PATIENCE)
    return client.build_response(request, client.status_code)


async def _fill(main: ui.element, page: Page, visit: Visit) -> None:
    with visit.client.content as content:
        try:
            if page.for_admins:
                require_admin(visit.who, f"open the page {page.title}")
            await page.build(visit, **visit.client.request.path_params)
        except Exception as error:
            statuses = {Forbidden: 403, NotFound: 404, ReservoirError: 400, Exception: 500}
            visit.client.status_code = next(
                code for kind, code in statuses.items() if isinstance(error, kind)
            )
            if not content.default_slot.children:
                heading(page.title)
            problem(explain(error))
    main.props["aria-busy"] = "false"


def _report(error: Exception) -> None:
    """For an event's handler. NiceGUI logs the error."""
    toast(str(error) if isinstance(error, ReservoirError) else UNEXPECTED)


def _navigation(visit: Visit, current: Page) -> None:
    with tag("header", classes="top"):
        with tag("button", classes="button quiet menu", popovertarget="menu", aria_label="Menu"):
            icon("menu")
        with tag("a", classes="brand", href="/"):
            ui.icon("water_drop")
            tag("span", "Reservoir")
    with tag("nav", id="menu", popover="auto", aria_label="Pages"):
        tag("p", visit.project.name, "project", title=visit.project.name)
        for group in get_args(Group):
            _entries(group, visit, current.nav if isinstance(current.nav, str) else current.path)
        _account(visit)


def _entries(group: Group, visit: Visit, current: str) -> None:
    entries = sorted(
        (page.nav.order, page.title, page.path, page.nav)
        for page in PAGES.values()
        if isinstance(page.nav, Nav) and page.nav.group == group and (visit.who.admin or not page.for_admins)
    )
    if entries and group:
        tag("p", group, "group")
    for _, title, path, nav in entries:
        with tag("a", classes="entry", href=path, aria_current="page" if path == current else None):
            icon(nav.icon)
            tag("span", title)
            if nav.waiting:
                _keep_count(visit, nav.waiting)


def _keep_count(visit: Visit, waiting: Callable[[Project, Principal], int]) -> None:
    def counted() -> int:
        who = signed_in(visit.project, visit.client.request.scope)
        return waiting(visit.project, who) if who else 0

    async def update() -> None:
        shown.text = str(await run_in_threadpool(counted) or "")

    shown = tag("span", classes="waiting", title="Waiting for your answer")
    ui.timer(_COUNT_SECONDS, update)


def _account(visit: Visit) -> None:
    with tag("form", classes="account", method="post", action="/sign-out"):
        with tag("p"):
            tag("strong", visit.who.name, title=visit.who.name)
            tag("span", "Administrator" if visit.who.admin else "User", "muted small")
        switch = "Switch between light and dark"
        with tag("button", classes="button quiet", type="button", aria_label=switch, title=switch) as theme:
            icon("contrast")
        theme.on("click", js_handler=_SWITCH_THEME)
        with tag("button", classes="button quiet", aria_label="Sign out", title="Sign out"):
            icon("logout")
