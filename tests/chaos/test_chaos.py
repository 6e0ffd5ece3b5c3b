"""Short runs of the harness, and proofs that its checkers can fail."""

import secrets
from collections import Counter

import duckdb
import pytest

from chaos.checkers import Violation, differences, judge_tally
from chaos.runner import Plan, run
from chaos.services import own_services


@pytest.fixture(scope="module")
def services(tmp_path_factory):
    with own_services(tmp_path_factory.mktemp("chaos")) as started:
        yield started


@pytest.fixture
def seed():
    print("seed", seed := secrets.randbelow(10**6))
    return seed


def test_no_kind_of_fault_loses_or_repeats_a_record(services, seed, tmp_path):
    kinds = Plan(seed).kinds

    report = run(Plan(seed, faults=len(kinds), records=50_000), tmp_path, *services)

    assert not report.violations, str(report)
    assert {each.fault for each in report.rounds} == {kind.name for kind in kinds}
    assert all(each.commits for each in report.rounds)
    assert report.merges


def test_without_the_fencing_check_a_zombie_repeats_rows_and_is_caught(services, seed, tmp_path):
    plan = Plan(seed, faults=1, records=2000, workers=2, only=("zombie before its check",), fenced=False)

    report = run(plan, tmp_path, *services)

    [by_a_query, at_the_end] = report.violations
    assert "a query saw" in by_a_query and "repeated rows" in by_a_query
    assert "the table has" in at_the_end and "repeated rows" in at_the_end


@pytest.mark.parametrize(
    ("seen", "different", "lowest", "highest", "complaint"),
    [
        (6, 5, 0, 8, "1 repeated rows"),
        (4, 4, 0, 8, "missed 1 rows"),
        (5, 5, -3, 8, "aborted record"),
        (3, 3, 0, 4, "1 fewer rows"),
    ],
)
def test_each_way_for_a_query_to_be_wrong_is_a_violation(seen, different, lowest, highest, complaint):
    row = {"_partition": 0, "seen": seen, "different": different, "lowest": lowest, "highest": highest}

    with pytest.raises(Violation, match=complaint):
        judge_tally([row], Counter({0: 4}), partitions=2)


def test_the_last_check_counts_repeated_lost_unexpected_and_wrong_rows():
    stored = "FROM (VALUES (0, 'a'), (0, 'a'), (2, NULL), (3, 'x'), (9, 'z')) rows(n, value)"
    expected = "FROM (VALUES (0, 'a'), (1, 'b'), (2, 'c'), (3, 'd')) rows(n, value)"

    [found] = duckdb.sql(differences(stored, expected)).to_arrow_table().to_pylist()

    assert found == {"repeated": 1, "lost": 1, "unexpected": 1, "wrong": 2}
