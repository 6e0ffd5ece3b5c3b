"""What a job's steps leave in its tables."""

import random
import time
from collections import Counter
from datetime import UTC, datetime

import duckdb
import pyarrow as pa
import pytest
from deltalake import DeltaTable

from jobs_support import Heard, fail, fill, rows, staged, succeed, write_job
from reservoir.access.principal import OWNER
from reservoir.jobs.runner import run_job
from reservoir.jobs.runs import Occasion
from reservoir.jobs.tables import write_rows
from reservoir.lake import table as lake_table
from reservoir.lake.facts import Facts
from reservoir.lake.table import Superseded
from reservoir.query.engine import connect
from reservoir.upkeep.compaction import compact
from reservoir.upkeep.history import table_history
from reservoir.upkeep.reports import show_table
from reservoir.upkeep.verify import verify
from reservoir_deploy.scaffold import init_project


@pytest.fixture
def project(offline_project):
    return offline_project


def into(project, sql, more="", table="out"):
    return write_job(project, f"steps:\n  result:\n    sql: |-\n      {sql}\n    into: {table}\n    {more}")


def day(number, days=1):
    period = datetime(2024, 1, number, tzinfo=UTC), datetime(2024, 1, number + days, tzinfo=UTC)
    return Occasion("a test", None, period)


def test_sql_and_python_steps_publish_in_the_order_of_their_names(project):
    fill(project, "flights", carrier=["a", "a", "b", "c"], delay=[70, 80, 90, 5])
    job = write_job(
        project,
        """
        steps:
          by_carrier:
            sql: select carrier, count(*) as n from late group by 1 order by 1 desc;
            checks: [{unique: carrier}, {not_null: n}]
            into: late_by_carrier
          scored: {python: code.py:score, input: late, into: scored}
          late: {sql: select * from flights where delay > 60}
        """,
        """
        import pyarrow.compute as pc
        def score(batch):
            return batch.append_column("score", pc.multiply(batch["delay"], 2))
        """,
    )

    run = succeed(project, job)

    assert project.sql("FROM late_by_carrier").to_pydict() == {"carrier": ["b", "a"], "n": [1, 2]}
    assert rows(project, "scored") == [("a", 70, 140), ("a", 80, 160), ("b", 90, 180)]
    assert {name: (step.rows, list(step.read), step.wrote) for name, step in run.steps.items()} == {
        "late": (3, ["flights"], []),
        "by_carrier": (2, [], ["late_by_carrier"]),
        "scored": (3, [], ["scored"]),
    }
    assert staged(project) == []
    assert succeed(project, job).number == 2


EVERY_TYPE = """select 1::int i, 2::tinyint ti, 10::hugeint ** 1 as d, 12345678901234567890123::hugeint h,
 18446744073709551615::ubigint ub, 1.5::decimal(5,2) de, 1.1::float f, 'nan'::double nan, true b,
 '00000000-0000-4000-8000-000000000001'::uuid u, '{"a": 1}'::json j, time '01:02:03.000004' t,
 interval 1 month + interval 2 day + interval 3 microsecond iv, timestamp '2020-01-01 01:02:03.000004' ts,
 'infinity'::timestamp forever, timestamptz '2020-01-01 00:00+02' tz, date '0001-01-01' dt,
 'a'::enum('a', 'b') e, [1, 2]::int[2] arr, {a: 1, "b c": [1.5], t: time '01:00'} s, map {'a': [1]} m,
 '\\x00\\xff'::blob bl, timestamp_ns '2020-01-01 00:00:00.000000001' ns, timestamp_s '2020-01-01' tss,
 '101'::bit bt, null::varchar nothing, 1 as "a b.c=""d", 2 as file_row_number, 3 as "Ünï" """.replace(
    "\n", ""
)


def test_every_type_comes_back_as_the_sql_gave_it_also_through_a_step_and_compaction(project):
    job = write_job(
        project,
        f"steps:\n  a:\n    sql: |-\n      {EVERY_TYPE}\n  b: {{sql: from a, into: out, mode: append}}",
    )
    told = "SELECT typeof(COLUMNS(*)), COLUMNS(*)::VARCHAR FROM ({}) LIMIT 1"
    with duckdb.connect() as plain:
        plain.execute("SET TimeZone = 'UTC'")
        expected, names = plain.sql(told.format(EVERY_TYPE)).fetchall(), plain.sql(EVERY_TYPE).columns

    succeed(project, job), succeed(project, job)
    before = rows(project, told.format("FROM out"))
    assert compact(project.lake.table("out"), time.time(), thorough=True).files_removed == 2

    assert before == rows(project, told.format("FROM out")) == expected
    assert project.sql("FROM out LIMIT 0").column_names == names
    assert not verify(project, "out").faults
    assert len(DeltaTable(project.lake.table("out").folder.uri).to_pyarrow_dataset().to_table()) == 2


