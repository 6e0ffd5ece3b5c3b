"""What is made from a table needs grants on what it is made from, or a grant of its own."""

import shutil

import pytest
from fastapi.testclient import TestClient

from granting import User, answer
from jobs_support import write_job
from reservoir.access.jobs import job_allows
from reservoir.access.owners import add_owner
from reservoir.access.principal import OWNER
from reservoir.access.rights import rights_of
from reservoir.access.traces import names_used
from reservoir.errors import Forbidden
from reservoir.jobs.launch import launch
from reservoir.registry import routes as registry
from reservoir.web import rule_of
from reservoir_connectors.rest import connectors, plugins
from reservoir_console.app import console_app
from reservoir_console.backfilling import backfill_source
from topics import make_feed, nested, record_schema
from vaults import actions, load_rows, write_model

MODEL = """
hubs:
  person: {key: name, from: staff, materialize: true}
  city: {key: city, from: staff}
links:
  home: {from: staff, hubs: {person: name, city: city}}
satellites:
  pay: {of: person, from: staff, columns: [pay], materialize: true}
  badge: {of: person, from: staff, columns: [id]}
"""


def refused(user, *names):
    for name in names:
        with pytest.raises(Forbidden):
            user.rows(f"from {name}")
    return True


def test_a_view_runs_over_what_its_reader_may_see(project, alice):
    views = {
        "towns": "select city, count(*) as n from main.staff group by 1 order by 1;",
        "pay": "select sum(pay) from staff",
        "over_towns": "select sum(n) from towns",
        "beside": f"select count(*) from staff, '{project.root}/data/lake/staff/*/*.parquet'",
        "listed": "values ('private')",
        "circle": "from circle",
    }
    for name, sql in views.items():
        (project.root / "views" / f"{name}.sql").write_text(sql)
    assert refused(alice, *views)

    alice.gets("staff", columns=("city",), where="id > 1")
    assert alice.values("from towns") == [("Oslo", 1), ("Rome", 1)]
    assert alice.values("from over_towns") == [(2,)]
    assert refused(alice, "pay", "beside", "listed", "circle")
    assert rights_of(project, alice.principal).plain_columns("towns", ["city", "n"]) == []

    alice.gets("towns", where="city = 'Oslo'")
    assert alice.values("select n + 0 from towns") == [(2,)]


def test_vault_views_and_hash_keys_need_every_row_of_their_columns(project, alice):
    write_model(project, MODEL)
    actions(project)

    for terms in [{"columns": ("id",)}, {"masks": ("name",)}, {"where": "id = 1"}]:
        alice.gets("staff", **terms)
        assert refused(alice, "hub_person", "link_home", "sat_badge")
    alice.gets("staff", columns=("name", "id"))
    for sql in ["from hub_person order by all", "select id from sat_badge_as_of(now()) order by 1"]:
        assert alice.rows(sql) == answer(project, sql, OWNER)
    assert refused(alice, "sat_pay", "sat_pay_current", "sat_pay_as_of(now())", "dim_person", "fact_home")

    alice.gets("sat_pay_current", columns=("pay",), where="pay < 200")
    assert alice.values("from sat_pay_current") == [(100,)]


def test_the_vaults_api_leaves_out_what_is_not_granted(project, alice):
    write_model(project, MODEL)
    client = TestClient(console_app(project), headers=alice.headers)
    assert client.get("/api/vault").json() == {"entities": []}
    assert client.get("/api/vault/person?key=ann").status_code == 403

    alice.gets("staff", columns=("name", "id"))
    assert list(client.get("/api/vault/person?key=ann").json()["satellites"]) == ["badge"]
    assert list(client.get("/api/vault/person/history?key=ann").json()["history"]) == ["badge"]
    assert client.get("/api/vault/person/related?key=ann").json()["related"] == {}
    for path in ["person/history?key=ann&satellite=pay", "person/related?key=ann&link=home", "city?key=Oslo"]:
        assert client.get(f"/api/vault/{path}").status_code == 403


