"""The embedded index mends itself."""

import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from imp_search_support import document, found, load, put, user
from reservoir.access.principal import OWNER
from reservoir_imp.search import indexing
from reservoir_imp.search.searching import search
from support import run_cli

KILLED = """
import os, sys, reservoir
from reservoir_imp.search import embedded, indexing
def die(*_): os.kill(os.getpid(), 9)
setattr(embedded, sys.argv[2], die)
getattr(indexing, sys.argv[3])(reservoir.open(sys.argv[1]))
"""
HARM = {
    "removed": shutil.rmtree,
    "no list of segments": lambda folder: (folder / "meta.json").write_text("{"),
    "no progress": lambda folder: (folder / "progress.json").write_text(""),
    "cut short": lambda folder: [file.write_bytes(b"x") for file in folder.glob("*.term")],
    "no stored fields": lambda folder: [file.unlink() for file in folder.glob("*.store")],
}


@pytest.fixture
def project(offline_project):
    put(offline_project, document("one", "apples"))
    indexing.update_index(offline_project)
    return offline_project


@pytest.mark.parametrize("harm", HARM)
@pytest.mark.parametrize("behind", [False, True])
def test_a_damaged_index_is_rebuilt(project, harm, behind):
    HARM[harm](project.state.folder("marketplace", "index"))
    put(project, *[document("two", "apples")] * behind)

    assert found(project, "apples") == ["one", "two"][: 1 + behind]


def test_an_index_of_another_version_is_rebuilt(project, monkeypatch):
    progress = project.state.folder("marketplace", "index") / "progress.json"
    monkeypatch.setattr(indexing, "VERSION", 99)

    assert found(project, "apples") == ["one"]
    assert '"version":99' in progress.read_text()


def test_an_index_of_other_entries_is_rebuilt(project):
    for file in project.state.folder("marketplace").glob("entries.db*"):
        file.unlink()
    put(project, document("two", "apples"), document("three", "pears"))

    assert found(project, "apples") == ["two"]


@pytest.mark.parametrize("moment", ["_document", "replace_file"], ids=["before commit", "after commit"])
@pytest.mark.parametrize("work", ["update_index", "rebuild_index"])
def test_a_kill_loses_and_doubles_nothing(project, moment, work):
    put(project, document("one", "apples again"), document("two", "apples"))

    killed = subprocess.run([sys.executable, "-c", KILLED, project.root, moment, work], check=False)

    assert killed.returncode == -signal.SIGKILL
    assert search(project, OWNER, "apples").total == 2
    assert found(project, "again") == ["one"]


def test_writers_rebuilders_and_readers_take_turns(project):
    def work(number):
        put(project, document(f"d{number}", f"apples w{number}"))
        if number % 4 == 0:
            indexing.rebuild_index(project)
        return found(project, f"w{number}")

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(work, range(16))) == [[f"d{number}"] for number in range(16)]
    assert '"total": 17' in run_cli(project.root, "imp", "search", "apples", "--json").stdout


def test_a_text_without_spaces_holds_nothing_up(project):
    put(project, document("blob", f"{'QUJD' * 100_000} {'很大' * 20_000} pears"))

    assert found(project, "很大") == found(project, "pears") == ["blob"]


def test_a_request_finds_a_new_table_though_the_role_has_not_got_to_it(offline_project):
    reader, _ = user(offline_project, "reader")
    with offline_project.state.announce("marketplace", "here"):
        assert found(offline_project, "depDelay", reader) == []
        load(offline_project, "departures", "dep_delay")

        assert found(offline_project, "depDelay", reader) == ["table:departures"]
