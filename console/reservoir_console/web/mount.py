"""Puts the pages behind an app's routes. NiceGUI is slow to import, so the API does not wait for it."""

from functools import cache

from fastapi import FastAPI
from starlette.concurrency import run_in_threadpool
from starlette.types import ASGIApp, Receive, Scope, Send

from reservoir.project import Project


def mount_pages(app: FastAPI, project: Project) -> None:
    """Pages get what no route of `app` matches, so they pass its gate and its errors stay JSON."""
    not_found = app.router.default

    async def pages(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["path"].startswith("/api/") or scope.get("method", "GET") != "GET":
            return await not_found(scope, receive, send)
        site = load_site() if load_site.cache_info().currsize else await run_in_threadpool(load_site)
        return await site({**scope, "project": project}, receive, send)

    app.router.default = pages


@cache
def load_site() -> ASGIApp:
    from reservoir_console.web.site import site

    return site
