import pytest
from benchmarks.operations.flatness import trends
from benchmarks.operations.footprint import Footprint, Reading, Sample


def growing(memory=lambda at: 100, handles=lambda at: 20, pid=lambda at: 1):
    samples = [
        Sample(at, [Reading("web", pid(at), Footprint(0, 0, 0, 5, handles(at), memory(at), 5))], 0)
        for at in range(90)
    ]
    return [(one.process, one.figure) for one in trends(samples) if not one.is_flat]


@pytest.mark.parametrize(
    "memory",
    [lambda at: 100 + 5 * min(at, 30), lambda at: 100 + at % 10 * 20, lambda at: 900 if at > 85 else 100],
)
def test_warm_up_a_saw_tooth_and_a_spike_are_flat(memory):
    assert growing(memory) == []


def test_a_slow_leak_is_found_even_in_processes_that_come_and_go():
    assert growing(lambda at: 100 + at / 2) == [("web 1", "private_mb"), ("total", "private_mb")]
    assert growing(handles=lambda at: 20 + at // 5, pid=lambda at: at) == [("total", "handles")]
