import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import document_files as files
from reservoir.errors import ReservoirError
from reservoir_imp.convert import limits, pool
from reservoir_imp.convert.formats import convert_file
from reservoir_imp.convert.pool import Converters
from support import wait_until

# A real worker, whose reader of text does what the file says.
FAULTY = """
import os, re, runpy
from reservoir_imp.convert import text
decode = text.decode
def faulty(data):
    if data == b"crash":
        os.abort()
    if data == b"swell":
        bytes(3 * 2**30)
    if data.startswith(b"hang"):
        open(data[5:], "w").close()
        re.match("(a*)*b", "a" * 99)
    return decode(data)
text.decode = faulty
runpy.run_module("reservoir_imp.convert.worker", run_name="__main__")
"""


@pytest.fixture
def faulty(monkeypatch):
    monkeypatch.setattr(pool, "_COMMAND", [sys.executable, "-c", FAULTY])


def texts(folder, *contents):
    paths = [folder / f"{number}.txt" for number in range(len(contents))]
    for path, content in zip(paths, contents, strict=True):
        path.write_text(content)
    return paths


def test_workers_give_what_this_process_gives_in_order(tmp_path):
    paths = [files.write_document(tmp_path / f"a.{format}", format) for format in files.FORMATS]
    paths += texts(tmp_path, *(f"Text {number}" for number in range(80)))
    os.mkfifo(tmp_path / "pipe.txt")
    paths += [tmp_path / "pipe.txt", tmp_path / "gone.md", files.write_encrypted(tmp_path / "locked.pdf")]

    with Converters(2) as converters:
        assert list(converters.convert(paths)) == [convert_file(path) for path in paths]


def test_a_crash_or_a_hunger_for_memory_costs_one_file(tmp_path, faulty):
    with Converters(1) as converters:
        results = list(converters.convert(texts(tmp_path, "a", "crash", "b", "swell", "c")))

    assert [result.status for result in results] == ["ok", "corrupt", "ok", "too large", "ok"]


def test_a_hang_costs_one_file(tmp_path, faulty):
    hanging, good = texts(tmp_path, f"hang {tmp_path / 'began'}", "a")
    with Converters(1) as converters:
        converters.seconds = 0.5
        [result] = converters.convert([hanging])
        converters.seconds = limits.SECONDS

        assert result.status == "too large" and "0.5 s" in result.problem
        assert next(converters.convert([good])).text == "a"


def test_a_worker_that_is_killed_while_idle_costs_no_file(tmp_path):
    paths = texts(tmp_path, "a")
    with Converters(1) as converters:
        list(converters.convert(paths))
        [worker] = converters._workers.values()
        worker.process.kill()

        assert next(converters.convert(paths)).text == "a"


def test_a_broken_installation_is_not_blamed_on_the_file(tmp_path, monkeypatch):
    monkeypatch.setattr(pool, "_COMMAND", [sys.executable, "-c", "import no_such_library"])

    with Converters(1) as converters, pytest.raises(ReservoirError, match="Install"):
        list(converters.convert(texts(tmp_path, "a")))


def test_leaving_ends_a_busy_worker_and_gives_its_file_no_status(tmp_path, faulty):
    paths = texts(tmp_path, f"hang {tmp_path / 'began'}")
    with ThreadPoolExecutor() as threads, Converters(1) as converters:
        results = threads.submit(list, converters.convert(paths))
        wait_until((tmp_path / "began").exists, timeout=120)
        [worker] = converters._workers.values()

    assert worker.process.returncode == -signal.SIGKILL
    assert "stopped" in str(results.exception())


def test_a_busy_worker_dies_with_its_parent(tmp_path):
    [path] = texts(tmp_path, f"hang {tmp_path / 'began'}")
    script = (
        "import sys; from reservoir_imp.convert import pool;"
        "pool._COMMAND = [sys.executable, '-c', sys.argv[1]]; list(pool.Converters().convert(sys.argv[2:]))"
    )
    with subprocess.Popen([sys.executable, "-c", script, FAULTY, path], stderr=subprocess.PIPE) as parent:
        wait_until((tmp_path / "began").exists, timeout=120)
        parent.kill()

        assert parent.communicate(timeout=120)[1] == b""  # the worker holds this pipe for as long as it lives
