"""What could hold a topic up, and what the user is told meanwhile."""

import ctypes

import psutil

from reservoir.persist.worker import Worker
from support import run_cli, wait_until
from topics import make_feed


def send_with_raw_header_names(feed, value, names):
    """Python's client writes only UTF-8 names, so this calls the C library beneath it, as other languages do."""
    library = ctypes.CDLL(next(m.path for m in psutil.Process().memory_maps() if "librdkafka" in m.path))
    library.rd_kafka_conf_new.restype = library.rd_kafka_new.restype = ctypes.c_void_p
    config, problem = ctypes.c_void_p(library.rd_kafka_conf_new()), ctypes.create_string_buffer(512)
    for key, setting in feed.project.kafka_config().items():
        library.rd_kafka_conf_set(config, key.encode(), str(setting).encode(), problem, len(problem))
    producer = ctypes.c_void_p(library.rd_kafka_new(0, config, problem, len(problem)))
    end, topic, payload, header = 0, 1, 4, 9  # rd_kafka_vtype_t
    parts = [topic, feed.topic.encode(), payload, value, ctypes.c_size_t(len(value))]
    for name in names:
        parts += [header, name, name, ctypes.c_ssize_t(len(name))]
    assert library.rd_kafka_producev(producer, *parts, end) == library.rd_kafka_flush(producer, 30_000) == 0
    library.rd_kafka_destroy(producer)


def test_a_header_name_that_is_not_utf8_holds_nothing_up(make_project):
    feed = make_feed(make_project)
    feed.send_ids([1], headers=[("empty", None)])
    send_with_raw_header_names(feed, feed.encode({"id": 2}), [b"a\xff", b"good", b"\xfe"])
    feed.send_ids([3])
    send_with_raw_header_names(feed, feed.encode({"id": 4}), [b"\xff"])

    assert feed.settled(
        "select id, [h.key for h in _headers], [h.value for h in _headers] from {t} order by id"
    ) == [
        (1, ["empty"], [None]),
        (2, ["\ufffd", "good", "\ufffd"], [b"a\xff", b"good", b"\xfe"]),
        (3, None, None),
        (4, ["\ufffd"], [b"\xff"]),
    ]


def reporting_worker(feed):
    problems = []
    worker = Worker(feed.project, feed.cluster, lambda topic, problem: problems.append(problem))
    worker.assign({feed.topic: [0]})
    return worker, problems


def test_an_empty_topics_problem_clears_once_its_cause_is_gone(make_project):
    feed = make_feed(make_project)
    (view := feed.project.root / "views" / f"{feed.table}.sql").parent.mkdir(exist_ok=True)
    view.write_text("select 1")
    worker, problems = reporting_worker(feed)
    wait_until(lambda: worker.step() or problems)

    view.unlink()
    wait_until(lambda: worker.step() or problems[-1] is None, timeout=20)
    worker.close()

    assert "defines a view of that name" in problems[0]


def test_records_that_are_slow_to_arrive_are_not_taken_for_an_idle_topic(make_project, monkeypatch):
    feed = make_feed(make_project)
    feed.send_ids([1])
    feed.persist()
    feed.send_ids([2])
    version = feed.head().version
    worker, _ = reporting_worker(feed)
    monkeypatch.setattr(worker, "_consume", list)

    worker.step()
    worker.close()

    assert feed.head().version == version  # such a commit would also clear a problem that still stands


def test_a_refusal_to_catch_up_is_printed_once(make_project):
    feed = make_feed(make_project)
    feed.send(b"plain text")

    done = run_cli(feed.project.root, "persist", feed.topic, "--until-caught-up", check=False)

    assert done.returncode
    assert done.stderr.count("Cannot read topic") == 1
