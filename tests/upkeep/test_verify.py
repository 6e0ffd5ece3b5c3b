import json
import random
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pytest

from reservoir.kafka.cluster import Cluster
from reservoir.lake.files import stage
from reservoir.lake.table import Commit
from reservoir.upkeep import sorting
from reservoir.upkeep.verify import verify
from support import run_cli
from topics import make_feed
from upkeep_support import append, expire, load_csv, small_files


def stored_feed(make_project, count=10, **more):
    feed = make_feed(make_project, **more)
    feed.send_ids(range(count))
    feed.persist()
    return feed


def tamper(project, name, change=lambda rows: rows, describe=lambda file: file):
    """Rewrite the table's rows, and what the log says of them."""
    head = project.lake.existing(name)
    files = head.files.to_pylist()
    groups = (group for file in files for group in head.row_groups(file["path"], file["num_records"]))
    rows = change(pa.concat_tables(groups))
    files = [describe(file) for file in stage(head.folder, head.facts, rows.to_batches())]
    project.lake.table(name).commit(Commit(head.table_id, {}, {}, files, head.paths))


def at_offsets(rows, offsets):
    return rows.set_column(rows.schema.get_field_index("_offset"), "_offset", pa.array(offsets))


def test_markers_aborted_records_rejects_and_the_tail_are_no_faults(make_project):
    feed = make_feed(make_project, partitions=2)
    feed.send({"id": 0}, b"junk", None)
    producer = feed.transaction()
    feed.send_ids([1, 2], producer=producer)
    producer.abort_transaction()
    producer.begin_transaction()
    feed.send_ids([3], producer=producer, partition=1)
    producer.commit_transaction()
    feed.persist()
    feed.send_ids([4])

    verdict = verify(feed.project, feed.table)

    assert (verdict.ok, verdict.rows, verdict.rejects, verdict.records_compared) == (True, 3, 1, 4)
    assert verdict.unchecked == []


def test_every_missing_doubled_and_stray_offset_is_counted(make_project, monkeypatch):
    print("seed", seed := random.randrange(2**32))
    draw, feed = random.Random(seed), stored_feed(make_project, 60)
    for _ in range(4):
        monkeypatch.setattr(sorting, "WINDOW", draw.choice([7, 16, 1000]))
        offsets = [draw.randrange(70) for _ in range(draw.randint(1, 90))]
        tamper(feed.project, feed.table, lambda rows, at=offsets: at_offsets(rows.take([0] * len(at)), at))
        expected = {
            "missing": len(set(range(60)) - set(offsets)),
            "doubled": sum(offsets.count(offset) > 1 for offset in set(offsets)),
            "beyond": sum(offset >= 60 for offset in set(offsets)),
        }

        assert verify(feed.project, feed.table).faults == {kind: n for kind, n in expected.items() if n}


def test_the_command_names_a_lost_range_and_exits_1(make_project):
    feed = stored_feed(make_project)
    tamper(feed.project, feed.table, lambda rows: rows.filter(pc.field("_offset") < 7))

    done = run_cli(feed.project.root, "table", "verify", feed.table, check=False)

    assert done.returncode == 1
    assert "partition 0, offsets 7-9: missing" in done.stdout


@pytest.mark.parametrize(("policy", "faults"), [("delete", {"unknown": 1}), ("compact", {})])
def test_a_row_that_kafka_lacks_is_a_fault_unless_it_compacts(make_project, policy, faults):
    feed = make_feed(make_project, config={"cleanup.policy": policy})
    producer = feed.transaction()
    feed.send_ids([0], producer=producer, key=b"k")
    producer.abort_transaction()
    feed.send_ids([1], key=b"k")
    feed.persist()
    tamper(feed.project, feed.table, lambda rows: pa.concat_tables([rows, at_offsets(rows, [0])]))

    assert verify(feed.project, feed.table).faults == faults


def test_expired_ranges_and_earlier_epochs_are_unchecked(make_project):
    feed = stored_feed(make_project)
    feed.recreate()
    feed.send_ids(range(6))
    feed.persist()
    expire(feed, 4)

    verdict = verify(feed.project, feed.table)

    assert (verdict.ok, verdict.rows, verdict.records_compared) == (True, 16, 2)
    assert [(each.epoch, each.start, each.stop) for each in verdict.unchecked] == [(0, 0, 10), (1, 0, 4)]


def test_records_that_expire_while_it_runs_are_unchecked(make_project):
    feed = stored_feed(make_project)

    verdict = verify(feed.project, feed.table, lambda stage, count: expire(feed, 4))

    assert verdict.ok
    assert [(each.start, each.stop) for each in verdict.unchecked] == [(0, 4)]


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (Path.unlink, "is missing"),
        (lambda path: path.write_bytes(path.read_bytes()[:-9]), "bytes, but the log says"),
        (lambda path: path.write_bytes(bytes(200) + path.read_bytes()[200:]), "cannot be read"),
    ],
)
def test_a_damaged_file_is_named(offline_project, damage, words):
    head = small_files(offline_project, 2).open()
    damage(Path(head.folder.uri, head.paths[0]))

    [first, *_] = verify(offline_project, "t").problems

    assert head.paths[0] in first.detail
    assert words in first.detail


@pytest.mark.parametrize(
    ("lie", "words"),
    [
        ({"numRecords": 1}, "has 3 rows, but the log says 1"),
        ({"maxValues": {"id": 2}}, "statistics of id"),
        ({"minValues": {"id": 2}}, "statistics of id"),
        ({"nullCount": {"id": 3}}, "statistics of id"),
    ],
)
def test_statistics_that_would_hide_rows_are_a_fault(offline_project, lie, words):
    append(offline_project, {"id": [1, 2, 3]})
    tamper(
        offline_project,
        "t",
        describe=lambda file: replace(file, stats=json.dumps(json.loads(file.stats) | lie)),
    )

    [problem] = verify(offline_project, "t").problems

    assert words in problem.detail


def test_a_loaded_epoch_must_be_whole(offline_project):
    load_csv(offline_project, "empty.csv", "id,x\n")
    assert verify(offline_project, "t").ok
    append(offline_project, {"id": [1, 2, 3]}, offsets=[1, 4, 4])

    assert verify(offline_project, "t").faults == {"missing": 3, "doubled": 1}


def test_all_partitions_are_read_on_one_connection(make_project, monkeypatch):
    feed = make_feed(make_project, partitions=6)
    for partition in range(6):
        feed.send_ids([partition], partition=partition)
    feed.persist()
    made, consumer = [], Cluster.consumer
    monkeypatch.setattr(Cluster, "consumer", lambda *given: made.append(1) or consumer(*given))

    verdict = verify(feed.project, feed.table)

    assert (verdict.ok, verdict.records_compared, len(made)) == (True, 6, 1)
