"""The store in PostgreSQL. With RESERVOIR_TEST_STORE=URL, the tests of every area keep their store there."""

import secrets
import traceback
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from sqlalchemy import func, inspect, select

from reservoir.access.principal import OWNER
from reservoir.access.tokens import add_token, list_tokens, principal_of
from reservoir.access.users import add_user, list_users, principal_named
from reservoir.errors import NotFound, ReservoirError, Unavailable
from reservoir.jobs.history import store as history
from reservoir.lineage import Edge, Node, all_edges, record, upstream
from reservoir.store import postgresql
from reservoir.store.database import reading, transaction, vacuum
from reservoir.store.tables import job_agendas, job_logs, metadata, users
from reservoir_deploy.backup.restoring import restore
from reservoir_deploy.backup.saving import back_up
from reservoir_deploy.scaffold import init_project
from store_support import record_in_processes, with_store
from support import free_port


@pytest.fixture
def database(postgres):
    """It sorts and folds by English rules, as most do."""
    name = f"db_{secrets.token_hex(4)}"
    postgres.admin.run(f"CREATE DATABASE {name} TEMPLATE template0 LOCALE_PROVIDER icu ICU_LOCALE 'en'")
    yield replace(postgres.admin, name=name)
    postgres.admin.run(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture
def project(offline_project, database):
    return with_store(offline_project, database.url)


def names(project):
    return [user.name for user in list_users(project)]


def test_first_users_migrate_once_and_leave_other_tables_alone(project, database):
    database.run("CREATE TABLE users (theirs int)", "CREATE TABLE alembic_version (version_num text)")

    assert sorted(record_in_processes(project, "abc")) == [False, False, True]

    assert [edge.source.name for edge in upstream(project, Node("table", "t"))] == ["a", "b", "c"]
    with reading(project) as connection:
        for name, table in metadata.tables.items():
            found = inspect(connection).get_columns(name, "reservoir")
            assert [(each["name"], each["nullable"]) for each in found] == [
                (c.name, c.nullable) for c in table.c
            ]
    assert not (project.root / "data" / "state.db").exists()


def test_writers_take_turns_and_a_reader_sees_one_state(project, database):
    database.run(f"ALTER DATABASE {database.name} SET default_transaction_isolation = 'repeatable read'")
    count = select(func.count()).select_from(job_agendas)

    def add_next(_):
        with transaction(project) as connection:
            connection.execute(job_agendas.insert().values(job=str(connection.scalar(count)), agenda=""))

    add_next(0)
    with reading(project) as earlier, ThreadPoolExecutor(4) as threads:
        list(threads.map(add_next, range(20)))
        assert earlier.scalar(count) == 1
    with reading(project) as later:
        assert later.scalar(count) == 21


def test_text_numbers_case_and_order_are_as_in_sqlite(project, database):
    odd, long = "a\0b\uffff0 %s :x 🙂", Node("file", secrets.token_hex(4000))
    for name in ("bob", "Zoe", "Éva", "ada"):
        add_user(project, OWNER, name, email=f"{name}@Example.org")
    add_token(project, OWNER, "ada", odd, lasts=50 * 366 * 86400)
    for _ in range(2):
        record(project, long, Node("table", odd))
    history.note(project, "j", "first")
    database.run("SELECT setval('reservoir.job_logs_id_seq', 2147483647)")
    history.note(project, "j", odd)
    vacuum(project)

    assert names(project) == ["Zoe", "ada", "bob", "Éva"]
    assert [token.label for token in list_tokens(project, OWNER, "ada")] == ["first", odd]
    assert upstream(project, Node("table", odd)) == [Edge(long, Node("table", odd))]
    assert [line.text for line in history.lines_of(project, "j", 5)] == ["first", odd]
    assert history.runs_of(project, "j", 1, 2**62) == []
    with pytest.raises(NotFound):
        principal_named(project, "ada\0")
    for name, email in [("ZOE", None), ("Éva", None), ("new", "Éva@example.ORG")]:
        with pytest.raises(ReservoirError, match="already"):
            add_user(project, OWNER, name, email=email)


def test_a_pooled_connection_outlives_the_loss_of_its_session(project, database):
    add_user(project, OWNER, "ada")

    database.run(
        "SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity "
        "WHERE datname = current_database() AND application_name = 'reservoir'"
    )

    assert names(project) == ["ada"]


def test_a_writer_that_waits_too_long_is_told_so(project, monkeypatch):
    add_user(project, OWNER, "ada")
    with transaction(project):
        monkeypatch.setattr(postgresql, "_WRITING", postgresql._WRITING.replace("'30s'", "'10ms'"))
        assert names(project) == ["ada"]
        with pytest.raises(Unavailable, match="End the session that holds it"):
            add_user(project, OWNER, "bob")


@pytest.mark.parametrize(
    ("url", "kind", "told"),
    [
        ("postgresql://admin:{secret}@127.0.0.1:{closed}/db", Unavailable, "Check that the server runs"),
        ("postgres://admin@127.0.0.1:{closed}/db?password={secret}", Unavailable, "refused"),
        ("postgresql://admin:{secret}@127.0.0.1:{port}/postgres", ReservoirError, "authentication failed"),
        ("postgresql://admin:a@{secret}@127.0.0.1:{port}/postgres", ReservoirError, "write %40"),
        ("postgresql://admin:{secret}/postgres", ReservoirError, "must have the form"),
        ("mysql://admin:{secret}@127.0.0.1:{closed}/db", ReservoirError, "must have the form"),
    ],
)
def test_a_bad_url_is_explained_without_its_password(offline_project, postgres, url, kind, told):
    secret = "x" + secrets.token_hex(8)
    project = with_store(offline_project, url.format(secret=secret, closed=free_port(), port=postgres.port))

    with pytest.raises(ReservoirError, match=told) as raised:
        list_users(project)

    assert raised.type is kind
    assert secret not in "".join(traceback.format_exception(raised.value))


def test_another_projects_store_and_a_newer_one_are_refused(project, database, tmp_path):
    add_user(project, OWNER, "ada")
    other = with_store(init_project(tmp_path / "other"), database.url)

    for use in (list_users, lambda other: add_user(other, OWNER, "eve")):
        with pytest.raises(ReservoirError, match=f"belongs to project {project.name}"):
            use(other)
    database.run("UPDATE reservoir.alembic_version SET version_num = '9999'")
    with pytest.raises(ReservoirError, match=r"newer Reservoir.* 9999"):
        list_users(project)


def test_a_store_moves_there_and_back_and_never_starts_empty(offline_project, database, postgres, tmp_path):
    token, file = add_user(offline_project, OWNER, "ada"), tmp_path / "backup.zip"
    history.note(offline_project, "j", "one\0")
    record(offline_project, Node("file", "a"), Node("table", "t"))

    project = with_store(offline_project, database.url)
    with pytest.raises(ReservoirError, match=r"are in .*state\.db\. To move them"):
        list_users(project)
    back_up(project, file)
    assert not restore(project.root, file, only="store").done
    assert restore(project.root, file, only="store", overwrite=True).done
    assert principal_of(project, token).name == "ada"
    history.note(project, "j", "two")
    back_up(project, file)

    with pytest.raises(ReservoirError, match="holds no store, but this project has kept one"):
        list_users(with_store(project, postgres.admin.url))
    with pytest.raises(ReservoirError, match=r"`store\.url` is not set"):
        list_users(project := with_store(project, None))
    assert restore(project.root, file, only="store").done
    assert (names(project), len(all_edges(project))) == (["ada"], 1)
    with reading(project) as connection:
        assert connection.scalars(select(job_logs.c.text).order_by("id")).all() == ["one\0", "two"]
        assert connection.scalar(select(users.c.admin)) is False
