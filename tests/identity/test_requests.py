import email
import json
import socketserver
import threading
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient

from jobs_support import fill
from registry_support import serving
from reservoir import open as open_project
from reservoir.access.grants import Terms, revoke
from reservoir.access.owners import add_owner
from reservoir.access.principal import OWNER, Principal
from reservoir.access.users import add_user
from reservoir.errors import Forbidden, NotFound, ReservoirError
from reservoir.query.engine import run_query
from reservoir.web import create_app, serve
from reservoir_deploy.sandbox import requests
from reservoir_deploy.sandbox.api import sandboxes_router
from reservoir_deploy.sandbox.control import home
from reservoir_deploy.sandbox.model import Description
from reservoir_deploy.sandbox.report import project_report, project_reports
from reservoir_deploy.sandbox.wardens import stop_wardens
from reservoir_imp.search.freshness import freshen
from reservoir_imp.search.searching import search
from support import free_port

SCIENTIST, STEWARD, OTHER = map(Principal, ("scientist", "steward", "other"))
INSIDE = Principal("scientist", sandbox="churn")
ASKED = {
    "name": "churn",
    "user": "scientist",
    "tables": ("people", "pay"),
    "purpose": "Why <b>do</b> they leave?",
}


@pytest.fixture
def project(offline_project):
    project = offline_project
    for table in ASKED["tables"]:
        fill(project, table, id=[1, 2], country=["DE", "FR"])
    project.tokens = {
        who.name: add_user(project, OWNER, who.name, email=f"{who.name}@example.org")
        for who in (SCIENTIST, STEWARD, OTHER)
    }
    add_owner(project, OWNER, "steward", "people")
    yield project
    stop_wardens(project.state, project.state.names_in("sandboxes"))


def ask(project, **changes):
    return requests.request_sandbox(project, SCIENTIST, Description(**ASKED | changes))


def inside(project, table):
    with run_query(project, f"select * from {table}", INSIDE) as result:
        return result.arrow().to_pylist()


def answers(project, by=SCIENTIST):
    return {use.table: use.answer for use in project_report(project, by, "churn").data}


@contextmanager
def mail_server():
    mails = []

    class Session(socketserver.StreamRequestHandler):
        def handle(self):
            self.wfile.write(b"220\r\n")
            for line in self.rfile:
                if line.lower().startswith(b"data"):
                    self.wfile.write(b"354\r\n")
                    mails.append(email.message_from_bytes(b"".join(iter(self.rfile.readline, b".\r\n"))))
                self.wfile.write(b"221\r\n" if line.lower().startswith(b"quit") else b"250\r\n")

    with socketserver.TCPServer(("127.0.0.1", 0), Session) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        try:
            yield server.server_address[1], mails
        finally:
            server.shutdown()


def configured(project, **settings):
    with (project.root / "reservoir.toml").open("a") as file:
        file.write("[access]\n" + "".join(f'{key} = "{value}"\n' for key, value in settings.items()))
    return open_project(project.root)


def test_one_set_of_terms_fits_several_tables_and_renewing_lifts_no_restriction(project):
    fill(project, "cards", id=[1, 2], number=["11", "22"])
    ask(project, tables=("people", "cards"))

    def meaning(terms, *tables):
        return requests.answers_from(project, OWNER, "churn", tables, terms)

    assert meaning(Terms(("ID", "country"), masks=("number",))) == (
        {"people": Terms(("ID", "country")), "cards": Terms(("ID",), masks=("number",))},
        [],
    )
    with pytest.raises(ReservoirError, match="Did you mean `number`"):
        meaning(Terms(masks=("numbr",)))
    for terms in (Terms(("country",)), Terms(where="country = 'FR'")):
        fitting, [reason] = meaning(terms)
        assert fitting == {"people": terms} and reason.startswith("cards still waits")
        with pytest.raises(ReservoirError, match="do not fit cards"):
            meaning(terms, "people", "cards")

    requests.deny(project, OWNER, "churn", ["cards"])
    requests.approve(project, OWNER, "churn", fitting)
    assert meaning(Terms()) == (fitting, [])


def test_each_owner_answers_for_their_own_table_and_revoking_the_user_reaches_the_sandbox(project):
    ask(project)
    for who, refusal in ((SCIENTIST, Forbidden), (OTHER, NotFound)):
        with pytest.raises(refusal):
            requests.approve(project, who, "churn", {"people": Terms()})
    with pytest.raises(Forbidden, match="owner of pay"):
        requests.approve(project, STEWARD, "churn", {"people": Terms(), "pay": Terms()})
    assert answers(project) == {"people": "waiting", "pay": "waiting"}

    requests.approve(project, STEWARD, "churn", {"people": Terms(("id",), "country = 'FR'")})
    requests.deny(project, OWNER, "churn", ["pay"], "Not needed")

    report = project_report(project, SCIENTIST, "churn")
    assert (report.running, report.stage) == (True, "data understanding")
    assert report.storage_bytes > 0 and "FR" not in report.data[0].detail
    assert abs(report.until - datetime.now(UTC) - timedelta(days=30)) < timedelta(hours=1)
    assert inside(project, "people") == [{"id": 2}]
    assert project_reports(project, OTHER) == []
    revoke(project, STEWARD, "scientist", "people")
    assert answers(project) == {"people": "revoked", "pay": "denied"}
    with pytest.raises(Forbidden):
        inside(project, "people")
    requests.deny(project, STEWARD, "churn", ["people"])
    assert (
        project_report(project, STEWARD, "churn").state,
        project_report(project, STEWARD, "churn").running,
    ) == ("denied", False)


