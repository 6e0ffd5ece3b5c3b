import json

import pytest

from reservoir.access import tokens, users
from reservoir.access.principal import OWNER, Principal
from reservoir.errors import Forbidden, NotFound, ReservoirError
from support import run_cli


def test_the_commands_add_a_user_whose_token_is_stored_nowhere(offline_project):
    def run(*args):
        return run_cli(offline_project.root, "access", *args).stdout

    token = json.loads(run("user", "add", "analyst", "--group", "finance", "--json"))["token"]
    run("user", "set", "analyst", "--join", "audit", "--leave", "finance")

    assert tokens.principal_of(offline_project, token) == Principal("analyst", groups=frozenset({"audit"}))
    assert json.loads(run("group", "list", "--json")) == {
        "audit": ["analyst"],
        "everyone": ["analyst"],
        "finance": [],
    }
    assert not [
        path
        for path in offline_project.root.rglob("*")
        if path.is_file() and token.encode() in path.read_bytes()
    ]


@pytest.mark.parametrize(
    "name", ["", "a b", "sandbox:x", "Owner", "everyone", "ANALYST", "finance", "gone", "a\n"]
)
def test_a_name_that_could_inherit_grants_is_refused(offline_project, name):
    users.add_user(offline_project, OWNER, "analyst")
    users.add_user(offline_project, OWNER, "gone", groups=["finance"])
    users.remove_user(offline_project, OWNER, "gone")

    with pytest.raises(ReservoirError):
        users.add_user(offline_project, OWNER, name)

    assert [user.name for user in users.list_users(offline_project)] == ["analyst"]


def test_a_group_cannot_bear_a_users_name(offline_project):
    users.add_user(offline_project, OWNER, "operator")
    with pytest.raises(ReservoirError, match="a user named operator"):
        users.add_user(offline_project, OWNER, "analyst", groups=["operator"])
    assert len(users.list_users(offline_project)) == 1


def test_users_manage_only_their_own_tokens(offline_project):
    project = offline_project
    analyst = tokens.principal_of(project, users.add_user(project, OWNER, "analyst"))
    users.add_user(project, OWNER, "other")
    second = tokens.add_token(project, analyst, "analyst", "laptop", 3600)
    [theirs] = tokens.list_tokens(project, OWNER, "other")

    assert [token.label for token in tokens.list_tokens(project, analyst)] == ["first", "laptop"]
    with pytest.raises(Forbidden):
        tokens.add_token(project, analyst, "other", "x")
    with pytest.raises(Forbidden):
        users.change_user(project, analyst, "analyst", admin=True)
    with pytest.raises(NotFound):
        tokens.revoke_token(project, analyst, theirs.id)
    tokens.revoke_token(project, analyst, tokens.list_tokens(project, analyst)[1].id)
    assert tokens.principal_of(project, second) is None


def test_a_new_project_token_ends_the_owners_sessions(offline_project):
    session = tokens.begin_session(offline_project, OWNER, offline_project.state.secrets().token)
    assert tokens.principal_of(offline_project, session).admin

    (offline_project.root / "data" / "secrets.json").unlink()

    assert tokens.principal_of(offline_project, session) is None
