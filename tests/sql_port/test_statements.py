from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import psycopg
import pytest

from reservoir.access.audit import read_audit
from reservoir.access.grants import revoke
from reservoir.access.principal import OWNER
from sql_clients import connect, serving
from support import wait_until
from topics import make_feed

ENDLESS = "select count(*) from range(100000000000000) where hash(range) = 1"


def state_of(link, sql, *values):
    with pytest.raises(psycopg.Error) as caught:
        link.execute(sql, values or None)
    return caught.value.sqlstate


def test_reads_follow_the_grants_and_are_audited(port, alice, link):
    sql = 'select "public"."staff".name from lake.public.staff order by id'

    assert link.execute(sql).fetchall() == [("ann",), ("cy",)]
    assert link.execute("with staff as (select 1) select count(*) from public.staff").fetchone() == (2,)
    assert link.execute("select public.city from public.cities as public").fetchall() == [("Oslo",)]
    events = read_audit(port.project, OWNER, user=alice.name)
    assert any(event.subject == "staff" and "order by id" in event.detail for event in events)


def test_the_tail_is_read_too(make_project):
    feed = make_feed(lambda toml: make_project(f"{toml}\n[stack]\nsql_port = 0"))
    feed.send_ids([1, 2])
    feed.persist()
    feed.send_ids([3])
    with serving(feed.project) as port, connect(port.new_user(**{feed.table: {}}).url) as link:
        assert link.execute(f"select id from public.{feed.table} order by 1").fetchall() == [(1,), (2,), (3,)]


@pytest.mark.parametrize(
    ("sql", "state"),
    [
        ("selec 1", "42601"),
        ("select 'open", "42601"),
        ("select * from nothing", "42P01"),
        ("select nothing from staff", "42703"),
        ("select nothing()", "42883"),
        ("select name, count(*) from staff", "42803"),
        ("select name::int from staff", "22P02"),
        ("select 2147483647 + 1", "22003"),
        ("select $1", "42P02"),
        ("select * from hidden", "42501"),
        ("select pay from staff", "42501"),
        ("select * from pg_class, hidden", "42501"),
        ("select * from read_text('reservoir.toml')", "42501"),
        ("insert into staff values (1)", "25006"),
        ("/* a */ DROP table staff", "25006"),
        ("create temp table t as select 1", "25006"),
        ("select * into t from staff", "25006"),
        ("with t as (select 1) delete from staff", "25006"),
        ("copy staff from stdin", "25006"),
        ("set time zone 'Asia/Nowhere'", "22023"),
        ("set role owner", "0A000"),
        ("show nothing", "42704"),
        ("fetch 1 from nothing", "34000"),
    ],
)
def test_an_error_has_its_sqlstate_and_the_connection_goes_on(link, sql, state):
    assert state_of(link, sql) == state
    assert link.execute("show transaction_read_only").fetchone() == ("on",)


def test_the_owner_cannot_write_either(port):
    with connect(port.owner) as link:
        assert state_of(link, "with t as (select 1) delete from staff") == "25006"
        assert state_of(link, "copy (select 1) to 'out.csv'") == "0A000"
        assert state_of(link, "select * from public.nothing") == "42P01"


def test_a_parameter_cannot_name_a_table(link):
    assert state_of(link, "select * from %s", "staff") == "42601"


def test_idioms_of_postgresql_mean_the_same(alice, link):
    found = link.execute(
        "select version(), current_user, pg_catalog.current_schema(), current_database(), count(*), 1 + 1, "
        "0.1234567::numeric as Exact, cast(0.1 as float) as name, to_char(date '2024-02-29', 'YYYY-MM'), "
        "current_setting('TimeZone'), 'b' = any('{a,b}')"
    )
    version, *row = found.fetchone()

    assert version.startswith("PostgreSQL 14")
    assert row == [alice.name, "public", "lake", 1, 2, Decimal("0.1234567"), 0.1, "2024-02", "UTC", True]
    assert [column.name for column in found.description][:8] == [
        *(
            "version",
            "current_user",
            "current_schema",
            "current_database",
            "count",
            "?column?",
            "exact",
            "name",
        )
    ]


def test_null_sorts_and_like_escapes_as_in_postgresql(link):
    assert link.execute("select * from (values (1), (null)) t(a) order by a desc").fetchall() == [
        (None,),
        (1,),
    ]
    sql = r"select 'a_b' like 'a\_b', 'axb' like %s, 'a_b' ilike %s"
    assert link.execute(sql, [r"a\_b", r"A\_B"]).fetchone() == (True, False, True)


