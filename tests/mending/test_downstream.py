"""What was made from a table follows its deletions and rewinds."""

import pytest

from flow_support import write_flow
from jobs_support import fill, rows, write_job
from reservoir.access.principal import OWNER
from reservoir.jobs import runner
from reservoir.jobs.launch import launch
from reservoir.query.engine import run_query
from reservoir.upkeep.deleting import delete_rows, survey
from reservoir.upkeep.following import follow, followers
from reservoir.upkeep.rewinding import rewind
from reservoir.upkeep.verify import verify
from reservoir_imp.catalogue.profiles import profile_table
from topics import make_feed
from upkeep_support import report
from vaults import actions, assert_served_by_its_table, values, write_model

COPY = "steps: {{new: {{sql: 'select id from {0}', incremental: true, into: {1}, mode: append}}}}"
TOTAL = """
steps:
  total:
    sql: select sum(n)::bigint as n from (select id as n from t union all from totals)
    incremental: [t]
    columns: {n: bigint}
    into: totals
"""


@pytest.fixture
def project(offline_project):
    fill(offline_project, "t", id=[1, 2, 3])
    return offline_project


def run(project, name, text):
    job = write_job(project, text, name=name)
    assert not launch(project, job, progress=False).error
    return job


def delete(project, where, table="t"):
    return delete_rows(project, table, where, accept=True)


def is_told_stale(project, table):
    with run_query(project, f"from {table}", OWNER, committed=True) as result:
        return any("may be out of date" in text for text in result.notes)


def states(found):
    return {each.table: each.state for each in found}


def test_the_command_recomputes_views_and_jobs_all_the_way_down(project):
    run(project, "first", COPY.format("t", "a"))
    run(project, "second", COPY.format("a", "b"))
    run(project, "third", "steps: {all: {sql: 'select sum(id)::bigint from b', into: c}}")
    write_model(project, "hubs: {thing: {key: id, from: b, materialize: true}}")
    actions(project)
    command = ["delete", "t", "--where", "id = 2"]

    assert {each["state"] for each in report(project, *command)["downstream"]} == {"to recompute"}
    done = report(project, *command, "--yes")["downstream"]

    assert {each["table"]: each["state"] for each in done} == dict.fromkeys(
        ["a", "b", "c", "hub_thing"], "up to date"
    )
    assert (rows(project, "b"), rows(project, "c")) == ([(1,), (3,)], [(4,)])
    assert_served_by_its_table(project, "hub_thing")
    assert not any(is_told_stale(project, table) for table in "abc")


def test_until_a_job_has_run_queries_say_that_its_table_is_stale(project):
    first, second = (
        run(project, "first", COPY.format("t", "a")),
        run(project, "second", COPY.format("a", "b")),
    )
    delete(project, "id = 2")

    told = [[is_told_stale(project, table) for table in "ab"]]
    for job in (second, first, second):
        launch(project, job, progress=False)
        told.append([is_told_stale(project, table) for table in "ab"])

    assert told == [[True, True], [True, True], [False, True], [False, False]]
    fill(project, "t", id=[4])
    assert launch(project, first, progress=False).steps["new"].rows == 1  # it is incremental again
    assert rows(project, "a") == [(1,), (3,), (4,)]


def test_a_job_that_builds_on_its_own_table_starts_from_nothing(project):
    run(project, "job", TOTAL)
    delete(project, "id = 2")

    assert states(follow(project, "t")) == {"totals": "up to date"}
    assert rows(project, "totals") == [(4,)]


def test_an_incremental_job_also_follows_a_table_that_it_only_joins(project):
    fill(project, "names", id=[1, 2], person=["ada", "bob"])
    run(
        project,
        "job",
        """
        steps:
          named:
            sql: select id, person from t left join names using (id)
            incremental: [t]
            into: a
            mode: merge
            key: id
          other: {sql: select count(*) from t, into: counted}
        """,
    )
    delete(project, "id = 2", "names")

    assert states(follow(project, "names")) == {"a": "up to date"}
    assert rows(project, "a") == [(1, "ada"), (2, None), (3, None)]