def test_a_bad_request_or_answer_changes_nothing(project):
    for fault in (
        {"name": "../x"},
        {"user": "other"},
        {"tables": ("peple",)},
        {"tables": ("folder:finance",)},
        {"collaborators": ("nobody",)},
        {"duration": float("nan")},
        {"packages": ("--index-url=x",)},
    ):
        with pytest.raises(ReservoirError):
            ask(project, **fault)
    assert project_reports(project, OWNER) == []

    ask(project)
    for fault in (Terms(("absent",)), Terms(until=datetime(2020, 1, 1, tzinfo=UTC))):
        with pytest.raises(ReservoirError):
            requests.approve(project, OWNER, "churn", {"people": Terms(), "pay": fault})
    assert answers(project) == {"people": "waiting", "pay": "waiting"}


def test_owners_hear_of_a_request_and_members_of_the_answer(project):
    posts, hook = [], FastAPI()

    @hook.post("/")
    def receive(message: dict):
        posts.append(message)

    with serving(lambda duty: serve(hook, duty)) as address, mail_server() as (port, mails):
        project = configured(project, webhook=f"http://{address}/", smtp=f"smtp://127.0.0.1:{port}")
        assert ask(project).warnings == []
        requests.deny(project, STEWARD, "churn", ["people"], "Too wide")

    assert [(post["event"], post["to"]) for post in posts] == [
        ("requested", ["owner", "steward"]),
        ("denied", ["scientist"]),
    ]
    assert "<b>" not in posts[0]["text"]
    assert [mail["To"] for mail in mails] == ["steward@example.org", "scientist@example.org"]
    assert "Too wide" in mails[1].get_payload()


def test_a_notice_that_fails_loses_no_request_and_shows_no_secret(project):
    nowhere = f"127.0.0.1:{free_port()}"
    project = configured(project, webhook=f"http://{nowhere}/hush", smtp=f"smtp://user:hush@{nowhere}")

    warnings = ask(project).warnings

    assert len(warnings) == 2 and "hush" not in str(warnings)
    assert answers(project, STEWARD)["people"] == "waiting"


def test_members_find_a_project_by_its_notebooks_but_not_by_outputs_or_links(project, tmp_path):
    def notebook(source):
        return json.dumps(
            {"cells": [{"cell_type": "code", "source": source, "outputs": [{"text": "walrus"}]}]}
        )

    def found(who, text):
        freshen(project, OWNER)
        return [hit.id for hit in search(project, who, text).hits]

    ask(project)
    folder = home(project, "churn")
    folder.mkdir(exist_ok=True)
    (folder / "model.ipynb").write_text(notebook("fit(aardvark)"))
    (folder / "broken.ipynb").write_text("{")
    (tmp_path / "outside.ipynb").write_text(notebook("zebra"))
    (folder / "link.ipynb").symlink_to(tmp_path / "outside.ipynb")
    (folder / "linked").symlink_to(tmp_path)

    assert [found(SCIENTIST, word) for word in ("aardvark", "walrus", "zebra")] == [["project:churn"], [], []]
    assert found(OTHER, "aardvark") == []
    with pytest.raises(Forbidden):
        requests.share(project, SCIENTIST, "churn", ["other"], [])
    requests.share(project, OWNER, "churn", ["other"], [])
    assert found(OTHER, "aardvark") == ["project:churn"]
    requests.share(project, SCIENTIST, "churn", [], ["other"])
    assert found(OTHER, "aardvark") == []


def test_a_request_goes_over_http_and_a_misspelt_restriction_is_refused(project):
    web = TestClient(create_app(project, [sandboxes_router(project)]))

    def post(user, path, body):
        return web.post(
            f"/api/sandboxes{path}", json=body, headers={"Authorization": f"Bearer {project.tokens[user]}"}
        )

    made = post("scientist", "", {"name": "churn", "tables": ["people"], "duration": "2d", "memory": "1GB"})
    assert (made.status_code, made.json()["description"]["memory"]) == (201, 2**30)
    assert post("steward", "/churn/approve", {"people": {"mask": ["id"]}}).status_code == 400
    assert post("steward", "/churn/approve", {"people": {"columns": ["country"]}}).json()["running"]
    assert inside(project, "people") == [{"country": "DE"}, {"country": "FR"}]
