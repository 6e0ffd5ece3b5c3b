"""How a browser begins and ends a session: by a token, or through an OpenID provider."""

from html import escape
from urllib.parse import urlencode, urlsplit

from starlette.concurrency import run_in_threadpool
from starlette.middleware import Middleware
from starlette.middleware.sessions import SessionMiddleware
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, RedirectResponse, Response
from starlette.routing import Route

from reservoir.access import openid
from reservoir.access.credentials import cookie_name, is_own, is_visit, offered_session
from reservoir.access.principal import Principal
from reservoir.access.tokens import begin_session, end_session, principal_of
from reservoir.errors import Forbidden, ReservoirError
from reservoir.project import Project

SIGN_IN = "/sign-in"
_PROVIDER = "/sign-in/provider"
_CALLBACK = "/sign-in/callback"
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'none'",
    "Referrer-Policy": "same-origin",
}
_PAGE = """<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<title>Sign in · Reservoir</title><link rel="icon" href="data:,">
<style>
:root {{ color-scheme: light dark; font: 16px/1.5 system-ui, sans-serif; --accent: light-dark(#0b63a8, #7ab8f0) }}
body {{ margin: 0; background: light-dark(#f5f7fa, #11161d); color: light-dark(#1b2430, #e6ebf2) }}
main {{ box-sizing: border-box; width: min(26rem, 100% - 2rem); margin: 14vh auto; padding: 1.75rem;
  border-radius: 10px; background: light-dark(#fff, #19202a); border: 1px solid light-dark(#dde3ea, #2d3745) }}
h1 {{ font-size: 1.3rem; font-weight: 500; margin: .5rem 0 1.25rem }}
form + p {{ margin: 0; font-size: .85rem; color: light-dark(#566272, #a0acbb) }}
svg {{ width: 2rem; fill: var(--accent) }}
:focus-visible {{ outline: 2px solid var(--accent); outline-offset: 2px }}
input, .go {{ display: block; box-sizing: border-box; width: 100%; margin: .25rem 0 1rem; padding: .6rem;
  font: inherit; background: none; border: 1px solid #7b8794; border-radius: 6px }}
.go {{ background: var(--accent); border-color: var(--accent); color: light-dark(#fff, #0c1722);
  cursor: pointer; text-align: center; text-decoration: none }}
[role=alert] {{ color: light-dark(#b3261e, #ffb4ab) }}
</style>
<main><svg viewBox="0 0 24 24" aria-hidden="true">
<path d="M12 2C8 7 5 10.5 5 14.5a7 7 0 0 0 14 0C19 10.5 16 7 12 2z"/></svg>
<h1>Sign in to Reservoir</h1>{problem}{provider}
<form method="post" action="/sign-in"><input type="hidden" name="next" value="{next}">
<label for="token">Your token</label><input id="token" name="token" type="password" required autofocus>
<button class="go">Sign in with the token</button></form>
<p>An administrator gives you a token. If the project is yours, open the link that <code>reservoir up</code> prints.</p>
</main></html>"""


class SignIn:
    def __init__(self, project: Project) -> None:
        self._project = project
        self._provider = openid.Provider(project) if project.settings.access.oidc_issuer else None

    def routes(self) -> list[Route]:
        """All of them are open to anybody."""
        routes = [
            Route(SIGN_IN, self._show),
            Route(SIGN_IN, self._submit, methods=["POST"]),
            Route("/sign-out", self._sign_out, methods=["POST"]),
        ]
        if self._provider:
            attempt = Middleware(
                SessionMiddleware,
                secret_key=self._project.state.secrets().token,
                session_cookie=f"{cookie_name(self._project)}-attempt",
                path=SIGN_IN,
                max_age=600,
            )
            routes += [
                Route(path, self._through_provider, middleware=[attempt]) for path in (_PROVIDER, _CALLBACK)
            ]
        return routes

    def _show(self, request: Request) -> Response:
        given = request.query_params
        if "token" in given:
            return self._by_token(request, given["token"], given.get("next", "/"))
        return self._page(given.get("next", "/"))

    async def _submit(self, request: Request) -> Response:
        self._require_own(request)
        async with request.form(max_files=0) as form:
            token, onward = str(form.get("token", "")).strip(), str(form.get("next", "/"))
        return await run_in_threadpool(self._by_token, request, token, onward)

    def _by_token(self, request: Request, token: str, onward: str) -> Response:
        if not (principal := principal_of(self._project, token)):
            return self._page(onward, "That token is unknown, or has ended. Check it, or ask for a new one.")
        return self._admit(request, principal, token, onward)

    async def _through_provider(self, request: Request) -> Response:
        assert self._provider
        try:
            if request.url.path == _PROVIDER:
                request.session["next"] = request.query_params.get("next", "/")
                ours = self._project.settings.access.url or str(request.base_url)
                return await self._provider.send_there(request, ours.rstrip("/") + _CALLBACK)
            principal = await self._provider.receive(request)
        except ReservoirError as refusal:
            return self._page(request.session.get("next", "/"), str(refusal))
        return await run_in_threadpool(
            self._admit, request, principal, None, request.session.pop("next", "/")
        )

    def _admit(self, request: Request, principal: Principal, token: str | None, onward: str) -> Response:
        response: Response
        if request.method == "GET" and token and not is_visit(request):
            response = PlainTextResponse(f"Signed in to Reservoir as {principal.name}.\n", headers=_HEADERS)
        else:
            response = RedirectResponse(onward if _is_near(request, onward) else "/", 303, _HEADERS)
        access = self._project.settings.access
        response.set_cookie(
            cookie_name(self._project),
            begin_session(self._project, principal, token),
            max_age=int(access.session),
            httponly=True,
            secure=(access.url or "").startswith("https:") and request.url.hostname != "127.0.0.1",
        )
        return response

    def _sign_out(self, request: Request) -> Response:
        self._require_own(request)
        end_session(self._project, offered_session(self._project, request))
        response = RedirectResponse(SIGN_IN, 303)
        response.delete_cookie(cookie_name(self._project))
        return response

    def _require_own(self, request: Request) -> None:
        if not is_own(self._project, request):
            raise Forbidden(f"Only the console's own pages can do this. Open {SIGN_IN}.")

    def _page(self, onward: str, problem: str | None = None) -> Response:
        link = escape(f"{_PROVIDER}?{urlencode({'next': onward})}")
        page = _PAGE.format(
            problem=f'<p role="alert">{escape(problem)}</p>' if problem else "",
            provider=f'<a class="go" href="{link}">Sign in with your organisation</a>'
            if self._provider
            else "",
            next=escape(onward),
        )
        return HTMLResponse(page, 401 if problem else 200, _HEADERS)


def _is_near(request: Request, url: str) -> bool:
    """A path of ours, or another port of this host, where a notebook is."""
    if "\\" in url or not url.isprintable():
        return False
    if url.startswith("/"):
        return not url.startswith("//")
    try:
        parts = urlsplit(url)
    except ValueError:
        return False
    return (
        parts.scheme in ("http", "https")
        and "@" not in parts.netloc
        and parts.hostname == request.url.hostname
    )
