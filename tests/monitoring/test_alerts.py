"""Each alert holds and clears, on real servers. Time passes by measuring for a later moment."""

import json
import threading
import time
from contextlib import ExitStack
from datetime import UTC, datetime

import pytest

from capture_support import Captured
from conftest import write_project
from monitoring_support import DAY, HOUR, MINUTE, Scrape
from reservoir.jobs.history.reports import report_of
from reservoir.jobs.history.store import open_run
from reservoir.jobs.launch import launch
from reservoir.jobs.runs import Occasion, Run
from reservoir.jobs.schedules.timetable import Timetable
from reservoir.project import open_project
from reservoir.upkeep.skipping import skip
from reservoir_deploy.monitoring import metrics as m
from reservoir_deploy.monitoring.alerts import alerts
from reservoir_deploy.monitoring.look import Look
from reservoir_deploy.monitoring.parts import roles
from reservoir_deploy.status import SUPERVISOR, Problem, Status, publish
from schedules_support import load_rows, make_job, write_job
from support import free_port, unique, wait_until
from topics import Feed
from upkeep_support import expire


@pytest.fixture
def feed_with(make_project):
    def make(partitions=1, **config):
        topic = unique("topic")
        keys = {"retention.ms": "-1"} | {key.replace("_", "."): str(value) for key, value in config.items()}
        return Feed(make_project(f'[persist]\ntopics = ["{topic}"]'), topic, partitions, keys)

    return make


@pytest.fixture
def serve(monkeypatch):
    """`serve(seconds)` has every role running since so long from now."""
    now = time.time()
    return lambda later: monkeypatch.setattr(Look, "running_since", lambda *_: now + later)


def firing(feed, later=0):
    return [name for name, _ in Scrape(feed.project, "tables", "lag", later=later).alerts]


def test_a_table_is_stale_only_while_records_wait(feed_with):
    feed = feed_with(partitions=2)
    assert firing(feed, DAY) == []
    feed.send_ids([1, 2, 3], partition=1)

    assert firing(feed, 10 * MINUTE) == []
    scrape = Scrape(feed.project, "lag", later=HOUR)
    assert (scrape[m.LAG, feed.table], scrape[m.LAG_TIME, feed.table]) == (3, pytest.approx(HOUR, abs=300))
    assert "The persister is not running" in scrape.alerts["StaleTable", feed.table]

    feed.persist()
    assert firing(feed, DAY) == []


def test_aborted_records_do_not_wait(feed_with):
    feed = feed_with()
    feed.send_ids([1], producer=(producer := feed.transaction()))
    producer.abort_transaction()
    wait_until(lambda: Scrape(feed.project, "lag")[m.LAG, feed.table] == 2)

    assert firing(feed, DAY) == []


def test_a_start_after_a_long_stop_is_no_alarm_unless_nothing_is_stored(feed_with, serve):
    feed = feed_with()
    feed.send_ids([1])
    feed.persist()
    feed.send_ids([2])
    serve(DAY)

    assert (firing(feed, DAY + MINUTE), firing(feed, DAY + HOUR)) == ([], ["StaleTable"])


def test_a_producers_clock_makes_no_table_stale(feed_with, serve):
    feed = feed_with()
    feed.send_ids([1], timestamp=1000)
    serve(-DAY)
    assert (firing(feed), firing(feed, HOUR)) == ([], ["StaleTable"])

    feed.persist()
    feed.send_ids([2], timestamp=round(1000 * (time.time() + 30 * MINUTE)))
    assert (firing(feed, 5 * MINUTE), firing(feed, 25 * MINUTE)) == ([], ["StaleTable"])


def test_rejects_count_while_they_are_recent_and_many(feed_with):
    feed = feed_with()
    feed.send({"id": 1}, b"\0junk", {"id": 2}, {"id": 3})
    feed.persist()

    scrape = Scrape(feed.project, "tables")
    assert [scrape[metric, feed.table] for metric in (m.ROWS, m.REJECTS, m.REJECT_RATIO)] == [3, 1, 0.25]
    assert "25% of its recent records" in scrape.alerts["RejectRate", feed.table]
    assert firing(feed, 16 * MINUTE) == []

    feed.send_ids(range(96))
    feed.persist()
    assert firing(feed) == []


