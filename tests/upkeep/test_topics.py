"""Trimming the local broker, and `doctor`'s warning about retention."""

import json
import os
import time
from pathlib import Path

import pytest

from reservoir.project import open_project
from reservoir.upkeep.reports import show_table
from reservoir.upkeep.retention import retention_risks
from reservoir.upkeep.trimming import trim
from reservoir.upkeep.verify import verify
from reservoir_deploy.scaffold import init_project
from reservoir_deploy.stack import running, status
from support import run_cli, unique
from topics import Feed, make_feed
from upkeep_support import DAY, expire


def oldest(feed):
    return feed.cluster.offsets(feed.cluster.describe(feed.topic), "oldest")[0]


def trimmed(feed, days, project=None):
    return trim(project or feed.project, feed.project.lake.table(feed.table), time.time() + days * DAY)


def stored(feed):
    feed.send_ids(range(5), key=b"k", timestamp=1000)
    feed.persist()
    return feed


def test_the_local_broker_loses_only_what_was_stored_a_week_ago(tmp_path, monkeypatch):
    for service in ("KAFKA", "REGISTRY"):
        monkeypatch.setenv(f"RESERVOIR_STACK_{service}_PORT", "0")
    project = init_project(tmp_path / "local")
    with running(project, only=["kafka", "registry", "upkeep"]):
        assert ("upkeep", "running") in [(role.name, role.state) for role in status(project).roles]
        feed = stored(Feed(project, "orders"))
        assert trimmed(feed, 6.9) == 0  # though its producer says that the records are from 1970
        for path in Path(feed.head().folder.uri, "_delta_log").iterdir():
            os.utime(path, (time.time() - 3 * DAY,) * 2)
        stored(feed).send_ids([9])

        monkeypatch.setenv("RESERVOIR_PERSIST_TOPICS", "others")
        assert trimmed(feed, 30, open_project(project.root)) == 0
        sink = project.root / "connectors" / "copy.properties"
        sink.write_text("connector.class=FileStreamSink\nfile=copy.txt\ntopics=orders\n")
        assert trimmed(feed, 30) == 0  # the sink has read nothing
        sink.unlink()
        assert (trimmed(feed, 5), oldest(feed)) == (5, 5)
        assert (trimmed(feed, 30), oldest(feed)) == (5, 10)
        assert len(feed.ids()) == 11

        feed.recreate()
        feed.send_ids(range(20))
        assert trimmed(feed, 30) == 0
        compacted = stored(Feed(project, "keyed", config={"cleanup.policy": "compact,delete"}))
        assert trimmed(compacted, 30) == 0
        assert trimmed(stored(Feed(project, "_internal")), 30) == 0

    assert "not running" in show_table(project, "orders").notes[0]
    verdict = verify(project, "orders")
    assert (verdict.ok, [each.reason for each in verdict.unchecked]) == (
        True,
        ["the project's Kafka is not running"],
    )


def test_an_outside_cluster_is_never_trimmed(make_project):
    topic = unique("topic")
    feed = stored(Feed(make_project(f'[persist]\ntopics = ["{topic}"]'), topic))

    assert (trimmed(feed, 30), oldest(feed)) == (0, 0)


def test_a_dedicated_cluster_is_trimmed_like_the_local_broker(make_project):
    feed = stored(Feed(make_project("dedicated = true"), unique("topic")))
    feed.send_ids([9])

    assert (trimmed(feed, 6.9), trimmed(feed, 30), oldest(feed)) == (0, 5, 5)


@pytest.mark.parametrize(
    ("config", "days_later", "words"),
    [
        ({"retention.ms": "604800000"}, 0, None),
        ({"retention.ms": "604800000"}, 4, "for 7 d, and its oldest unstored record is 4 d old"),
        ({"retention.ms": "3600000"}, 0, "raise retention.ms to 86400000"),
        ({"retention.bytes": "10485760"}, 0, "keeps 10.0 MB of each partition"),
        ({"cleanup.policy": "compact"}, 0, "Raise min.compaction.lag.ms to 86400000"),
        ({"cleanup.policy": "compact", "min.compaction.lag.ms": "86400000", "retention.ms": "1"}, 0, None),
    ],
)
def test_a_limit_that_could_overtake_the_persister_is_a_risk(make_project, config, days_later, words):
    feed = make_feed(make_project, config=config)
    feed.send_ids([1], key=b"k")

    risks = list(retention_risks(feed.project, feed.cluster, feed.topic, time.time() + days_later * DAY))

    assert [words in risk for risk in risks] == ([True] if words else [])


def test_doctor_warns_and_exits_0(make_project):
    topic = unique("topic")
    feed = Feed(make_project(f'[persist]\ntopics = ["{topic}"]'), topic, config={"retention.ms": "3600000"})
    feed.send_ids([0])
    feed.persist()
    feed.send_ids([1, 2])
    expire(feed, 2)

    checks = json.loads(run_cli(feed.project.root, "doctor", "--json").stdout)["checks"]

    [found] = [check for check in checks if check["name"] == "retention"]
    assert found["result"] == "warning"
    assert f"Kafka keeps records of {topic} for 1 h" in found["detail"]
    assert f"table skip {topic} --partition 0 --to 2" in found["detail"]
