"""Grants are managed by command and over HTTP."""

import json

from click.testing import CliRunner
from fastapi.testclient import TestClient

from granting import User
from reservoir_console.app import console_app
from reservoir_console.cli import cli
from support import run_cli


def access(project, *words):
    done = CliRunner().invoke(cli, ["--project", str(project.root), "access", *words])
    assert done.exit_code == 0, done.output
    return json.loads(done.stdout) if "--json" in words else done.stdout


def test_commands_grant_list_revoke_and_audit(project, alice):
    client = TestClient(console_app(project), headers=alice.headers)
    terms = ["--columns", "id, name", "--where", "city = 'Rome'", "--mask", "name", "--until", "2999-01-31"]

    access(project, "grant", "alice", "--table", "staff", *terms)
    access(project, "grant", "alice", "--folder", "HR")
    access(project, "owner", "add", "alice", "--folder", "Sales")
    assert client.post("/api/query", json={"sql": "from staff"}).json() == [{"id": 2, "name": "***"}]
    assert [one["resource"] for one in access(project, "list", "--json")] == ["folder:HR", "staff"]
    assert "until 2999-01-31 23:59:59 UTC" in access(project, "list", "alice", "--table", "staff")
    assert access(project, "owner", "list", "--json") == {"folder:Sales": ["alice"], "staff": ["owner"]}

    access(project, "revoke", "alice")
    assert client.post("/api/query", json={"sql": "from staff"}).status_code == 403
    assert [one["action"] for one in access(project, "audit", "--user", "alice", "--json")] == [
        "refused",
        "read",
    ]
    assert "from staff" in access(project, "audit")
    assert run_cli(project.root, "access", "revoke", "alice", check=False).returncode == 1
    assert (
        run_cli(
            project.root, "access", "grant", "alice", "--table", "staff", "--until", "soon", check=False
        ).returncode
        == 2
    )


def test_owners_manage_their_grants_over_http(project, alice):
    bob, root = User(project, "bob"), User(project, "root", admin=True)
    client = TestClient(console_app(project), headers=alice.headers)
    asked = {
        "grantee": "bob",
        "resource": "staff",
        "columns": ["id"],
        "where": "id = 1",
        "until": "2999-01-31",
    }
    assert client.post("/api/grants", json=asked).status_code == 403
    assert client.get("/api/owners?resource=folder:HR").status_code == 404

    client.post("/api/owners", json={"owner": "alice", "resource": "staff"}, headers=root.headers)
    assert client.post("/api/grants", json=asked | {"wehre": "false"}).status_code == 422
    assert client.post("/api/grants", json=asked).status_code == 201
    assert bob.values("from staff") == [(1,)]
    assert client.get("/api/owners?resource=staff", headers=bob.headers).json() == ["alice"]
    assert [one["where"] for one in client.get("/api/grants").json()] == ["id = 1"]
    assert [(one["user"], one["detail"]) for one in client.get("/api/audit?action=read").json()] == [
        ("bob", "")
    ]
    assert client.delete("/api/grants?grantee=bob&resource=staff", headers=bob.headers).status_code == 403
    assert len(client.delete("/api/grants?grantee=bob").json()) == 1
    assert client.delete("/api/owners?owner=alice&resource=staff").status_code == 204
    assert client.get("/api/grants", headers=root.headers).json() == []