def test_a_replace_shows_exactly_its_new_columns_and_time_travel_the_old(project):
    succeed(project, into(project, "select 1 as a, 'x' as b"))
    version = project.lake.existing("out").version
    succeed(project, into(project, "select 2.5::double as c, 'one' as a"))

    assert project.sql("FROM out").to_pylist() == [{"c": 2.5, "a": "one"}]
    assert project.sql(f"FROM out AT (VERSION => {version})").to_pylist() == [{"a": 1, "b": "x"}]
    assert [(c.name, c.type) for c in show_table(project, "out").columns] == [
        ("c", "DOUBLE"),
        ("a", "VARCHAR"),
    ]
    assert table_history(project, "out", 1)[0].note == "run 2 replaced the rows with 1 rows from step result"
    outside = DeltaTable(project.lake.table("out").folder.uri).to_pyarrow_dataset().to_table()
    assert [name for name in outside.column_names if name[0] != "_"] == ["c", "a"]


def test_an_empty_result_empties_the_table(project):
    succeed(project, into(project, "select 1 as a"))
    succeed(project, into(project, "select 1 as b where false"))

    assert project.sql("FROM out").to_pydict() == {"b": []}


def test_an_append_adds_and_widens_columns_but_refuses_another_type(project):
    succeed(project, into(project, "select 1::int a, null as n, 1.5 as d, 'x' as gone", "mode: append"))
    succeed(
        project, into(project, "select 5000000000 A, 'now' as n, 100.25 as d, true as new", "mode: append")
    )

    assert rows(project, "select a, n, d::varchar, gone, new from out") == [
        (1, None, "1.50", "x", None),
        (5000000000, "now", "100.25", None, True),
    ]
    assert not verify(project, "out").faults
    for value, kind in [("'text'", "VARCHAR"), ("0.5::double", "DOUBLE")]:
        run = fail(project, into(project, f"select {value} as a", "mode: append"))
        assert f"Column `a` is {kind}, but it is BIGINT in its table" in run.error


def test_a_merge_replaces_rows_by_key_and_null_is_a_key(project):
    merge = "mode: merge\n    key: [k, J]"
    succeed(
        project, into(project, "from (values (1, 1, 'a'), (null, 1, 'b'), (2, 1, 'c')) t(k, j, v)", merge)
    )
    succeed(
        project, into(project, "from (values (1, 1, 'A'), (null, 1, 'B'), (1, 2, 'D')) t(k, j, v)", merge)
    )
    run = fail(project, into(project, "from (values (null, 1, 'x'), (null, 1, 'y')) t(k, j, v)", merge))

    assert rows(project, "out") == [(1, 1, "A"), (1, 2, "D"), (2, 1, "c"), (None, 1, "B")]
    assert "one row for each key" in run.error and "k = null, j = 1" in run.error
    assert not verify(project, "out").faults


def test_a_jobs_own_table_reads_as_before_the_run_and_starts_empty(project):
    counting = "select coalesce(max(n), 0) + 1 as n from out"
    assert "give that step `columns`" in fail(project, into(project, counting)).error

    job = into(project, counting, "columns: {n: smallint}\n    mode: append")
    succeed(project, job), succeed(project, job)

    assert rows(project, "select n, typeof(n) from out") == [(1, "SMALLINT"), (2, "SMALLINT")]


def test_a_star_passes_on_only_the_system_columns_that_a_step_selects(project):
    fill(project, "t", a=[1, 1])
    job = write_job(
        project,
        """
        steps:
          once: {sql: select distinct * from t, into: once}
          alive: {sql: select * from t where not _deleted, into: alive}
          every: {sql: select * from t}
          beside: {sql: "select *, 2 as _offset_ms from every", into: beside}
          last: {sql: "select a, _offset from every order by _offset desc limit 1", into: last}
        """,
    )
    succeed(project, job), succeed(project, job)

    assert project.sql("FROM once").to_pylist() == [{"a": 1}]
    assert project.sql("FROM beside").column_names == ["a", "_offset_ms"]
    assert project.sql("FROM alive").to_pydict() == {"a": [1, 1]}
    assert project.sql("FROM last WHERE _offset = 1").to_pylist() == [{"a": 1, "_offset": 1}]


def test_a_step_hides_a_table_from_other_steps_but_not_from_itself_or_a_view(project):
    fill(project, "t", a=[1])
    (project.root / "views/v.sql").write_text("select a from t")
    job = write_job(
        project,
        """
        steps:
          t: {sql: select a + 10 as a from t}
          cheap: {sql: select a + 100 as a from T, inline: true}
          both: {sql: "select t.a, v.a as b, cheap.a as c from t, v, cheap", into: out}
          wide: {sql: pivot t on a using count(*), into: wide}
        """,
    )
    succeed(project, job)

    assert rows(project, "out") == [(11, 1, 111)]
    assert project.sql("FROM wide").to_pylist() == [{"11": 1}]


