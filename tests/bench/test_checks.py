import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from benchmarks.freshness import Checker, delays
from benchmarks.memory import peaks, scattered
from benchmarks.spark_reads import difference
from benchmarks.topics import filled_topic

from reservoir.errors import ReservoirError


def test_a_probe_waits_for_the_first_answer_that_counts_it_in_its_own_partition():
    answers = [(1.0, [1, 0, 0, 0]), (2.0, [1, 9, 9, 9]), (3.0, [2, 9, 9, 9]), (4.0, [2, 9, 9, 9])]

    assert delays([(0.25, 0), (0.5, 1), (0.75, 4)], answers) == [0.75, 1.5, 2.25]


@pytest.mark.parametrize(
    ("flights", "miles", "complaint"),
    [(1, 1, "before it showed 2"), (4, 15, "3 are sent in all"), (3, 11, "11 instead of 15")],
)
def test_an_answer_that_loses_repeats_or_changes_a_record_stops_the_run(flights, miles, complaint):
    checker = Checker(np.arange(1, 13), total=12)
    assert checker.counts([{"_partition": 0, "flights": 2, "miles": 1 + 5}]) == [2, 0, 0, 0]

    with pytest.raises(ReservoirError, match=complaint):
        checker.counts([{"_partition": 0, "flights": flights, "miles": miles}])


@pytest.mark.parametrize(
    ("theirs", "expected"),
    [
        ({"a": [None, 1, 1]}, None),
        ({"a": [1, None]}, "Spark lacks 1 rows, and has 0 others"),
        ({"a": [1, None, None]}, "Spark lacks 1 rows, and has 1 others"),
        ({"a": [1.0, 1.0, None]}, "only Reservoir has {('a', 'BIGINT')}, and only Spark {('a', 'DOUBLE')}"),
    ],
)
def test_only_the_order_of_sparks_rows_may_differ(tmp_path, theirs, expected):
    pq.write_table(pa.table(theirs), tmp_path / "part.parquet")

    assert difference(pa.table({"a": [1, 1, None]}), tmp_path, "*") == expected


def test_a_worker_is_observed_on_a_topic_scattered_over_days(make_project):
    project = make_project()

    found = peaks(project, filled_topic(project, scattered(7), copies=1))

    assert (found.records, found.periods) == (100_000, 7)
    assert 10 < found.arrow_mb < found.rss_mb
