"""Queries, jobs and vault builds on a master with two workers, mostly through Spark Connect."""

import json
import os
from pathlib import Path

import pyarrow as pa
import pytest
from benchmarks.tpch import QUERIES, load_tpch

from jobs_support import rows, succeed, write_job
from remote_lakes import RemoteLake, refusal
from reservoir.access.principal import OWNER
from reservoir.errors import ReservoirError
from reservoir.query.engine import connect
from reservoir.query.relations import Relations
from reservoir.spark.engine import collect, each_partition
from spark_cases import SCALARS
from spark_servers import APPLICATION, SparkServers
from spark_support import assert_like_duckdb, assert_same, awkward_tables, with_spark
from support import run_cli
from vaults import actions, assert_served_by_its_table, day, load_rows, write_model

JOB = """
engine: ENGINE
steps:
  means: {sql: "select id % 7 as n, avg(id) as mean from things group by 1"}
  doubled: {python: "code.py:twice", input: means, into: by_ENGINE}
"""
CODE = """
import os, beside
def twice(batch):
    return batch.append_column("pid", [os.getpid()] * len(batch)).take([*range(len(batch))] * beside.TIMES)
"""
MODEL = """
hubs:
  thing: {key: id, from: things, materialize: true}
satellites:
  state: {of: thing, from: things, columns: [value], effective: at, materialize: true}
"""
pytestmark = pytest.mark.timeout(900)  # the first test also waits for six JVMs


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    with SparkServers(tmp_path_factory.mktemp("spark")) as started:
        yield started


@pytest.fixture
def connected(servers):
    """Gives a project whose every query, however small, is cut into two parts."""
    return lambda project: with_spark(project, remote=servers.remote, partition_size=1, max_partitions=2)


@pytest.fixture
def project(connected, offline_project):
    return connected(offline_project)


def assert_both_agree(project, sql):
    assert_same(
        project.sql(sql, engine="spark", committed=True), project.sql(sql, committed=True), "order by" in sql
    )


def things(ids, value="A", time=5):
    return [{"id": id, "value": value, "at": day(time)} for id in ids]


def test_awkward_values_cross_the_cluster_unchanged(project, tmp_path):
    with awkward_tables(project, tmp_path) as relations:
        assert_like_duckdb(
            relations, f"SELECT {', '.join(SCALARS)} FROM (FROM t UNION ALL FROM held) ORDER BY id;"
        )
        assert_like_duckdb(relations, "SELECT t.id, x FROM t FULL JOIN u USING (k), unnest(u.l) z(x)")


def test_tpch_queries_agree(project, tmp_path):
    load_tpch(project, tmp_path / "tpch", 0.01)
    for number in (1, 15):
        assert_both_agree(project, QUERIES[number - 1])


def test_the_workers_shuffle_and_consume_more_data_than_the_driver_takes(project):
    big = pa.table({"id": range(20_000), "noise": [os.urandom(500) for _ in range(20_000)]})
    load_rows(project, "big", big)
    select = "SELECT id, b.noise FROM big a JOIN big b USING (id) ORDER BY id"

    def summary(batches):
        found = pa.Table.from_batches(batches)
        return str(Path.cwd()), found.schema, found["id"][0].as_py(), len(found), found.nbytes

    with connect(project, OWNER) as database:
        relations = Relations(project, database, committed=True, prune=False)
        folders, schemas, firsts, counts, sizes = zip(
            *each_partition(relations, select, summary), strict=True
        )
        with pytest.raises(ReservoirError, match=r"larger than `spark\.driver\.maxResultSize`"):
            collect(relations, "FROM big")

    assert sum(counts) == 20_000 and sum(sizes) > 10_000_000
    assert firsts == (0, counts[0])
    assert schemas == (big.schema, big.schema)
    assert all("/worker" in folder for folder in folders)


def test_an_executors_failure_is_raised_as_it_was(project, tmp_path):
    class Odd(ReservoirError):
        def __init__(self, first, second):
            super().__init__(f"{first} and {second}")

    def fail(batches):
        raise Odd(1, 2)

    load_rows(project, "things", things(range(9)))
    with pytest.raises(ReservoirError, match="Could not convert string 'A' to INT32"):
        project.sql("SELECT value::INTEGER, count(*) FROM things GROUP BY 1", engine="spark", committed=True)
    with connect(project, OWNER) as database, pytest.raises(Odd, match="1 and 2"):
        each_partition(Relations(project, database, committed=True, prune=False), "SELECT 1", fail)


def test_either_engine_continues_the_others_vault_build(project):
    write_model(project, MODEL)
    rounds = [("spark", "built"), ("duckdb", "updated"), ("spark", "updated")]
    for number, (engine, action) in enumerate(rounds):
        load_rows(project, "things", things(range(number, 50), "AB"[number % 2], time=[5, 1, 3][number]))
        assert set(actions(project, engine=engine).values()) == {action}
        assert number or len(project.lake.existing("sat_state").files) == 2
        assert_served_by_its_table(project, "sat_state")
        assert_served_by_its_table(project, "hub_thing")


@pytest.mark.parametrize("store", ["hdfs", "s3"])
def test_executors_read_and_write_a_remote_lake_themselves(connected, request, tmp_path, store):
    project = connected(RemoteLake.on(request.getfixturevalue(store)).project(tmp_path))
    write_model(project, MODEL)
    load_rows(project, "things", things(range(30)))

    assert actions(project, "hub_thing", engine="spark") == {"hub_thing": "built"}
    found = project.sql("SELECT id FROM hub_thing WHERE id >= 0", engine="spark", committed=True)

    assert sorted(found["id"].to_pylist()) == list(range(30))
    assert not list(project.state.folder("cache").iterdir())


def test_the_command_line_runs_on_a_master(servers, offline_project):
    options = "".join(f"{json.dumps(key)} = {json.dumps(value)}\n" for key, value in APPLICATION.items())
    with (offline_project.root / "reservoir.toml").open("a") as file:
        file.write(
            f'[spark]\nmaster = "{servers.master}"\npartition_size = "1KB"\n[spark.options]\n{options}'
        )
    write_model(offline_project, MODEL)
    load_rows(offline_project, "things", things(range(30)))

    done = run_cli(offline_project.root, "vault", "build", "hub_thing", "--engine", "spark", "--json")

    assert [(one["action"], one["rows_written"]) for one in json.loads(done.stdout)] == [("built", 30)]
    assert_served_by_its_table(offline_project, "hub_thing")


def test_a_wrong_token_is_refused_and_not_shown(servers, offline_project):
    remote = servers.remote.replace(servers.token, "not-the-token")
    line = refusal(
        offline_project, "query", "select 1", "--engine", "spark", env={"RESERVOIR_SPARK_REMOTE": remote}
    )

    assert "Spark at localhost:" in line and "not-the-token" not in line


def test_sql_and_python_steps_of_a_job_give_the_same_tables(project):
    load_rows(project, "things", things(range(40)))
    jobs = [write_job(project, JOB.replace("ENGINE", each), CODE, each) for each in ("duckdb", "spark")]
    (project.root / "jobs" / "beside.py").write_text("TIMES = 2")
    for job in jobs:
        succeed(project, job)

    assert (os.getpid(),) not in rows(project, "select pid from by_spark")
    assert_same(
        *(project.sql(f"SELECT n, mean FROM by_{engine}", committed=True) for engine in ("spark", "duckdb"))
    )