def test_a_job_and_its_table_need_all_that_it_has_ever_read(project, alice):
    load_rows(project, "other", [{"pay": 1}])
    steps = "steps: {{total: {{sql: select sum(pay)::int as pay from {}, into: totals, mode: append}}}}"
    assert launch(project, write_job(project, steps.format("other")), progress=False).error is None
    write_job(project, steps.format("staff"))
    client = TestClient(console_app(project), headers=alice.headers)

    alice.gets("staff")
    assert refused(alice, "totals")
    assert client.get("/api/jobs").json() == []
    for path in ("job", "job/logs", "job/runs/1", "job/graph", "no_such_job"):
        assert client.get(f"/api/jobs/{path}").status_code == 403

    alice.gets("other")
    assert alice.values("from totals") == [(1,)]
    assert client.get("/api/jobs/job").json()["state"] == "succeeded"
    assert not job_allows(project, alice.principal, "run", "job")
    add_owner(project, OWNER, "alice", "totals")
    assert job_allows(project, alice.principal, "run", "job")
    assert not job_allows(project, alice.principal, "save", "job")


def test_a_jobs_table_needs_every_row_of_the_columns_that_it_has_ever_named(project, alice):
    steps = """steps:
      later: {{sql: select * from staff where id > 1}}
      towns: {{sql: 'select s.city, {} as n from later s group by all order by all', into: towns}}
    """
    assert not launch(project, write_job(project, steps.format("count(*)")), progress=False).error
    for terms in [{"columns": ("city",)}, {"masks": ("id",)}, {"where": "id > 1"}]:
        alice.gets("staff", **terms)
        assert refused(alice, "towns")
    alice.gets("staff", columns=("id", "city"))
    assert alice.values("select city, n from towns order by 1") == [("Oslo", 1), ("Rome", 1)]
    assert not job_allows(project, alice.principal, "see", "job")

    for value in ("max(PAY)", "count(*)"):
        assert not launch(project, write_job(project, steps.format(value)), progress=False).error
        assert refused(alice, "towns")


def test_a_column_that_a_job_took_from_the_tail_counts_though_the_reader_leaves_the_tail_out(make_project):
    feed = make_feed(make_project)
    project, alice = feed.project, User(feed.project)
    feed.send_ids([1])
    feed.persist()
    alice.gets(feed.table, columns=("id",))
    feed.send({"id": 2, "pin": 1234}, schema=record_schema(id="long", pin="long"))
    job = write_job(project, f"steps: {{one: {{sql: select pin from {feed.table}, into: pins}}}}")
    assert not launch(project, job, progress=False).error

    for committed in (False, True):
        with pytest.raises(Forbidden):
            alice.rows("from pins", committed=committed)


@pytest.mark.parametrize(
    "sql",
    [
        "from staff",
        "select s from staff s",
        "select staff.to_json() as j from staff",
        "select max(columns(*)) from staff",
        "select #4 as x from staff",
        "select d from staff s(a, b, c, d)",
        "select id from staff natural join other",
        "select id from staff at (version => 1)",
        "select v from staff unpivot (v for k in (pay))",
        "select pay.abs() as x from staff",
        "select id from staff join other using (pay)",
        "select sum(id) over (order by staff.pay) as x from staff",
    ],
)
def test_no_way_to_take_a_column_is_overlooked(offline_project, sql):
    names = names_used(write_job(offline_project, f"steps: {{one: {{sql: '{sql}', into: made}}}}"))
    assert names is None or "pay" in names


@pytest.mark.parametrize("source", ["staff", "wages"])
def test_a_grant_on_a_source_that_was_made_anew_opens_nothing_made_from_the_old_one(project, alice, source):
    (project.root / "views" / "wages.sql").write_text("select pay from staff")
    job = write_job(project, f"steps: {{all: {{sql: select pay from {source}, into: copied}}}}")
    assert not launch(project, job, progress=False).error
    alice.gets("staff")
    assert len(alice.rows("from copied")) == 3

    shutil.rmtree(project.root / "data" / "lake" / "staff")
    load_rows(project, "staff", [{"pay": 1}])
    alice.gets("staff")
    assert refused(alice, "copied")
    assert not job_allows(project, alice.principal, "see", "job")


