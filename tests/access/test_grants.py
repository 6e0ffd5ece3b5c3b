"""A grant gives exactly what it names."""

import shutil
from datetime import UTC, datetime, timedelta

import pytest

from granting import STAFF, User, answer
from reservoir.access.audit import read_audit, record
from reservoir.access.grants import Terms, grant, list_grants, revoke
from reservoir.access.owners import add_owner, owners_of, remove_owner
from reservoir.access.principal import OWNER, TOKEN_HOLDER, Principal
from reservoir.access.rights import rights_of
from reservoir.errors import Forbidden, NotFound, ReservoirError
from reservoir.project import open_project
from vaults import load_rows


def test_nothing_is_read_before_a_grant_nor_after_it_ends(project, alice):
    with pytest.raises(Forbidden, match="Ask an owner of staff: owner"):
        alice.rows("from staff")

    alice.gets("STAFF", columns=("ID",), until=datetime.now(UTC) + timedelta(days=1))
    assert alice.values("select sum(id) from main.Staff") == [(6,)]
    revoke(project, OWNER, "alice", "staff")
    with pytest.raises(Forbidden):
        alice.rows("select sum(id) from staff")

    alice.gets("staff", until=datetime.now(UTC))
    with pytest.raises(Forbidden):
        alice.rows("from staff")


def test_a_filter_may_use_a_column_that_no_query_can_reach(alice):
    alice.gets("staff", columns=("name",), where="pay > 100 -- the well paid")

    assert alice.rows("from staff") == [{"name": "bo"}, {"name": "cy"}]
    assert [row["column_name"] for row in alice.rows("describe staff")] == ["name"]
    for sql in ["select pay from staff", "from staff s where s.pay > 1", "select _period from staff"]:
        with pytest.raises(Forbidden, match="may not read column"):
            alice.rows(sql)


def test_a_mask_shows_nothing_to_a_guess_a_join_or_an_error(project, alice):
    load_rows(project, "names", [{"name": "ann"}])
    alice.gets("names")
    alice.gets("staff", masks=("name", "pay"))

    assert alice.rows("from staff limit 1") == [{"id": 1, "name": "***", "city": "Oslo", "pay": None}]
    assert alice.rows("from staff where name = 'ann' or pay > 0") == []
    assert alice.rows("from staff join names using (name)") == []
    with pytest.raises(ReservoirError, match=r"'\*\*\*'"):
        alice.rows("select name::int from staff")


def test_a_mask_covers_the_columns_that_repeat_its_values(project, alice):
    load_rows(project, "staff", [{"id": 4, "pay": "a lot"}])
    alice.gets("staff", masks=("pay",))

    assert alice.values("select pay, pay__string from staff where id = 4") == [(None, "***")]


def test_columns_and_nested_fields_that_come_later_are_not_given(project, alice):
    load_rows(project, "homes", [{"id": 1, "at": {"city": "Oslo"}, "past": [{"city": "Rome"}]}])
    alice.gets("homes")
    assert rights_of(project, alice.principal).whole("homes")
    later = {"id": 2, "at": {"city": "Bern", "door": 7}, "past": [{"city": "Bonn", "door": 8}], "pin": 1234}
    load_rows(project, "homes", [later])

    for sql in ("from homes", "from homes where id > 0"):
        newest = next(row for row in alice.rows(sql) if row["id"] == 2)
        assert (newest["at"], newest["past"]) == ({"city": "Bern"}, [{"city": "Bonn"}])
        assert "pin" not in newest
    rights = rights_of(project, alice.principal)
    assert not rights.whole("homes")
    assert rights.plain_columns("homes", ["id", "at", "pin"]) == ["id"]


def test_a_table_made_anew_has_no_grants_and_no_owners(project, alice):
    alice.gets("staff")
    add_owner(project, OWNER, "alice", "staff")
    shutil.rmtree(project.lake.table("staff").folder.uri)
    load_rows(project := open_project(project.root), "staff", STAFF)

    assert owners_of(project, "staff") == ["owner"]
    with pytest.raises(Forbidden):
        answer(project, "from staff", alice.principal)


def test_earlier_versions_need_an_unrestricted_grant(project, alice):
    version = project.lake.existing("staff").version
    load_rows(project, "staff", [{"id": 4}])
    sql = f"select count(*) from staff at (version => {version})"

    alice.gets("staff")
    assert alice.values(sql) == [(3,)]
    alice.gets("staff", where="id > 0")
    for asked in (sql, f'from "staff@{version}"'):
        with pytest.raises(Forbidden, match="earlier versions"):
            alice.rows(asked)


@pytest.mark.parametrize(
    ("terms", "words"),
    [
        ({"columns": ("nmae",)}, "Did you mean `name`"),
        ({"masks": ("salary",)}, "no column 'salary'"),
        ({"columns": ()}, "gives no column"),
        ({"columns": ("_key",)}, "may repeat any column"),
        ({"where": ""}, "not one SQL condition"),
        ({"where": "id = 1) or (true"}, "not one SQL condition"),
        ({"where": "id = 1; select 1"}, "not one SQL condition"),
        ({"where": "id = 1 union select 1"}, "not one SQL condition"),
        ({"where": "town = 'Oslo'"}, "town"),
        ({"where": "city = 5"}, "does not work"),
        ({"where": "pay"}, "not true or false"),
        ({"where": "random() < 0.5"}, "row alone"),
    ],
)
def test_bad_terms_are_refused_and_leave_the_earlier_grant(project, alice, terms, words):
    earlier = alice.gets("staff", columns=("id",))

    with pytest.raises(ReservoirError, match=words):
        alice.gets("staff", **terms)
    assert list_grants(project, OWNER) == [earlier]