@pytest.mark.parametrize("mode", ["replace", "append"])
@pytest.mark.parametrize("more", ["", "event_time: at\n    partition: day"])
def test_a_period_replaces_only_its_own_rows_also_after_compaction(project, mode, more):
    def at(*days):
        return [datetime(2024, 1, number, 12, tzinfo=UTC) for number in days]

    fill(project, "t", at=at(1, 2, 2, 3), n=[1, 2, 3, 4])
    job = write_job(
        project,
        'steps:\n  of_day: {sql: \'from t where "at" >= $period_start and "at" < $period_end\'}\n'
        f"  result:\n    sql: from of_day\n    into: out\n    mode: {mode}\n    {more}",
    )
    for number in (1, 2, 3):
        succeed(project, job, day(number))
    compact(project.lake.table("out"), time.time(), thorough=True)
    fill(project, "t", at=at(2, 3), n=[5, 6])

    succeed(project, job, day(2))
    assert rows(project, "select n from out") == [(1,), (2,), (3,), (4,), (5,)]
    succeed(project, job, day(2, days=2))
    assert rows(project, "select n from out") == [(1,), (2,), (3,), (4,), (5,), (6,)]
    assert not verify(project, "out").faults
    assert len(show_table(project, "out").periods) == (3 if more else 1)
    assert "this run has no period" in fail(project, job).error


def test_an_occasion_is_served_once(project):
    job = into(project, "select 1 as a", "mode: append")

    states = [run_job(project, job, Occasion("cron", key)).state for key in ("a", "b", "a", "b")]

    assert states == ["succeeded", "succeeded", "skipped", "skipped"]
    assert len(rows(project, "out")) == 2


def test_a_table_has_one_writer(project):
    fill(project, "t", a=[1])
    (project.root / "views/v.sql").write_text("select 1")
    succeed(project, into(project, "select 1 as a"))
    other = write_job(project, "steps:\n  a: {sql: select 2 as a, into: out}", name="other")

    assert "jobs/other.yml:2: Table out is written by job job" in fail(project, other).error
    assert "written by load" in fail(project, into(project, "select 1", table="t")).error
    assert "views/v.sql defines a view" in fail(project, into(project, "select 1", table="v")).error


@pytest.mark.parametrize("loser", ["run", "compaction"])
@pytest.mark.parametrize(
    ("sql", "more", "expected"),
    [
        ("select 1 k, 'new' v", "", [(1, "new")]),
        ("select 'other' w", "", [("other",)]),
        ("select 1 k, 'new' v", "mode: merge\n    key: k", [(1, "new"), (2, "old")]),
        ("select 1 k, 5 w", "mode: merge\n    key: k", [(1, None, 5), (2, "old", None)]),
        ("select 3 k, 5 w", "mode: append", [(1, "old", None), (2, "old", None), (3, None, 5)]),
    ],
)
def test_compaction_that_races_a_publish_changes_no_row(project, monkeypatch, loser, sql, more, expected):
    for key in (1, 2):
        succeed(project, into(project, f"select {key} k, 'old' v", "mode: append"))
    actions = {
        "run": lambda: succeed(project, into(project, sql, more)),
        "compaction": lambda: compact(project.lake.table("out"), time.time(), thorough=True),
    }
    first, real = actions.pop(loser), lake_table._publish

    def overtaken(handle, commit):
        """The rival commits after the loser has checked the table, and before Delta does."""
        if commit.add and actions:
            actions.popitem()[1]()
        real(handle, commit)

    monkeypatch.setattr(lake_table, "_publish", overtaken)
    first()

    assert (actions, rows(project, "out")) == ({}, expected)


def test_any_series_of_writes_gives_the_table_that_a_list_would_be(project):
    print("Seed", seed := 11)
    chance, model = random.Random(seed), []
    for number in range(20):
        mode = chance.choice(["replace", "append", "append", "merge", "merge", "merge"])
        keys = chance.sample([None, *range(5)], chance.randint(0, 3))
        given = f"[{', '.join('null' if key is None else str(key) for key in keys)}]::int[]"
        more = f"mode: {mode}" + "\n    key: k" * (mode == "merge")
        succeed(project, into(project, f"select {number} as v, unnest({given}) as k", more))
        if chance.random() < 0.3:
            compact(project.lake.table("out"), time.time(), thorough=True)

        model = [row for row in model if mode == "append" or (mode == "merge" and row[1] not in keys)]
        model += [(number, key) for key in keys]
        assert Counter(rows(project, "out")) == Counter(model)
    assert not verify(project, "out").faults


