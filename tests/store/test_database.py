import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import inspect

from reservoir.errors import ReservoirError
from reservoir.lineage import Node, upstream
from reservoir.store.database import local_store, transaction
from reservoir.store.tables import REVISION, metadata
from store_support import record_in_processes


def test_of_processes_that_open_a_new_store_together_only_one_migrates(offline_project):
    assert sorted(record_in_processes(offline_project, "abc")) == [False, False, True]
    assert [edge.source.name for edge in upstream(offline_project, Node("table", "t"))] == ["a", "b", "c"]


def test_the_migrations_end_at_the_declared_revision_and_tables(offline_project):
    with transaction(offline_project) as connection:
        context = MigrationContext.configure(connection)
        assert context.get_current_revision() == REVISION
        assert compare_metadata(context, metadata) == []


def test_an_interrupted_migration_leaves_nothing_behind(offline_project):
    with pytest.raises(KeyboardInterrupt), transaction(offline_project):
        raise KeyboardInterrupt

    with local_store(offline_project).begun(writing=False) as connection:
        assert inspect(connection).get_table_names() == []
    assert upstream(offline_project, Node("table", "t")) == []


def test_a_store_from_a_newer_release_is_refused(offline_project):
    with transaction(offline_project) as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")

    with pytest.raises(ReservoirError, match=r"state\.db was written by a newer Reservoir.* 9999"):
        upstream(offline_project, Node("table", "t"))


def test_a_damaged_store_is_named_and_left_alone(offline_project):
    path = offline_project.state.folder() / "state.db"
    path.write_text("not a database" * 100)

    with pytest.raises(ReservoirError, match=r"state\.db: file is not a database"):
        upstream(offline_project, Node("table", "t"))
    assert path.read_text() == "not a database" * 100