@pytest.mark.parametrize("who", ["owner", "user"])
def test_days_and_instants_follow_the_connections_zone(port, alice, who):
    sql = """select "at", hour("at"), date_trunc('day', "at") from kinds where "at" >= '2024-02-29 17:00'"""
    with connect(port.owner if who == "owner" else alice.url, options="-c TimeZone=asia/kolkata") as link:
        found = link.execute(sql).pgresult
        assert [found.get_value(0, at) for at in range(3)] == [
            b"2024-02-29 18:00:00+05:30",
            b"18",
            b"2024-02-29 00:00:00+05:30",
        ]
        link.execute("set time zone -8")
        assert link.execute('select hour("at") from kinds').fetchone() == (4,)
        link.execute('set timezone = "UTC"')
        assert link.execute(sql).fetchall() == []


def test_a_cursor_ends_with_a_grant(port):
    user = port.new_user(staff={})
    with connect(user.url) as link:
        link.execute("declare c cursor with hold for select id from staff; fetch 1 from c")
        user.gets("kinds")
        assert len(link.execute("fetch 1 from c").fetchall()) == 1
        revoke(port.project, OWNER, user.name, "staff")

        assert state_of(link, "fetch 1 from c") == "42501"


def test_settings_follow_their_transaction(link):
    def name():
        return link.execute("show application_name").fetchone()[0]

    link.execute("set application_name = 'a;b'; set time zone 'UTC'; set search_path to public, x")
    link.execute("begin; set application_name to c; rollback")
    assert name() == link.info.parameter_status("application_name") == "a;b"
    link.execute("begin isolation level repeatable read; set local application_name to d")
    assert name() == "d"
    link.execute("commit")
    assert name() == "a;b"
    link.execute("discard all")
    assert name() == ""


def test_a_failed_transaction_runs_nothing_until_it_is_rolled_back(link):
    with link.transaction():
        with pytest.raises(psycopg.errors.UndefinedColumn), link.transaction():
            link.execute("select nothing")
        assert link.execute("select 1").fetchone() == (1,)
    link.execute("begin")
    assert [state_of(link, "select nothing"), state_of(link, "select 1")] == ["42703", "25P02"]
    assert link.execute("commit").statusmessage == "ROLLBACK"


def test_prepared_statements_and_pipelines_give_each_answer(link):
    sql = "select name from staff where id = %s"
    with link.pipeline():
        found = [link.execute(sql, [id], prepare=True) for id in (1, 2, 3)]

    assert [each.fetchall() for each in found] == [[("ann",)], [], [("cy",)]]


@pytest.mark.parametrize("binary", [False, True])
def test_more_cursors_than_turns_are_read_side_by_side(link, binary):
    with link.transaction():
        cursors = [link.cursor(f"c{number}", binary=binary) for number in range(3)]
        for cursor in cursors:
            cursor.execute("select range, range::text from range(%s)", [70_000])
        assert [cursor.fetchone() for cursor in cursors] == [(0, "0")] * 3
        cursors[0].scroll(69_998)
        assert cursors[0].fetchmany(5) == [(69_999, "69999")]
        assert cursors[1].fetchall() == [(number, str(number)) for number in range(1, 70_000)]
        for cursor in cursors:
            cursor.close()


def test_only_a_held_cursor_outlives_its_transaction(link):
    link.execute("begin; declare a cursor for select 1; declare b cursor with hold for select 2; commit")

    assert link.execute("fetch all from b").fetchall() == [(2,)]
    assert state_of(link, "fetch all from a") == "34000"


def test_a_cursor_that_failed_never_goes_on_with_a_gap(link):
    link.execute(
        "declare c cursor with hold for select if(range < 900000, range, error('x')) from range(1000000)"
    )

    assert [state_of(link, "fetch all from c"), state_of(link, "fetch all from c")] == ["22023", "55000"]


def test_a_cancelled_query_stops_and_frees_its_turn(link):
    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(state_of, link, ENDLESS)
        wait_until(lambda: link.cancel_safe() or running.done())
    assert running.result() == "57014"
    link.execute("set statement_timeout = 200")
    assert state_of(link, ENDLESS) == "57014"
    link.execute("reset statement_timeout")

    assert link.execute("select count(*) from staff").fetchone() == (2,)
