import pytest
from fastapi.testclient import TestClient

from reservoir_console.app import console_app
from topics import make_feed


@pytest.fixture
def feed(make_project):
    made = make_feed(make_project)
    made.send_ids([1])
    made.persist()
    made.send_ids([2])
    return made


def ask(project, sql, token=None):
    headers = {"Authorization": f"Bearer {token or project.state.secrets().token}"}
    return TestClient(console_app(project)).post("/api/query", json={"sql": sql}, headers=headers)


def test_the_token_opens_files_and_tail_and_nothing_else_does(feed):
    sql = f"select id from {feed.table} order by id"
    client = TestClient(console_app(feed.project))

    assert ask(feed.project, sql).json() == [{"id": 1}, {"id": 2}]
    assert ask(feed.project, "from range(1)").json() == [{"range": 0}]
    assert ask(feed.project, sql, token="wrong").status_code == 401
    assert client.get("/").status_code == 401
    assert client.get("/", params={"token": feed.project.state.secrets().token}).is_success


def test_sql_over_http_cannot_read_other_files_or_write_any(feed):
    lake = feed.project.lake_uri()
    for sql in [
        f"from read_text('{feed.project.root}/data/secrets.json')",
        f"from read_text('{lake}/../secrets.json')",
        f"from '{feed.project.root}/data/secrets.json'",
        f"copy (select 1) to '{lake}/written.csv'",
        f"with done as (copy (select 1) to '{lake}/written.csv') select 1",
        f"from query('with done as (copy (select 1) to ''{lake}/written.csv'') select 1')",
        f"from enable_logging(storage = 'file', storage_path = '{lake}/written.csv')",
        f"select 1; attach '{lake}/written.db'",
    ]:
        answer = ask(feed.project, sql)
        assert [entry.path for entry in feed.project.lake.folder.list()] == [feed.table], sql
        assert answer.status_code == 400, sql
