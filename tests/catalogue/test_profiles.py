"""Profiles agree with SQL over the same rows, however the table came by them."""

import json
import shutil
import threading
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

from jobs_support import fill, succeed, write_job
from reservoir.access.principal import OWNER
from reservoir.errors import ReservoirError
from reservoir.upkeep.compaction import compact
from reservoir_imp.catalogue import profiles, profiling
from reservoir_imp.catalogue.profiles import drop_profile, profile_table, update_profiles
from reservoir_imp.catalogue.sketches import Counts, Distribution, Frequencies
from reservoir_imp.catalogue.tables import describe_table
from support import run_cli
from upkeep_support import append

SEED = 11  # fixed, since an estimate misses any bound now and then


@pytest.fixture
def project(offline_project):
    return offline_project


@pytest.fixture
def rows_read(monkeypatch):
    """How many rows each scan has read."""
    counts, add_rows = [], profiling.add_rows
    monkeypatch.setattr(profiling, "add_rows", lambda *given: counts.append(add_rows(*given)) or counts[-1])
    return counts


@pytest.fixture
def rng():
    print(f"seed {SEED}")
    return np.random.default_rng(SEED)


def parts(project, table="t"):
    return {part.name: part for part in profile_table(project, OWNER, table).columns}


def top(part):
    return {each.value: each.count for each in part.top}


def test_a_small_table_is_profiled_exactly(project):
    fill(project, "t", n=[3, 1, None, 3, 8], word=["b", "", "größe", None, "b"])

    n, word = parts(project).values()

    assert (n.count, n.nulls, n.distinct, n.min, n.max, n.mean, n.exact) == (4, 1, 3, 1, 8, 3.75, True)
    assert (n.quantiles["25%"], n.quantiles["50%"], n.quantiles["99%"]) == (1, 3, 8)
    assert n.deviation == pytest.approx(np.std([3, 1, 3, 8], ddof=1))
    assert [(each.low, each.count) for each in n.histogram if each.count] == [(1, 1), (3, 2), (8, 1)]
    assert top(n) == {3: 2, 1: 1, 8: 1}
    assert (word.nulls, word.distinct, word.min, word.max) == (1, 3, "", "größe")
    assert (word.measure, word.quantiles["99%"], top(word)) == ("length", 5, {"b": 2, "": 1, "größe": 1})


def test_every_type_keeps_its_range(project):
    long = "x" * 200
    ranges = {
        "whole": ([-(2**63), 2**63 - 1], -(2**63), 2**63 - 1),
        "unsigned": (pa.array([9, 2**64 - 1], pa.uint64()), "9", str(2**64 - 1)),
        "double": ([-1.7e308, 1.7e308], -1.7e308, 1.7e308),
        "money": ([Decimal("9.50"), Decimal("1" * 30 + ".25")], "9.50", "1" * 30 + ".25"),
        "flag": ([True, False], False, True),
        "day": ([date(1, 1, 1), date(9999, 12, 31)], "0001-01-01", "9999-12-31"),
        "clock": ([time(1, 2), time(23, 0, 0, 500_000)], "01:02:00", "23:00:00.5"),
        "instant": (
            [datetime(1969, 1, 1, tzinfo=UTC), datetime(9999, 1, 1, tzinfo=UTC)],
            "1969-01-01T00:00:00Z",
            "9999-01-01T00:00:00Z",
        ),
        "local": (pa.array([0, 1], pa.timestamp("us")), "1970-01-01T00:00:00", "1970-01-01T00:00:00.000001"),
        "nanos": (
            pa.array([0, 1], pa.timestamp("ns", "UTC")),
            "1970-01-01T00:00:00Z",
            "1970-01-01T00:00:00.000000001Z",
        ),
        "clock_ns": (pa.array([0, 1], pa.time64("ns")), "00:00:00", "00:00:00.000000001"),
        "span": ([timedelta(seconds=1.5), timedelta(days=1)], 1.5, 86400),
        "raw": ([b"\0", b"\xff" * 200], "00", "FF" * 50),
        'a "long" text': ([f"{long}a", f"{long}b"], long[:100], long[:100]),
    }
    fill(project, "t", nothing=[None, None], **{name: values for name, (values, _, _) in ranges.items()})

    found = parts(project)

    assert {name: (found[name].min, found[name].max) for name in ranges} == {
        name: ends[1:] for name, ends in ranges.items()
    }
    assert {name: found[name].distinct for name in ranges} == dict.fromkeys(ranges, 2)
    assert {name for name in ranges if sum(each.count for each in found[name].histogram) != 2} == {"flag"}
    assert (found["nothing"].nulls, found["nothing"].distinct) == (2, 0)
    assert parts(project) == found  # as it was stored