def test_the_vault_reads_a_jobs_table(project):
    from reservoir_datavault.build import build

    (project.root / "vault/model.yml").write_text("hubs:\n  thing: {key: k, from: out, materialize: true}")
    job = into(project, "select count(*)::int as k from out", "mode: append\n    columns: {k: int}")
    actions = []
    for _ in range(2):
        succeed(project, job)
        actions += [built.action for built in build(project)]

    assert actions == ["built", "updated"]
    assert rows(project, "select k from hub_thing where k is not null") == [(0,), (1,)]


def test_a_batch_is_written_with_marks_only_while_those_are_as_expected(project):
    with connect(project, OWNER) as database:

        def write(values, before):
            batch, marks = pa.table({"k": [1], "v": values}), {"at": (before or 0) + 1}
            options = {"mode": "merge", "key": ("k",), "expect": {"at": before}, "marks": marks}
            write_rows(project, database, "out", Facts("job stream"), batch, **options)

        write(["a"], None), write(["b"], 1)
        with pytest.raises(Superseded):
            write(["c"], 1)

    assert rows(project, "out") == [(1, "b")]


def test_an_incremental_step_reads_each_row_once(project):
    (project.root / "views/v.sql").write_text("select * from t where a < 100")
    first = write_job(project, "steps:\n  a: {sql: from v, incremental: t, into: out, mode: append}")
    second = write_job(
        project, "steps:\n  a: {sql: from out, incremental: out, into: on_, mode: append}", name="b"
    )
    counts = []
    for values in ([1, 2], [3, 100], [], [4]):
        if values:
            fill(project, "t", a=values)
        for table in ("t", "out"):
            compact(project.lake.table(table), time.time(), thorough=True)
        counts.append([succeed(project, job).steps["a"].rows for job in (first, second)])

    assert counts == [[2, 2], [1, 1], [0, 0], [1, 1]]
    assert rows(project, "out") == rows(project, "on_") == [(1,), (2,), (3,), (4,)]


def test_rows_that_replace_a_sources_old_ones_are_new(project):
    job = into(project, "from t", "incremental: [t]\n    mode: merge\n    key: k")
    fill(project, "t", name="file", k=[1, 2], v=["a", "b"])
    succeed(project, job)
    fill(project, "t", name="file", on_change="replace", k=[1], v=["A"])

    succeed(project, job, watcher=(heard := Heard()))

    assert rows(project, "out") == [(1, "A"), (2, "b")]
    assert heard.lines == ["2 rows that earlier runs read have left t. What was made from them stays."]


def test_a_table_that_joins_an_incremental_step_late_misses_no_rows(project):
    def job(mode, more=""):
        key = ", key: a" if mode == "merge" else ""
        step = f"new: {{sql: from t, incremental: t, into: {mode}, mode: {mode}{key}}}"
        return write_job(project, f"steps:\n  {step}\n  {more}", name=mode)

    fill(project, "t", a=[1])
    succeed(project, job("append")), succeed(project, job("merge"))
    fill(project, "t", a=[2])
    late = "late: {sql: from new, into: late, mode: append}"

    assert "Table late lacks rows of t that table append has had" in fail(project, job("append", late)).error
    succeed(project, job("merge", late))
    assert rows(project, "late") == rows(project, '"merge"') == [(1,), (2,)]


def test_a_step_that_becomes_incremental_does_not_append_its_history_again(project):
    fill(project, "t", a=[1])
    succeed(project, into(project, "from t"))

    assert (
        "filled without `incremental`"
        in fail(project, into(project, "from t", "incremental: t\n    mode: append")).error
    )


def test_steps_read_the_vaults_views_in_a_folder_of_any_name(tmp_path):
    project = init_project(tmp_path / "it's [a=1] *é")
    fill(project, "t", k=[1], v=["a"]), fill(project, "t", k=[2], v=["b"])
    model = "hubs: {thing: {key: k, from: t}}\nsatellites: {look: {of: thing, from: t, columns: [v]}}"
    (project.root / "vault/model.yml").write_text(model)
    sql = "select k, v from hub_thing join sat_look_as_of(now()) using (thing_hk) where k is not null"
    job = write_job(
        project,
        f"steps:\n  a:\n    sql: {sql}\n  b: {{sql: from a, into: out, mode: merge, key: k}}",
        name="Näme %20",
    )

    succeed(project, job), succeed(project, job)

    assert rows(project, "out") == [(1, "a"), (2, "b")]


def test_a_query_of_very_many_parts_runs(project):
    fill(project, "t", a=[1])

    succeed(project, into(project, f"select {' + '.join(['a'] * 400)} from t"))

    assert rows(project, "out") == [(400,)]