def test_grants_and_owners_hold_while_a_backfilled_table_and_its_topic_become_one(make_project):
    feed = make_feed(make_project)
    project, table = feed.project, feed.table
    early, late, steward = (User(project, name) for name in ("early", "late", "steward"))
    feed.send_ids([1])
    early.gets(table, columns=("id",))
    (project.root / "old.csv").write_text("id\n0\n")
    backfill_source(project, str(project.root / "old.csv"), table, {})
    late.gets(f"{table}_current", columns=("id",))
    add_owner(project, OWNER, "steward", table)

    for _ in range(2):
        for user in (early, steward):
            assert user.values(f"select id from {table} order by 1") == [(0,), (1,)]
        assert rights_of(project, late.principal).reads(f"{table}_current")
        feed.persist()


def test_code_may_have_read_anything_so_its_table_needs_a_grant_of_its_own(project, alice):
    text = "steps: {same: {python: code.py:same, input: staff, into: copied}}"
    launch(project, write_job(project, text, "def same(batch): return batch"), progress=False)
    alice.gets("staff")

    assert refused(alice, "copied")
    assert not job_allows(project, alice.principal, "see", "job")
    alice.gets("copied", columns=("id",))
    launch(project, write_job(project, text), progress=False)
    assert alice.values("select sum(id) from copied") == [(6,)]
    write_job(project, "steps: {same: {sql: from staff, into: copied}}")
    assert refused(alice, "(select pay from copied)")


def test_the_planner_samples_only_what_is_granted(project, alice):
    client = TestClient(console_app(project), headers=alice.headers)
    intent = client.get("/api/plan/intents").json()[0]["name"]

    assert client.post("/api/plan", json={"table": "staff", "intents": [intent]}).status_code == 403


def test_connectors_and_the_registry_are_for_administrators():
    for router in (connectors.router, plugins.router, registry.router):
        assert {rule_of(route) for route in router.routes} == {"admin"}


def test_tails_keys_rejects_and_latest_rows_follow_the_grant(make_project):
    feed = make_feed(make_project)
    alice, table, schema = User(feed.project), feed.table, record_schema(id="long", city="string")
    for key, value in [(1, "Oslo"), (2, "Oslo"), (3, "Oslo"), (1, "Rome"), (2, None)]:
        feed.send(value and {"id": key, "city": value}, schema=schema, key=str(key))
    feed.send(b"\0broken")
    alice.gets(table, where="city = 'Oslo'")  # the table is all tail as yet

    for _ in range(2):
        assert alice.values(f"select id from {table} order by 1") == [(1,), (2,), (3,)]
        assert alice.values(f"select id from {table}_current") == [(3,)]
        assert refused(
            alice,
            f"{table}__rejects",
            f"(select _key from {table})",
            f"(select _headers from {table}_current)",
        )
        feed.persist()

    alice.gets(table)
    assert alice.values(f"select count(_key), (select count(*) from {table}__rejects) from {table}") == [
        (5, 1)
    ]
    feed.send({"id": 4, "pin": 1234}, schema=record_schema(id="long", pin="long"))
    assert refused(alice, f"(select pin from {table})", f"{table}__rejects")


def test_captured_changes_show_only_the_granted_fields_of_the_latest_rows(make_project):
    feed = make_feed(make_project)
    alice, bob, current = User(feed.project), User(feed.project, "bob"), f"{feed.table}_current"

    def change(**after):
        row = nested("Value", **dict.fromkeys(after, "string"))
        schema = record_schema(after=["null", row], source=nested("Source", lsn="long"), op="string")
        feed.send({"after": after, "source": {"lsn": 1}, "op": "u"}, schema=schema, key=after["id"])

    change(id="1", city="Oslo")
    alice.gets(feed.table, columns=("after",), where="after.city = 'Oslo'")
    bob.gets(current, columns=("id",), where="city = 'Rome'")
    change(id="1", city="Rome")
    change(id="2", city="Oslo", pin="1234")

    assert alice.rows(f"from {current}") == [{"id": "2", "city": "Oslo"}]
    assert bob.rows(f"from {current}") == [{"id": "1"}]
    assert refused(bob, feed.table)