def test_a_jobs_own_types_and_an_empty_table_are_profiled(project):
    columns = (
        "uuid() as id, 'a'::enum('a', 'b') as choice, 1.5::float as half, [1, 2]::int[2] as pair, 7::hugeint as big, "
        "'infinity'::timestamp as never, '{}'::json as doc, 1 as _offset, '2020-01-02'::timestamp_s as second"
    )
    steps = {"t": {"sql": f"select {columns}", "into": "t"}, "e": {"sql": "from t limit 0", "into": "empty"}}
    succeed(project, write_job(project, json.dumps({"steps": steps})))

    found = parts(project)

    assert [found[name].max for name in ("choice", "half", "pair[]", "big", "doc", "_offset", "second")] == [
        *("a", 1.5, 2, "7", "{}", 1, "2020-01-02T00:00:00")
    ]
    assert (found["never"].not_finite, top(found["never"])) == (1, {"infinity": 1})
    assert {name: part.count for name, part in parts(project, "empty").items()} == dict.fromkeys(found, 0)


def test_nan_and_infinities_are_counted_apart(project):
    fill(project, "t", x=[float("nan"), -float("nan"), float("inf"), 0.0, -0.0, -2.0, -1.0])

    x = parts(project)["x"]

    assert (x.distinct, x.not_finite, x.min, x.max, x.mean) == (5, 3, -2, 0, -0.75)
    assert top(x) == {"nan": 2, 0: 2, "inf": 1, -2: 1, -1: 1}


def test_nested_columns_are_profiled_part_by_part(project):
    fill(
        project,
        "t",
        who=[{"city": "Oslo", "tags": ["a", None]}, {"city": None, "tags": []}, None],
        lines=[[{"n": 1}, {"n": 2}, None], None, [{"n": 2}]],
        grid=[[[1], [2, 3]], [None], []],
        notes=pa.array([[("k", 1.5)], [("k", None), ("l", 2.5)], None], pa.map_(pa.string(), pa.float64())),
    )

    assert {name: (part.count, part.nulls, part.distinct) for name, part in parts(project).items()} == {
        "who": (2, 1, None),
        "who.city": (1, 2, 1),
        "who.tags": (2, 1, None),
        "who.tags[]": (1, 1, 1),
        "lines": (2, 1, None),
        "lines[]": (3, 1, None),
        "lines[].n": (3, 1, 2),
        "grid": (3, 0, None),
        "grid[]": (2, 1, None),
        "grid[][]": (3, 0, 3),
        "notes": (2, 1, None),
        "notes{key}": (3, 0, 2),
        "notes{value}": (2, 1, 2),
    }


def test_new_rows_cost_only_themselves_also_with_compaction_and_new_columns(project, rows_read):
    for number in range(3):
        table = append(project, {"n": [number, 7], "word": ["a", f"w{number}"]})
    parts(project)
    append(project, {"n": [9], "word": ["z"], "later": ["new"]})
    compact(table, 0, thorough=True)
    assert len(table.open().files) == 1

    found = parts(project)

    assert rows_read == [6, 1]
    assert (top(found["n"])[7], found["word"].max, found["later"].nulls) == (3, "z", 6)
    drop_profile(project, "t")
    afresh = parts(project)
    assert (afresh["later"], afresh["n"].histogram) == (found["later"], found["n"].histogram)
    assert afresh["word"].top == found["word"].top


def test_a_compacted_file_that_is_gone_does_not_spoil_the_profile(project):
    table = append(project, {"n": [1]})
    parts(project)
    for number in (2, 3, 4):
        append(project, {"n": [number]})
    replaced = table.open().paths
    compact(table, 0, thorough=True)
    for path in replaced:
        (project.root / "data/lake/t" / path).unlink()

    assert top(parts(project)["n"]) == {1: 1, 2: 1, 3: 1, 4: 1}


def test_replaced_merged_and_retyped_rows_leave_no_trace(project):
    job = write_job(project, "steps: {s: {sql: from t, into: merged, mode: merge, key: id}}")
    fill(project, "t", "a.csv", id=[1, 2], word=["old", "kept"])
    succeed(project, job)
    update_profiles(project)
    fill(project, "t", "a.csv", "replace", id=[1, 3], word=["new", "more"])
    succeed(project, job)

    assert top(parts(project)["word"]) == {"new": 1, "more": 1}
    assert top(parts(project, "merged")["word"]) == {"new": 1, "kept": 1, "more": 1}
    fill(project, "t", id=[0.5], word=["half"])
    assert top(parts(project)["id"]) == {0.5: 1, 1: 1, 3: 1}


