"""Packages come from a folder of wheels that each test fills."""

import shutil
import tarfile

import pytest

from reservoir.access.grants import list_grants
from reservoir.access.principal import OWNER
from reservoir.errors import ReservoirError
from reservoir_deploy.sandbox.control import change_packages
from reservoir_deploy.sandbox.packages import install
from reservoir_deploy.sandbox.places import Place
from reservoir_deploy.sandbox.records import get_sandbox
from sandboxes import approved, inside, sandbox_project, write_wheel
from support import run_cli


@pytest.fixture
def wheels(tmp_path, monkeypatch):
    (folder := tmp_path / "wheels").mkdir()
    monkeypatch.setenv("PIP_FIND_LINKS", str(folder))
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return folder


def test_packages_are_added_to_a_running_sandbox_and_none_of_their_code_runs_outside(wheels, tmp_path):
    trace = tmp_path / "ran"
    leave_trace = f"import os; os.path.isdir({str(tmp_path)!r}) and open({str(trace)!r}, 'w')"
    script = {"{info}/entry_points.txt": "[console_scripts]\ngreet = greeter:main\n"}
    write_wheel(wheels, "words", "1.0", {"words.py": "HELLO = 'hello'", "words.pth": leave_trace})
    write_wheel(
        wheels,
        "greeter",
        "1.0",
        {"greeter.py": "import words\ndef main(): print(words.HELLO)", **script},
        ["words"],
    )
    with sandbox_project(tmp_path / "project") as project:
        approved(project, "lab", packages=("words",))
        inside(project, "lab", "touch", "/tmp/same-run")

        run_cli(project.root, "sandbox", "install", "lab", "greeter")
        refused = run_cli(project.root, "sandbox", "install", "lab", "absent", check=False)

        assert (
            inside(project, "lab", "sh", "-c", "greet; ls /tmp/same-run").stdout == "hello\n/tmp/same-run\n"
        )
        assert (refused.returncode, "Could not install" in refused.stderr) == (1, True)
        assert get_sandbox(project, "lab").description.packages == ("words", "greeter")

        run_cli(project.root, "sandbox", "uninstall", "lab", "greeter", "words")

        assert "No module" in inside(project, "lab", "python", "-c", "import words", check=False).stderr
        assert not trace.exists()


def test_a_misspelt_package_leaves_the_request_waiting_with_no_grant(wheels, tmp_path):
    write_wheel(wheels, "words", "1.0", {"words.py": ""})
    with sandbox_project(tmp_path / "project") as project:
        with pytest.raises(ReservoirError, match="Could not install wrods"):
            approved(project, "lab", packages=("wrods",))

        assert get_sandbox(project, "lab").pending == ["orders"]
        assert list_grants(project, OWNER, "sandbox:lab") == []
        assert change_packages(project, OWNER, "lab", ["words"], ["wrods"]) == ("words",)


def test_the_lock_keeps_versions_when_newer_ones_appear(wheels, offline_project):
    place = Place(offline_project.state, "lab")
    write_wheel(wheels, "words", "1.0", {"words.py": "1"})
    install(place, ["words"])
    write_wheel(wheels, "words", "2.0", {"words.py": "2"})
    write_wheel(wheels, "other", "1.0", {"other.py": ""})

    shutil.rmtree(place.packages)
    install(place, ["words"])
    install(place, ["words", "other"])
    kept = (place.packages / "words.py").read_text()
    install(place, ["words>=2", "other"])

    assert (kept, (place.packages / "words.py").read_text()) == ("1", "2")
    assert place.pins.read_text() == "# words>=2\n# other\nother==1.0\nwords==2.0\n"


def test_a_package_without_a_wheel_is_refused_unbuilt(wheels, offline_project, tmp_path):
    (source := tmp_path / "raw-1.0").mkdir()
    (source / "setup.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    with tarfile.open(wheels / "raw-1.0.tar.gz", "w:gz") as archive:
        archive.add(source, source.name)

    with pytest.raises(ReservoirError, match="no usable wheels"):
        install(Place(offline_project.state, "lab"), ["raw"])
    assert not (tmp_path / "ran").exists()
