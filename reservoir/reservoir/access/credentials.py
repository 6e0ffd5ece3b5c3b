"""What an HTTP request offers as proof of who sent it."""

import base64
from urllib.parse import urlsplit

from starlette.requests import HTTPConnection

from reservoir.project import Project


def cookie_name(project: Project) -> str:
    """Cookies ignore ports, so two projects on one machine need two names."""
    return f"reservoir-session-{project.name}"


def offered_token(request: HTTPConnection) -> str:
    """The Bearer token or the Basic password; empty if there is none."""
    match request.headers.get("authorization", "").split():
        case [scheme, token] if scheme.lower() == "bearer":
            return token
        case [scheme, encoded] if scheme.lower() == "basic":
            try:
                return base64.b64decode(encoded).decode().partition(":")[2]
            except ValueError:
                return ""
    return ""


def offered_session(project: Project, request: HTTPConnection) -> str:
    """The session's cookie, unless another origin's page made the browser send it."""
    return (
        request.cookies.get(cookie_name(project), "") if is_own(project, request) or is_visit(request) else ""
    )


def is_own(project: Project, request: HTTPConnection) -> bool:
    """Whether a page of this very origin sent it. A notebook on another port is of the same *site*."""
    if site := request.headers.get("sec-fetch-site"):
        return site in ("same-origin", "none")
    if origin := request.headers.get("origin"):
        ours = (request.headers.get("host"), urlsplit(project.settings.access.url or "").netloc or None)
        return origin.partition("://")[2] in ours
    return request.scope.get("method") in ("GET", "HEAD")


def is_visit(request: HTTPConnection) -> bool:
    """Whether a browser wants this as a page of its own, which a linking page cannot read."""
    headers = request.headers
    page = headers.get("sec-fetch-dest", "document") == "document" and "text/html" in headers.get(
        "accept", ""
    )
    return page and request.scope.get("method") == "GET"
