"""Every route of the console, called as a stranger, as a user with no grants, and as the owner."""

import re
import threading
from types import SimpleNamespace

import pytest
from fastapi.routing import iter_route_contexts
from fastapi.testclient import TestClient
from starlette.testclient import WebSocketDenialResponse
from starlette.websockets import WebSocketDisconnect

from reservoir.access.principal import OWNER
from reservoir.access.users import add_user
from reservoir.web import rule_of
from reservoir_connectors.rest.app import connect_app
from reservoir_console.app import console_app
from reservoir_deploy.scaffold import init_project
from secret_data import SECRET, fill_with_secrets

PUBLIC = {"/sign-in", "/sign-out", "/healthz", "/readyz"}
DOCUMENT = "DOCUMENT"
PATH_PARTS = {
    "jobs": "fails",
    "runs": "1",
    "vault": "person",
    "sandboxes": "study",
    "users": "insider",
    "tokens": "0",
}
ENTRIES = [
    {"params": {"id": id}}
    for id in (DOCUMENT, "table:people", "table:copied", "table:named", "project:study")
]
SIGNATURES = {"request": {"input": {}, "output": {}}, "steps": []}
# What to send to the routes that need more than their path.
CALLS = {
    "POST /api/query": [
        {"json": {"sql": f"select * from {name}"}}
        for name in (
            "people",
            "named",
            "copied",
            "sat_person_details",
            "hub_team",
            "people at (version => 1)",
        )
    ],
    "GET /api/search": [{"params": {"q": text}} for text in ("", "people", "pay", "study", "team")],
    "GET /api/entries": ENTRIES,
    "GET /api/entries/related": ENTRIES,
    "GET /api/entries/comments": ENTRIES,
    "POST /api/entries/comments": [{"params": {"id": DOCUMENT}, "json": {"text": "x"}}],
    "DELETE /api/entries/comments": [{"params": {"id": DOCUMENT, "comment": "1"}}],
    **{
        f"GET /api/vault/{{entity}}{more}": [{"params": {"key": "1"}}]
        for more in ("", "/history", "/related")
    },
    "POST /api/plan": [{"json": {"table": "people", "intents": ["parse names"]}}],
    "POST /api/plan/signatures": [{"json": SIGNATURES}],
    "POST /api/plan/signatures/tasks": [{"json": []}],
    "GET /metrics": [{}, {"params": {"part": "jobs"}}],
    "POST /api/tokens": [{"json": {"label": "x", "user": "insider"}}],
    "POST /api/grants": [{"json": {"grantee": "outsider", "resource": "people"}}],
    "DELETE /api/grants": [{"params": {"grantee": "insider", "resource": "people"}}],
    "GET /api/owners": [{"params": {"resource": "people"}}],
    "POST /api/owners": [{"json": {"owner": "outsider", "resource": "people"}}],
    "DELETE /api/owners": [{"params": {"owner": "insider", "resource": "people"}}],
    "POST /api/sandboxes": [{"json": {"name": "other", "user": "insider", "tables": ["people"]}}],
    "POST /api/sandboxes/{name}/approve": [{"json": {"people": {}}}],
    "POST /api/sandboxes/{name}/deny": [{"json": {"tables": ["people"]}}],
    "PATCH /api/sandboxes/{name}": [{"json": {"add": ["outsider"]}}, {"json": {"stopped": True}}],
    "POST /api/sandboxes/{name}/jobs": [{"json": {}}],
    "POST /api/sandboxes/{name}/packages": [{"json": {"add": ["six"]}}],
}
ONLY_COMPUTE = {"POST /api/plan/signatures", "POST /api/plan/signatures/tasks"}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    project = init_project(tmp_path_factory.mktemp("routes"))
    document = fill_with_secrets(project)
    tokens = {"owner": project.state.secrets().token, "outsider": add_user(project, OWNER, "outsider")}
    return SimpleNamespace(project=project, app=console_app(project), document=document, tokens=tokens)


def routes(app):
    for found in iter_route_contexts(app.routes):
        for method in (found.methods or {"SOCKET"}) - {"HEAD"}:
            if found.path not in PUBLIC:
                yield method, found.path, found.route


def walk(site, app, user, only=None):
    """Yield each route's name with each of its answers, as status and text."""
    web = TestClient(app, headers={"Authorization": f"Bearer {site.tokens[user]}"} if user else {})
    for method, path, _ in routes(app):
        name, url = (
            f"{method} {path}",
            re.sub(r"([^/]+)/\{.*?\}", lambda at: f"{at[1]}/{PATH_PARTS.get(at[1], 0)}", path),
        )
        for call in CALLS.get(name, [{}]) if not only or only(name) else []:
            params = {
                key: site.document if value == DOCUMENT else value
                for key, value in call.get("params", {}).items()
            }
            if method == "SOCKET":
                with (
                    pytest.raises((WebSocketDenialResponse, WebSocketDisconnect)) as refusal,
                    web.websocket_connect(url),
                ):
                    pass
                yield name, getattr(refusal.value, "status_code", 403), ""
            else:
                answer = web.request(method, url, params=params, json=call.get("json"))
                yield name, answer.status_code, answer.text.lower()


def test_every_route_states_its_rule(site):
    assert [f"{method} {path}" for method, path, route in routes(site.app) if not rule_of(route)] == []
    assert set(CALLS) <= {f"{method} {path}" for method, path, _ in routes(site.app)}


def test_a_stranger_gets_nothing_from_any_route(site):
    assert {status for _, status, _ in walk(site, site.app, None)} == {401}


def test_the_probes_need_no_token_and_say_only_yes_or_no(site):
    stop = threading.Event()
    web = TestClient(console_app(site.project, stop))
    assert [web.get(path).text for path in ("/healthz", "/readyz")] == ["ok\n", "ok\n"]
    stop.set()
    assert [web.get(path).status_code for path in ("/healthz", "/readyz")] == [200, 503]


def test_a_user_with_no_grants_gets_no_data_and_changes_nothing(site):
    for name, status, text in walk(site, site.app, "outsider"):
        assert status != 422, f"Add a call that {name} takes to CALLS: {text}"
        assert SECRET not in text and status < 500, name
        assert name.startswith("GET ") or name in ONLY_COMPUTE or status in (403, 404), (name, text)


def test_the_same_calls_give_the_owner_data(site):
    reading = walk(
        site, site.app, "owner", only=lambda name: name.startswith("GET ") or name == "POST /api/query"
    )
    showing = {name.replace("/api", "").split("/")[1] for name, _, text in reading if SECRET in text}
    assert showing >= {"query", "search", "entries", "vault", "jobs", "sandboxes", "grants", "users"}


def test_only_administrators_reach_the_connect_api(make_project):
    project = make_project()
    there = SimpleNamespace(tokens={"outsider": add_user(project, OWNER, "outsider")})
    app = connect_app(project, SimpleNamespace(store=None, id="worker"))

    assert {status for _, status, _ in walk(there, app, None)} == {401}
    assert {status for _, status, _ in walk(there, app, "outsider")} == {403}
