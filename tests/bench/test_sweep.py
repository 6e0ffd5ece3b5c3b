from pathlib import Path

import pytest
from benchmarks.sweep import checks, inputs, report
from benchmarks.sweep.cases import chosen
from benchmarks.sweep.model import Given
from benchmarks.sweep.rows import WIDE, WRITERS
from benchmarks.sweep.timing import Timing, sizes


@pytest.mark.parametrize("kind", WRITERS)
def test_each_kind_of_file_loads_as_the_rows_that_were_written(offline_project, kind):
    given = Given(offline_project, 10, "t")
    inputs.file(WIDE, kind).make(given)
    inputs.loaded(given)

    assert checks.holds("{table}")(given, None) == ((250, []), (250, []))


def test_a_lost_row_a_lost_column_or_a_changed_value_is_a_wrong_answer():
    given = Given(None, 10, "t", rows=(rows := WIDE.rows(10)))
    narrow = rows.drop_columns("c2")
    changed = narrow.append_column("c2", rows["c2"][::-1])

    for found, expected in (checks.all_rows(given, answer) for answer in (rows[1:], narrow, changed)):
        assert found != expected


@pytest.mark.parametrize(
    ("name", "tenfold", "steep"),
    [("load csv by rows", 10, False), ("load csv by rows", 40, True), ("table history", 10, True)],
)
def test_growth_is_judged_by_what_the_job_needs(name, tenfold, steep):
    [case] = chosen([name], ["Python"])[0].cases
    spent = zip(sizes(case.input)[1:], (1, 1, tenfold), strict=True)

    table = report.results([case], [Timing(case.name, "Python", size, 1, cpu) for size, cpu in spent])

    assert ("too steep" in table) == steep


def test_the_manual_lists_every_case_and_no_two_share_a_name():
    cases = [case for site in chosen([], []) for case in site.cases]

    assert len({case.name for case in cases}) == len(cases)
    assert report.commands(cases) in (Path(__file__).parents[2] / "docs/benchmarks/sweep.md").read_text()
