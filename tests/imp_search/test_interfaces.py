"""The command line, HTTP and Python give the same answers."""

import json

import msgspec
import pytest
from fastapi.testclient import TestClient

import reservoir
from imp_search_support import document, load, put, user
from reservoir.access.audit import read_audit
from reservoir.access.principal import OWNER
from reservoir.web import create_app
from reservoir_imp.api import marketplace_router
from reservoir_imp.model import Mention
from support import run_cli


@pytest.fixture
def project(offline_project):
    load(offline_project, "flights", "dep_delay")
    about = (Mention("flights", 1, ("Delays grow in winter.",)),)
    put(
        offline_project,
        document(
            "a/b?", "Delays grow in winter. \x1b[2J", path="/ops/a.md", authors=("Ada Quill",), mentions=about
        ),
        document("secret", "Delays of the merger.", "board"),
    )
    return offline_project


def client(project, token):
    app = create_app(project, [marketplace_router(project)])
    return TestClient(app, headers={"Authorization": f"Bearer {token}"})


def test_all_three_give_one_answer(project):
    printed = json.loads(
        run_cli(project.root, "imp", "search", "delays", "--source", "flights", "--json").stdout
    )
    served = client(project, project.state.secrets().token).get("/api/search?q=delays&source=flights").json()
    returned = reservoir.open(project.root).search("delays", source="flights")

    assert printed == served == json.loads(msgspec.json.encode(returned))
    assert {(hit["id"], hit["kind"], hit["path"], *hit["sources"]) for hit in printed["hits"]} == {
        ("a/b?", "document", "/ops/a.md", "flights"),
        ("table:flights", "table", None, "flights"),
    }


def test_show_describes_each_kind(project):
    assert [column.name for column in project.show("flights").table.columns] == ["dep_delay"]
    assert [table.name for table in project.show("person:Ada Quill").person.tables] == ["flights"]
    assert "dep_delay" in run_cli(project.root, "imp", "show", "table:flights").stdout


def test_the_command_line_comments_and_prints_no_control_characters(project):
    added = json.loads(run_cli(project.root, "imp", "comment", "a/b?", "Checked", "--json").stdout)
    unsure = run_cli(project.root, "imp", "comment", "a/b?", "--delete", added["id"], check=False)
    shown = run_cli(project.root, "imp", "show", "a/b?").stdout
    listed = run_cli(project.root, "imp", "search", "winter").stdout
    run_cli(project.root, "imp", "comment", "a/b?", "--delete", added["id"], "--yes")

    assert unsure.returncode == 1 and "--yes" in unsure.stderr
    assert "Checked" in shown and "About flights:" in shown
    assert "\\x1b[2J" in listed and "\x1b" not in listed + shown
    assert project.show("a/b?").comments == []


def test_http_applies_rights_and_audits_reads(project):
    ada, id = client(project, user(project, "ada", "folder:ops")[1]), {"id": "a/b?"}

    posted = ada.post("/api/entries/comments", params=id, json={"text": "Checked"})

    assert posted.status_code == 201
    assert ada.get("/api/entries", params=id).json()["comments"] == [posted.json()]
    assert ada.get("/api/entries/related", params=id).json() == []
    assert (
        ada.delete("/api/entries/comments", params=id | {"comment": posted.json()["id"]}).status_code == 204
    )
    assert ada.get("/api/entries/comments", params=id).json() == []
    assert ada.get("/api/search?q=merger").json()["hits"] == []
    assert ada.get("/api/entries?id=secret").status_code == 404
    assert [
        (event.action, event.subject, event.detail) for event in read_audit(project, OWNER, user="ada")
    ] == [
        ("search", "marketplace", "merger"),
        ("read", "folder:ops", "a/b? /ops/a.md"),
    ]


@pytest.mark.parametrize(
    ("asked", "remedy"),
    [
        ("autor=Ada", "Did you mean `author`?"),
        ("date=May", "Write 2024, 2024-05 or 2024-05-31"),
        ("limit=-1", "reaches the best 10,000"),
        ("offset=10000", "reaches the best 10,000"),
        ("q=" + "x" * 10_001, "at most 10,000"),
    ],
    ids=lambda text: text[:20],
)
def test_a_bad_request_names_its_remedy(offline_project, asked, remedy):
    answer = client(offline_project, offline_project.state.secrets().token).get(f"/api/search?{asked}")

    assert answer.status_code == 400 and remedy in answer.json()["message"]
