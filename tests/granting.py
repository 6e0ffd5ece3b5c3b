"""Users, grants and their queries, for tests."""

import json

from reservoir.access.grants import Terms, grant
from reservoir.access.principal import OWNER
from reservoir.access.users import add_user, principal_named
from reservoir.project import Project
from reservoir.query.engine import run_query
from reservoir.query.formats import json_chunks
from reservoir.settings import read_settings
from vaults import load_rows

STAFF = [
    {"id": 1, "name": "ann", "city": "Oslo", "pay": 100},
    {"id": 2, "name": "bo", "city": "Rome", "pay": 200},
    {"id": 3, "name": "cy", "city": "Oslo", "pay": 300},
]


class User:
    def __init__(self, project, name="alice", **more):
        self.project, self.name = project, name
        self.headers = {"Authorization": f"Bearer {add_user(project, OWNER, name, **more)}"}
        self.principal = principal_named(project, name)

    def gets(self, resource, **terms):
        return grant(self.project, OWNER, self.name, resource, Terms(**terms))

    def rows(self, sql, **more):
        return answer(self.project, sql, self.principal, **more)

    def values(self, sql, **more):
        return [tuple(row.values()) for row in self.rows(sql, **more)]


def answer(project, sql, principal, **more):
    with run_query(project, sql, principal, **more) as result:
        return json.loads(b"".join(json_chunks(result.relation)))


def with_staff(project):
    load_rows(project, "staff", STAFF)
    return project


def with_access(project, **settings):
    """The same project, with these `[access]` settings."""
    variables = {f"RESERVOIR_ACCESS_{key.upper()}": str(value) for key, value in settings.items()}
    return Project(project.root, read_settings(project.root / "reservoir.toml", variables))
