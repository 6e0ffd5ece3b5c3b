import dataclasses

import pytest
from benchmarks.agreement import Month
from benchmarks.contender import Reservoir
from benchmarks.topics import filled_topic
from benchmarks.trial import trial
from benchmarks.workloads import WORKLOADS

from reservoir.errors import ReservoirError
from support import unique


def small_topic(project, name):
    whole = WORKLOADS[name]
    small = dataclasses.replace(
        whole, name=unique(name).replace("-", "_"), copy=lambda n: whole.copy(n)[:500]
    )
    return filled_topic(project, small, copies=2)


@pytest.mark.parametrize(("name", "scheme"), [("flights", ""), ("nested", "file://")])
def test_reservoir_stores_what_was_generated_and_the_lake_is_cleared(make_project, tmp_path, name, scheme):
    project, lakes = make_project(), tmp_path / "lakes"
    lakes.mkdir()
    topic = small_topic(project, name)

    figures = trial(Reservoir(), {}, project, topic, f"{scheme}{lakes}")

    assert topic.records == 1000
    assert 0 < figures.first_commit_seconds < topic.records / figures.records_per_second
    assert not [path for path in lakes.rglob("*") if path.is_file()]


def test_a_run_whose_output_differs_gives_no_figures(make_project):
    project = make_project()
    topic = small_topic(project, "text")
    claimed = dataclasses.replace(topic, digest={**topic.digest, 199912: Month(5, 1)})

    with pytest.raises(ReservoirError, match="199912 has 0 rows instead of 5"):
        trial(Reservoir(), {}, project, claimed, None)


def test_a_failed_run_shows_its_cause(make_project):
    project = make_project()

    with pytest.raises(ReservoirError, match=r"(?s)status 1 .*RESERVOIR_PERSIST_NONSENSE names no setting"):
        trial(
            Reservoir(), {"RESERVOIR_PERSIST_NONSENSE": "1"}, project, small_topic(project, "flights"), None
        )