def test_a_name_that_nobody_has_or_a_missing_table_cannot_be_granted(project, alice):
    with pytest.raises(NotFound, match="Did you mean `alice`"):
        grant(project, OWNER, "alcie", "staff", Terms())
    with pytest.raises(NotFound, match="Did you mean `staff`"):
        alice.gets("stuff")


def test_a_filter_that_fails_later_admits_no_row_and_quotes_none(project, alice):
    load_rows(project, "codes", [{"id": 1, "code": "7"}])
    load_rows(project, "allowed", [{"code": 7}])
    alice.gets("codes", columns=("id",), where="code::int = 7")
    bob = User(project, "bob")
    bob.gets("codes", columns=("id",), where="code::int in (select code from allowed)")
    assert bob.values("from codes") == [(1,)]
    load_rows(project, "codes", [{"id": 2, "code": "secret"}])

    assert alice.values("from codes") == [(1,)]
    with pytest.raises(ReservoirError, match="could not be read") as failure:
        bob.rows("from codes")
    assert "secret" not in str(failure.value)


def test_an_owner_grants_their_table_and_reaches_no_other_through_a_filter(project, alice):
    load_rows(project, "other", [{"id": 1}])
    bob = User(project, "bob")
    add_owner(project, OWNER, "alice", "staff")
    grant(project, alice.principal, "bob", "staff", Terms(("id",), "city = 'Rome'"))

    assert bob.values("from staff") == [(2,)]
    assert list_grants(project, bob.principal)[0].terms.where == "(set by the owner)"
    for where in [
        "id in (from other)",
        "current_setting('temp_directory') > ''",
        "json_serialize_plan('from other') > ''",
    ]:
        with pytest.raises(ReservoirError, match=r"subquery|row alone"):
            grant(project, alice.principal, "bob", "staff", Terms(where=where))
    for by, table in [(alice, "other"), (bob, "staff")]:
        with pytest.raises(Forbidden, match="Only an owner"):
            grant(project, by.principal, "bob", table, Terms())
        with pytest.raises(Forbidden, match="Only an owner"):
            add_owner(project, by.principal, "bob", table)
    remove_owner(project, OWNER, "alice", "staff")
    with pytest.raises(Forbidden):
        alice.rows("from staff")


def test_a_sandbox_holds_only_its_own_grants_even_an_administrators(project):
    inside = Principal("owner", admin=True, sandbox="lab")
    grant(project, OWNER, "everyone", "staff", Terms())
    with pytest.raises(Forbidden, match="Sandbox lab"):
        answer(project, "from staff", inside)

    grant(project, OWNER, "sandbox:lab", "staff", Terms(("id",), "id = 1"))
    assert answer(project, "from staff", inside) == [{"id": 1}]


def test_folders_and_projects_are_granted_whole(project, alice):
    alice.gets("folder:HR")
    alice.gets("project:churn")

    rights = rights_of(project, alice.principal)
    assert (rights.folders, rights.guards) == ({"HR"}, {"folder:HR", "project:churn"})
    with pytest.raises(ReservoirError, match="Grant it whole"):
        alice.gets("folder:HR", where="true")


def test_a_table_that_is_named_like_a_view_of_duckdb_is_read_as_granted(project, alice):
    load_rows(project, "pg_settings", [{"name": "ours"}])
    alice.gets("pg_settings", columns=("name",))

    assert (
        alice.values("from pg_settings") == alice.values("select max(name) from pg_settings") == [("ours",)]
    )


def test_listings_and_hints_name_only_what_is_granted(project, alice):
    load_rows(project, "stiff", [{"pin": 1}])
    alice.gets("staff", columns=("id",))

    assert alice.values("show tables") == [("staff",)]
    assert alice.values("select table_name, column_name from information_schema.columns") == [("staff", "id")]
    with pytest.raises(Forbidden, match="Did you mean `staff`"):
        alice.rows("from stif")


def test_the_audit_log_tells_who_granted_read_and_was_refused(project, alice):
    bob = User(project, "bob")
    alice.gets("staff", columns=("id",))
    alice.rows("from staff")
    with pytest.raises(Forbidden):
        bob.rows("select name from staff")
    answer(project, "select 1 from staff", TOKEN_HOLDER)
    revoke(project, OWNER, "alice")

    assert [(one.user, one.action, one.detail) for one in read_audit(project, OWNER, subject="staff")][
        ::-1
    ] == [
        ("owner", "grant", "to alice: columns id"),
        ("alice", "read", "from staff"),
        ("bob", "refused", "select name from staff"),
        ("owner", "read", "select 1 from staff"),
        ("owner", "revoke", "from alice"),
    ]
    assert [one.action for one in read_audit(project, bob.principal)] == ["refused"]


def test_the_audit_log_drops_old_days_and_survives_a_torn_line(offline_project):
    folder = offline_project.state.folder("audit")
    (folder / "2001-01-01.jsonl").write_text("{}")
    record(offline_project, OWNER, "grant", "first")
    with max(folder.iterdir()).open("a") as today:
        today.write('\n{"time": "20')
    record(offline_project, OWNER, "grant", "second", "x" * 10**6)

    assert not (folder / "2001-01-01.jsonl").exists()
    assert [(one.subject, len(one.detail)) for one in read_audit(offline_project, OWNER)] == [
        ("second", 8000),
        ("first", 0),
    ]
