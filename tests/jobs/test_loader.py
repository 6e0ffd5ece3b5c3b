"""Reading job files."""

import re
from pathlib import Path

import pytest

from jobs_support import write_job
from reservoir.errors import ReservoirError
from reservoir.jobs.kinds.python import KIND
from reservoir.jobs.loader import JOB_KEYS, RESOURCE_KEYS, find_job, parse_job, require_own_tables
from reservoir.jobs.overview import summaries
from reservoir.jobs.step_reader import CHECK_KEYS, STEP_KEYS
from reservoir.plugins import plugins

MANUAL = (Path(__file__).parents[2] / "docs/jobs.md").read_text()


@pytest.mark.parametrize(
    ("steps", "line", "said"),
    [
        ("a: {sql: from b}\nb: {sql: from c}\nc: {sql: from a}", 2, "in a circle: a -> b -> c -> a"),
        ("a: {sql: select 1, into: t}\nb: {sql: select 2, into: t}", 3, "`a` and `b` both write table t"),
        ("a: {sql: select 1}\nA: {sql: select 1}", 3, "Two steps are named `a`"),
        ("a: {sqll: select 1}", 2, "Did you mean `sql`?"),
        ("a: {sql: select 1, python: x.py:f}", 2, "both `sql` and `python`"),
        ("a:\n  sql: select 1\n  intoo: t", 4, "Did you mean `into`?"),
        ("a: {sql: selec 1}", 2, "not valid SQL"),
        ("a: {sql: drop table t}", 2, "one SELECT statement"),
        ("a: {sql: select 1; select 2}", 2, "one SELECT statement"),
        ("a: {sql: select $day}", 2, "no parameter $day"),
        ("a: {sql: select 1, into: Big}", 2, "not a table name"),
        ("a: {sql: select 1, into: t, mode: merge}", 2, "needs `key`"),
        ("a: {sql: select 1, into: t, key: k}", 2, "`key` is for `mode: merge`"),
        ("a: {sql: select 1, mode: append}", 2, "Add `into`"),
        ("a: {sql: select 1, into: {topic: t}}", 2, "Add `when: streaming`"),
        ("a: {sql: select 1, columns: {n: integr}}", 2, "`integr` is not a SQL type"),
        ("a: {sql: from flights, expects: {flight: {n: int}}}", 2, "Did you mean `flights`?"),
        ("a: {sql: from t, expects: {t: [n]}}", 2, "Write `expects` as"),
        ("a: {sql: 'from t, u', incremental: true}", 2, "Name the tables"),
        ("a: {load: {source: a.csv, table: t}}", 2, "with one value, and `table` beside it"),
        ("a: {sql: select 1, into: t, checks: [{sql: from t}]}", 2, "Read step `a`"),
        ("a: {sql: select 1, checks: [unique]}", 2, "Write a check as"),
        ("a: {sql: select 1, checks: [{sql: n >}]}", 2, "not valid SQL"),
        ("a: {sql: select 1, inline: true, into: t}", 2, "cannot have `into`"),
        ("a: {python: none.py:f, input: t}", 2, "none.py: No such file"),
        ("a: {python: none.py, input: t}", 2, "names no function"),
        ("a: {sql: from t, incremental: t}\nb: {sql: from a, into: u}", 3, "would replace u with just those"),
        ("a: {sql: from t where d > $period_start, incremental: t, into: u, mode: append}", 2, "lose rows"),
    ],
)
def test_a_mistake_names_its_file_and_line(tmp_path, steps, line, said):
    content = "steps:\n" + "".join(f"  {each}\n" for each in steps.splitlines())
    with pytest.raises(ReservoirError) as raised:
        parse_job(content.encode(), tmp_path / "jobs/bad.yml")

    assert str(raised.value).startswith(f"jobs/bad.yml:{line}: ")
    assert said in str(raised.value)


def test_a_step_with_one_input_need_not_name_it_again(tmp_path):
    job = parse_job(b"steps: {a: {sql: from T, incremental: true, expects: {n: int}}}", tmp_path / "j.yml")

    assert (job.steps["a"].incremental, job.steps["a"].expects) == (("t",), {"t": {"n": "int"}})


@pytest.mark.parametrize(
    ("sql", "names"),
    [
        ("with a as (from a join B using (k)), c as (from a) from c, d", {"a", "b", "d"}),
        ("with recursive r as (from a union all from r) from r", {"a"}),
        ("select (select 1 from a), 'from b; $c' from (with a as (select 1) from a) -- from c", {"a"}),
        ("from a at (version => 1), range(3)", set()),
        ("pivot a on k using sum(n)", {"a"}),
    ],
)
def test_a_step_reads_the_names_that_its_sql_does_not_define(tmp_path, sql, names):
    job = parse_job(f"steps:\n  s:\n    sql: |\n      {sql}".encode(), tmp_path / "job.yml")

    assert set(job.steps["s"].reads) == names


def test_a_job_is_found_by_name_or_path(offline_project):
    job = write_job(offline_project, "steps: {a: {sql: select 1}}", name="nightly")

    for given in ("nightly", "nightly.yml", "jobs/nightly.yml", job.path):
        assert find_job(offline_project, given).path == job.path
    with pytest.raises(ReservoirError, match="Did you mean `nightly`"):
        find_job(offline_project, "nighty")


def test_two_jobs_cannot_write_one_table(offline_project):
    jobs = [write_job(offline_project, "steps: {a: {sql: select 1, into: t}}", name=name) for name in "xy"]

    with pytest.raises(ReservoirError, match=r"jobs/y\.yml:1: Job x writes table t too"):
        require_own_tables(offline_project, jobs[1])


def test_every_key_is_documented():
    keys = [
        *JOB_KEYS,
        *RESOURCE_KEYS,
        *STEP_KEYS,
        *CHECK_KEYS,
        *KIND.required,
        *KIND.optional,
        *plugins("steps"),
    ]

    assert [key for key in keys if not re.search(rf"`{key}`|`{{{key}:", MANUAL)] == []


def test_the_manuals_jobs_load(tmp_path):
    for file in ("scoring.py", "export.py"):
        (tmp_path / file).touch()
    examples = re.findall(r"```yaml\n(.*?)```", MANUAL, re.DOTALL)

    assert [len(parse_job(text.encode(), tmp_path / "job.yml").steps) for text in examples] == [3, 1, 1]


def test_listing_the_jobs_lists_their_folder_once(offline_project, monkeypatch):
    for number in range(5):
        (offline_project.root / "jobs" / f"j{number}.yml").write_text("steps: {a: {sql: select 1}}")
    (offline_project.root / "jobs" / "j0.yaml").touch()
    listed, glob = [], Path.glob
    monkeypatch.setattr(Path, "glob", lambda *given: listed.append(given[0].name) or glob(*given))

    assert [job.state for job in summaries(offline_project)] == ["broken", *["never run"] * 4]
    assert listed.count("jobs") == 1
