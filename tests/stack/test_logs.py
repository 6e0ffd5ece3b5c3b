import random
import sys
from pathlib import Path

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
