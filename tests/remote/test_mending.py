from jobs_support import rows, write_job
from reservoir.jobs.launch import launch
from reservoir.loading import find_inputs, load
from reservoir.upkeep.deleting import delete_rows
from reservoir.upkeep.following import follow
from reservoir.upkeep.rewinding import rewind
from reservoir.upkeep.verify import verify


def test_a_deletion_outlasts_a_rewind_and_reaches_a_job(lake, sales, tmp_path):
    project, inputs = lake.project(tmp_path), find_inputs(str(sales), {})
    load(project, inputs, "sales")
    text = "steps: {new: {sql: select amount from sales, incremental: true, into: amounts, mode: append}}"
    assert not launch(project, write_job(project, text), progress=False).error

    assert delete_rows(project, "sales", "amount > 1", accept=True).rows == 10
    assert rewind(project, "sales", "0", accept=True).rows == 2
    load(project, inputs, "sales")

    assert [each.state for each in follow(project, "sales")] == ["up to date"]
    assert rows(project, "amounts") == [(0,), (1,)]
    verdict = verify(project, "sales")
    assert (verdict.ok, verdict.rows, verdict.deleted) == (True, 2, 10)