@pytest.mark.parametrize(
    ("retention", "calm", "late"), [(7 * DAY, 5.9 * DAY, 6.1 * DAY), (HOUR, 0, 31 * MINUTE)]
)
def test_records_expire_within_a_day_or_half_the_retention(feed_with, retention, calm, late):
    feed = feed_with(retention_ms=retention * 1000)
    feed.send_ids([1])

    assert "RecordsExpiring" not in firing(feed, calm)
    scrape = Scrape(feed.project, "lag", later=late)
    assert scrape[m.EXPIRY, feed.table] == pytest.approx(retention - late, abs=300)
    assert ("RecordsExpiring", feed.table) in scrape.alerts

    feed.persist()
    assert firing(feed, late) == []


@pytest.mark.parametrize("stamped", [-DAY, 30 * MINUTE])
def test_records_expire_once_they_fill_half_the_room(feed_with, serve, stamped):
    feed = feed_with(retention_bytes=100_000)
    feed.send(*[bytes(1000)] * 40, timestamp=round(1000 * (time.time() + stamped)))
    serve(0)
    assert firing(feed) == firing(feed, 5 * MINUTE) == []

    feed.send(*[bytes(1000)] * 20)
    assert firing(feed, 5 * MINUTE) == ["RecordsExpiring"]


def test_a_new_table_may_begin_at_the_edge_of_retention(feed_with, serve):
    feed = feed_with(retention_ms=7 * DAY * 1000)
    feed.send_ids([1], timestamp=round(1000 * (time.time() - 6.9 * DAY)))
    serve(0)

    assert (firing(feed), firing(feed, 5 * MINUTE)) == ([], ["RecordsExpiring"])


def test_lost_records_hold_the_alert_until_the_loss_is_accepted(feed_with):
    feed = feed_with()
    feed.send_ids([0])
    feed.persist()
    feed.send_ids([1, 2])
    expire(feed, 3)

    message = Scrape(feed.project, "lag").alerts["RecordsExpiring", feed.table]
    assert f"table skip {feed.table} --partition 0 --to 3" in message

    skip(feed.project, feed.table, 0, 3, accept=True)
    assert firing(feed) == []


def test_a_slot_is_measured_while_its_connector_stands_still(make_project, postgres):
    project = make_project('[monitoring]\nretained_wal = "1MB"')
    shop = Captured(postgres.new_database(), project.root)
    shop.run("CREATE TABLE items (id int PRIMARY KEY)")
    keys = shop.connector_keys()
    away = keys | {"name": "away", "database.port": str(free_port()), "topic.prefix": "away"}
    for each in (keys, away):
        (project.root / "connectors" / f"{each['name']}.json").write_text(json.dumps(each))
    shop.name = f"{project.name}.{shop.name}"
    shop.read()
    shop.run("SELECT pg_logical_emit_message(true, 'filler', repeat('x', 2000000))")

    scrape = Scrape(project, "slots")
    assert scrape[m.RETAINED_WAL, keys["name"]] > 2_000_000
    assert list(scrape.alerts) == [("RetainedWal", keys["name"]), ("NotMeasured", "slots")]
    assert "Connector away" in scrape.alerts["NotMeasured", "slots"]
    assert keys["database.password"] not in str(scrape.alerts)

    (project.root / "connectors" / "away.json").unlink()
    wait_until(lambda: shop.remove())
    assert Scrape(project, "slots").alerts == {}


def scheduled(project, when, sql="select 1 as n"):
    job = make_job(project, "nightly", f"when: {when}\nsteps: {{a: {{sql: {sql}, into: out}}}}")
    return job, Timetable(project, job, datetime.now(UTC), {})


def missed(project, later):
    return Scrape(project, "jobs", later=later).alerts.get(("MissedRun", "nightly"))


def test_a_cron_time_is_missed_until_a_run_succeeds(offline_project):
    project = offline_project
    job = make_job(project, "nightly", 'when: {cron: "@hourly"}\nsteps: {a: {sql: select 1 as n, into: out}}')
    assert missed(project, DAY) is None  # no scheduler has seen it
    Timetable(project, job, datetime.fromtimestamp(time.time() - DAY, UTC), {})
    assert "The scheduler is not running" in missed(project, 0)

    launch(project, job)
    assert missed(project, 0) is None
    assert missed(project, 2 * HOUR)


