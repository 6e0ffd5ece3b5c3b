import logging
import random
import sys
from pathlib import Path

from reservoir.log_format import _Unrepeated
from reservoir_deploy.child import Child
from reservoir_deploy.keeper import LOG_LIMIT
from reservoir_deploy.logs import log_file, read_logs


def test_a_log_stays_bounded_and_keeps_its_end(project):
    log = log_file(project.state, "web")
    script = f"print(('x' * 99 + '\\n') * {3 * LOG_LIMIT // 100} + 'the end')"
    child = Child([sys.executable, "-c", script], log)
    assert child.wait() == 0
    child.kill()

    assert sum(file.stat().st_size for file in log.parent.iterdir()) < 2.1 * LOG_LIMIT
    assert list(read_logs(project.state, "web", 2, follow=False)) == [("web", "x" * 99), ("web", "the end")]


def test_following_shows_each_line_once_however_writes_and_renames_fall(project, monkeypatch):
    seed = random.randrange(2**32)
    print("seed", seed)
    chance, log = random.Random(seed), log_file(project.state, "web")
    lines = [f"line {number} größe" for number in range(300)]
    unwritten = bytearray("".join(f"{line}\n" for line in lines).encode())

    def write_some(_):
        assert unwritten, "a line was lost"
        size = chance.randint(1, 80)
        with log.open("ab") as file:
            file.write(unwritten[:size])
        del unwritten[:size]
        if chance.random() < 0.3:
            log.replace(Path(f"{log}.1"))

    monkeypatch.setattr("reservoir_deploy.logs.time.sleep", write_some)
    following = read_logs(project.state, None, 10, follow=True)

    assert [next(following)[1] for _ in lines] == lines


def test_only_true_repeats_of_a_kafka_clients_line_are_left_out():
    def passes(text, error=None, at=100, name="aiokafka.consumer", args=()):
        fields = {"name": name, "msg": text, "args": args, "exc_info": error and (type(error), error, None)}
        return unrepeated.filter(logging.makeLogRecord(fields | {"created": at}))

    unrepeated = _Unrepeated()
    assert passes("Refused (after 0ms in state CONNECT)")
    assert not passes("Refused (after 7ms in state CONNECT, 3 identical error(s) suppressed)")
    assert passes("Fetching failed", KeyError("a"))
    assert not passes("Fetching failed", KeyError("a"))
    assert passes("Fetching failed", OSError("another cause"))
    assert passes("%d records", args=("no number",))
    assert [passes("Ours", name="reservoir.persist") for _ in range(2)] == [True, True]
    assert passes("Refused (after 0ms in state CONNECT)", at=131)
