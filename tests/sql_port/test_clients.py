import os
import subprocess
from pathlib import Path

import pytest
import sqlalchemy as sa

from reservoir.java import find_java
from reservoir_deploy.jars import class_path
from sql_clients import connect, psql
from support import run_cli

HERE = Path(__file__).parent


def test_env_prints_a_url_that_reads_everything(port):
    variables = dict(line.split("=", 1) for line in run_cli(port.project.root, "env").stdout.splitlines())

    tables = psql(variables["RESERVOIR_SQL_URL"], r"\dt", "select secret from hidden", r"\d hidden")

    assert tables[:3] == [f"public|{table}|table|owner" for table in ("hidden", "kinds", "staff")]
    assert tables[3:5] == ["x", "secret|text|||"]


def test_psql_lists_only_what_is_granted(alice):
    assert psql(alice.url, r"\dt") == ["public|kinds|table|owner", "public|staff|table|owner"]
    assert psql(alice.url, r"\dv") == ["public|cities|view|owner"]
    assert psql(alice.url, r"\d staff") == ["id|bigint|||", "name|text|||", "city|text|||"]
    assert psql(alice.url, r"\d public.cities") == ["city|text|||"]
    assert [row.split("|")[:3] for row in psql(alice.url, r"\l")] == [["lake", "owner", "UTF8"]]
    assert psql(alice.url, r"\dn") == ["public|owner"]
    assert psql(alice.url, r"\dt+ st*")[0].endswith("Who works here")
    assert psql(alice.url, r"\d+ staff")[0].startswith("id|bigint|")
    assert psql(alice.url, r"\df", r"\di") == []
    with pytest.raises(AssertionError, match="Did not find any relation"):
        psql(alice.url, r"\d hidden")


def test_sqlalchemy_reflects_only_what_is_granted(alice):
    engine = sa.create_engine(
        alice.url.replace("postgresql:", "postgresql+psycopg:"), poolclass=sa.StaticPool
    )
    inspector, found = sa.inspect(engine), sa.MetaData()
    found.reflect(engine, views=True)
    staff, kinds = found.tables["staff"], found.tables["kinds"]

    assert sorted(found.tables) == ["cities", "kinds", "staff"]
    assert inspector.get_schema_names() == ["public"]
    assert (inspector.has_table("staff", schema="public"), inspector.has_table("hidden")) == (True, False)
    assert (staff.columns.keys(), staff.comment) == (["id", "name", "city"], "Who works here")
    assert [column.type.compile(engine.dialect) for column in kinds.columns][:9] == [
        *("BIGINT", "DOUBLE PRECISION", "BOOLEAN", "NUMERIC(38, 2)", "DATE", "TIMESTAMP WITH TIME ZONE"),
        *("BYTEA", "TEXT[]", "JSON"),
    ]
    with engine.connect() as link:
        chosen = sa.select(staff.c.name).where(staff.c.id.in_([1, 2, 3]), staff.c.name.like("%y")).limit(5)
        assert link.execution_options(stream_results=True).execute(chosen).all() == [("cy",)]
    engine.dispose()


def test_the_jdbc_driver_learns_only_what_is_granted(port, alice):
    (jar,) = class_path(HERE / "jdbc.pins")
    url = f"jdbc:postgresql://{port.host}:{port.port}/lake"
    done = subprocess.run(
        [find_java().path, "-Duser.timezone=Asia/Tokyo", "-cp", jar, HERE / "Metadata.java", url, alice.name],
        env={**os.environ, "TOKEN": alice.token},
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    answers = dict(line.split("=", 1) for line in done.stdout.splitlines())

    assert {"int8", "text", "numeric"} <= set(answers.pop("types").split(","))
    assert {label: answer for label, answer in answers.items() if answer} == {
        "product": "PostgreSQL public true",
        "catalogs": "lake",
        "schemas": "pg_catalog,public",
        "tables": "kinds:TABLE:null,staff:TABLE:Who works here,cities:VIEW:null",
        "all": "kinds,staff,cities",
        "staff": "id:int8:1,name:text:2,city:text:3",
        "price": "2:38:2",
        "row": '1 0.5 true 12.34 2024-02-29 2024-02-29T12:30:00Z [0, -1] [a, b c] {"city":"Oslo"} int8',
        "sum": "4999950000",
    }


def test_the_information_schema_follows_the_grants(port):
    user = port.new_user(staff={"columns": ("id",)})
    sql = "select table_schema, table_name, column_name, data_type from information_schema.columns"
    with connect(user.url) as link:
        assert link.execute(sql).fetchall() == [("public", "staff", "id", "bigint")]
        assert link.execute("select count(*) from pg_class where relname = %s", ["hidden"]).fetchone() == (0,)
        assert link.execute("select count(*), max(oid) from pg_index").fetchall() == [(0, None)]

        assert link.execute(
            "select has_table_privilege(format('%I.%I', 'public', relname), 'select'), oid::regclass, "
            "has_table_privilege('hidden', 'select'), has_table_privilege(current_user, oid, 'insert') from pg_class"
        ).fetchall() == [(True, "staff", False, False)]

        user.gets("hidden", columns=("secret",))

        assert ("public", "hidden", "secret", "text") in link.execute(sql).fetchall()
