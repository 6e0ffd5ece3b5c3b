"""Addresses of pages."""

import re
from urllib.parse import quote, urlencode

Value = str | int | list[str] | tuple[str, ...] | None
_PAGES = {
    "connector": "/connectors",
    "document": "/documents",
    "flow": "/flows",
    "job": "/jobs",
    "person": "/people",
    "project": "/sandboxes",
    "sandbox": "/sandboxes",
    "table": "/tables",
    "view": "/tables",
}


def url(path: str, /, *names: str, **query: Value) -> str:
    """`url("/jobs", name, run=3)`. Names are escaped, and parameters that are None or empty are left out."""
    given = urlencode(
        {key: value for key, value in query.items() if value not in (None, "")}, doseq=True, errors="replace"
    )
    return "/".join([path, *(quote(name, safe="", errors="replace") for name in names)]) + (
        f"?{given}" if given else ""
    )


def safe_href(href: object) -> str | None:
    """None for an address that would run a script, or that is of no known kind."""
    return href if isinstance(href, str) and re.match(r"[/?#]|https?://|mailto:", href) else None


def page_of(kind: str, name: str) -> str | None:
    """Where one thing is shown, if its kind has a page. That page's path is as `/tables/{name:path}`."""
    return url(_PAGES[kind], name) if kind in _PAGES else None