def test_a_table_made_anew_or_deleted_loses_its_values(project, monkeypatch):
    fill(project, "t", word=["secret"])
    update_profiles(project)
    shutil.rmtree(project.root / "data/lake/t")
    fill(project, "t", word=["fresh"])
    with monkeypatch.context() as patch:
        patch.setattr(profiles, "CHEAP_CELLS", 0)
        assert describe_table(project, OWNER, "t").profile is None
    assert top(parts(project)["word"]) == {"fresh": 1}

    shutil.rmtree(project.root / "data/lake/t")
    update_profiles(project)

    kept = [path.read_bytes() for path in (project.root / "data").rglob("*") if path.is_file()]
    assert not [content for content in kept if b"secret" in content or b'"fresh"' in content]


def test_a_page_waits_only_for_a_cheap_update(project, monkeypatch):
    monkeypatch.setattr(profiles, "CHEAP_CELLS", 2)
    fill(project, "t", n=[1, 2, 3])
    update_profiles(project)
    fill(project, "t", n=[4, 5])
    cheap = describe_table(project, OWNER, "t").profile
    fill(project, "t", n=[6, 7, 8])
    dear = describe_table(project, OWNER, "t").profile

    assert [(each.rows, each.stale) for each in (cheap, dear)] == [(5, False), (5, True)]


def test_updates_skip_a_damaged_table_and_what_is_done_and_can_be_stopped(project, rows_read):
    for name in ("damaged", "sound"):
        fill(project, name, n=[1, 2])
    next((project.root / "data/lake/damaged").rglob("*.parquet")).write_bytes(b"rubbish")
    (stop := threading.Event()).set()

    update_profiles(project, stop)
    assert rows_read == []
    update_profiles(project)
    update_profiles(project)

    assert rows_read == [2]
    assert describe_table(project, OWNER, "damaged").profile is None
    with pytest.raises(ReservoirError, match="damaged"):
        parts(project, "damaged")


def test_large_columns_stay_close_to_the_truth(project, rng):
    columns = {
        "id": np.arange(60_000) << 20,
        "skewed": rng.zipf(1.1, 60_000) % 10**6,
        "normal": rng.normal(size=60_000),
        "name": np.char.add("customer-", (rng.zipf(1.1, 60_000) % 10**6).astype(str)),
    }
    for start in range(0, 60_000, 20_000):
        append(project, {name: values[start : start + 20_000] for name, values in columns.items()})
        found = parts(project)

    for name, values in columns.items():
        assert found[name].distinct == pytest.approx(len(np.unique(values)), rel=0.02)
    assert (found["normal"].exact, found["id"].top) == (False, ())
    assert np.mean(columns["normal"] <= found["normal"].quantiles["25%"]) == pytest.approx(0.25, abs=0.002)
    assert sum(each.count for each in found["normal"].histogram) == 60_000
    assert (found["name"].top[0].value, found["name"].top[0].count) == (
        "customer-1",
        np.sum(columns["name"] == "customer-1"),
    )


@pytest.mark.parametrize("count", [8192, 8193, 40_000, 170_000, 1_000_000])
def test_distinct_counts_hold_at_every_size(count, rng):
    frequencies, values = Frequencies(), np.arange(count) * rng.integers(1, 10**6)
    for part in np.array_split(np.concatenate([values, values[::3]]), 5):
        frequencies.add(Counts.of(part))

    assert frequencies.distinct() == pytest.approx(count, rel=0 if count <= 8192 else 0.02)


def test_a_trickle_of_drifting_values_does_not_bend_the_quantiles(rng):
    spread, values = Distribution(), np.arange(200_000) + rng.normal(0, 5000, 200_000)
    for part in np.array_split(values, 2000):
        spread.add(Counts.of(part))

    shares = np.array([0.01, 0.25, 0.5, 0.99])
    assert [np.mean(values <= at) for at in spread.points.at(shares)] == pytest.approx(shares, abs=0.003)
    assert sum(len(level.values) for level in spread.levels) < 30_000


def test_the_command_pictures_tables_and_views(project):
    fill(project, "t", n=[1, 1, 4], word=["\x1b[2J", "\x1b[2J", None])
    (project.root / "views/v.sql").write_text("select n * 2 as twice, uuid() as id from t")

    shown = run_cli(project.root, "table", "profile", "t").stdout
    of_view = json.loads(run_cli(project.root, "table", "profile", "v", "--json").stdout)

    assert all(text in shown for text in ["3 rows", "█  ▄", "1 to 4, median 1", "1 null (33.3%)", r"\x1b[2J"])
    assert [(each["name"], each["distinct"]) for each in of_view["columns"]] == [("twice", 2), ("id", 3)]
    with pytest.raises(ReservoirError, match="no table or view named nothing"):
        parts(project, "nothing")