def test_a_killed_run_that_had_read_deleted_rows_is_not_resumed(project, monkeypatch):
    job = write_job(project, COPY.format("t", "a"))

    def die(*arguments):
        raise SystemExit

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(runner, "decide", die)
        runner.run_job(project, job)
    delete(project, "id = 2")

    assert not runner.run_job(project, job).resumed
    assert rows(project, "a") == [(1,), (3,)]


def test_a_table_that_cannot_be_recomputed_is_named_and_warns_until_it_is_seen_to(project):
    job = run(project, "job", "steps: {all: {sql: 'select id from t', into: a, mode: append}}")
    delete(project, "id = 2")

    [follower] = follow(project, "t")
    assert (follower.state, "table delete a" in follower.remedy) == ("needs you", True)
    launch(project, job, progress=False)
    assert is_told_stale(project, "a")

    assert delete(project, "id = 2", "a").rows == 1
    assert (rows(project, "a"), is_told_stale(project, "a")) == ([(1,), (1,), (3,), (3,)], False)
    assert verify(project, "a").ok


@pytest.mark.filterwarnings("ignore:Table totals may be out of date")
def test_results_of_rows_that_have_expired_are_never_recomputed_away(project):
    job = run(project, "job", TOTAL)
    with survey(project, "t", "id = 1") as found:
        found.delete(expiry=True)
    assert not is_told_stale(project, "totals")

    delete(project, "id = 2")
    launch(project, job, progress=False)

    assert (rows(project, "totals"), is_told_stale(project, "totals")) == ([(6,)], True)
    assert "no longer has all the other rows" in followers(project, "t")[0].remedy


def test_views_and_jobs_notice_a_rewind_though_as_many_rows_are_back(make_project):
    feed = make_feed(make_project)
    project, table = feed.project, feed.table
    feed.send_ids([1, 2])
    feed.persist()
    write_model(project, f"hubs: {{thing: {{key: id, from: {table}, materialize: true}}}}")
    actions(project)
    job = run(project, "job", COPY.format(table, "a"))

    rewind(project, table, "0:1", accept=True)
    feed.persist()

    assert is_told_stale(project, "a")
    assert actions(project) == {"hub_thing": "rebuilt"}
    assert actions(project) == {"hub_thing": "unchanged"}
    assert launch(project, job, progress=False).steps["new"].rows == 2
    assert rows(project, "a") == [(1,), (2,)]


def test_a_view_and_a_profile_never_answer_from_deleted_rows(project):
    write_model(project, "hubs: {thing: {key: id, from: t, materialize: true}}")
    actions(project)
    assert profile_table(project, OWNER, "t").rows == 3

    delete(project, "id = 3")

    assert values(project, "select count(*) from hub_thing where id::varchar in ('1', '2', '3')") == [(2,)]
    assert profile_table(project, OWNER, "t").rows == 2


def test_a_job_that_publishes_its_new_rows_does_not_publish_them_again(project, postgres, monkeypatch):
    monkeypatch.setenv("WAREHOUSE", postgres.new_database().url)
    job = run(
        project,
        "job",
        """
        steps:
          new: {sql: select id from t, incremental: true, into: a, mode: append}
          out: {publish: "${env:WAREHOUSE}", input: new, table: ids, mode: append}
        """,
    )
    delete(project, "id = 2")

    assert "would hand every row on again" in follow(project, "t")[0].remedy
    assert launch(project, job, progress=False).steps["out"].rows == 0
    assert is_told_stale(project, "a")


def test_a_flows_table_is_named_with_its_remedy(offline_project):
    fill(offline_project, "t", id=[1, 2], units=[5, 6])
    text = "{extract: {t: {dimensions: id, measures: units}}, load: {facts: {facts: t}}}"
    write_flow(offline_project, text).run(progress=False)
    delete(offline_project, "id = 2")

    remedies = {each.table: each.remedy for each in follow(offline_project, "t")}

    assert "reservoir flow run" in remedies["facts"]