@pytest.mark.parametrize(("before", "is_missed"), [("interrupted", False), ("failed", True)])
def test_a_run_that_is_going_on_counts_unless_the_last_one_failed(offline_project, before, is_missed):
    project, now = offline_project, datetime.now(UTC)
    job = make_job(project, "nightly", 'when: {cron: "@hourly"}\nsteps: {a: {sql: select 1 as n, into: out}}')
    Timetable(project, job, datetime.fromtimestamp(time.time() - DAY, UTC), {})
    with ExitStack() as alive:
        for state in (before, "running"):
            open_run(project, report_of(Run("nightly", 0, Occasion(), now, {}, state)), alive)

        assert bool(missed(project, 0)) == is_missed


@pytest.mark.parametrize(("catch_up", "is_missed"), [("true", False), ("false", True)])
def test_times_that_will_be_made_up_are_not_missed(offline_project, serve, catch_up, is_missed):
    scheduled(offline_project, f'{{cron: "@hourly", catch_up: {catch_up}}}')
    serve(DAY)

    assert bool(missed(offline_project, DAY + MINUTE)) == is_missed


def test_a_job_that_tables_set_off_is_missed_only_while_it_owes_a_good_run(offline_project):
    project = offline_project
    job, timetable = scheduled(project, "{changed: t}", "select 'x'::int as n from t")
    assert missed(project, DAY) is None
    load_rows(project, "t", "first", "2024-01-01,1")
    timetable.consider(datetime.now(UTC))
    assert (missed(project, MINUTE), bool(missed(project, HOUR))) == (None, True)

    assert launch(project, job, timetable.take()).state == "failed"
    timetable.done(failed=True)
    assert "Run 1 failed" in missed(project, HOUR)

    write_job(project, "nightly", "steps: [")
    assert "its file is broken" in missed(project, HOUR)

    job, timetable = scheduled(project, "{changed: t}")
    launch(project, job, timetable.take())
    timetable.done(failed=False)
    assert missed(project, DAY) is None


@pytest.mark.parametrize("part", ["live", "live, worker 2"])
def test_a_stream_is_failing_for_as_long_as_the_scheduler_says_so(offline_project, part):
    project = offline_project
    write_job(project, "live", "when: {streaming: {workers: 2}}\nsteps: {a: {sql: from t, into: out}}")
    with ExitStack() as alive, project.state.announce(SUPERVISOR, "1"):
        for state in ("failed", "running"):
            open_run(project, report_of(Run("live", 0, Occasion(), datetime.now(UTC), {}, state)), alive)
        publish(project.state, Status("running", 1, problems=[Problem("jobs", part, "Step a failed.")]))
        assert "Step a failed" in Scrape(project, "jobs").alerts["StreamFailing", "live"]

        publish(project.state, Status("running", 1))
        scrape = Scrape(project, "jobs", later=DAY)
        assert (scrape.alerts, scrape[m.JOB_FAILING, "live"]) == ({}, 0)


def test_a_part_that_hangs_is_left_behind_and_not_begun_again(offline_project, monkeypatch):
    free, begun = threading.Event(), []

    def hang(look):
        begun.append(look)
        yield m.DISK_FREE(1)
        free.wait()

    monkeypatch.setattr(roles, "measure", hang)
    try:
        scrape = wait_until(
            lambda: (
                (one := Scrape(offline_project, "roles", "scaling", patience=0.2))[m.MEASURED, "scaling"]
                and one[m.DISK_FREE,]
                and one
            )
        )
        assert "no answer" in scrape.alerts["NotMeasured", "roles"]
        assert Scrape(offline_project, "roles", patience=0)[m.MEASURED, "roles"] == 0
        assert len(begun) == 1
    finally:
        free.set()
    assert Scrape(offline_project, "roles").alerts == {}


def test_a_broker_that_is_away_costs_only_its_own_parts(tmp_path):
    outside = f'[kafka]\nbootstrap_servers = "127.0.0.1:{free_port()}"\n[registry]\nbuiltin = true\n'
    project = write_project(tmp_path, f'{outside}[persist]\ntopics = ["*"]')
    load_rows(project, "t", "first", "2024-01-01,1")

    scrape = Scrape(project)

    assert list(scrape.alerts) == [("NotMeasured", "connectors"), ("NotMeasured", "lag")]
    assert (scrape[m.ROWS, "t"], scrape[m.FIRING, "NotMeasured"]) == (1, 2)


def test_a_stopped_stack_has_no_alert_and_contacts_nothing(offline_project, monkeypatch):
    monkeypatch.setenv("RESERVOIR_LAKE_URI", f"hdfs://127.0.0.1:{free_port()}/lake")

    assert alerts(open_project(offline_project.root)) == []
