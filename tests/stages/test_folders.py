"""Departments, on which grants hang, and the commands."""

import json

import pytest

import reservoir
from reservoir.errors import ReservoirError
from reservoir_imp.folders import remember, stop_watching, watched_folders
from reservoir_imp.stages.indexing import forget_folder, index_all, index_folder
from shelves import stored, write
from support import run_cli


def configure(project, folders):
    (project.root / "reservoir.toml").write_text(
        f'[project]\nname = "{project.name}"\n[imp]\nfolders = {folders}\n'
    )
    return reservoir.open(project.root)


def folder(path):
    return write(path / "memo.txt", f"A memo in {path}.").parent


def guards(project):
    return sorted(entry.guard for entry in stored(project))


def test_no_folder_gets_anothers_department_by_accident(offline_project, tmp_path):
    first, second, third = (folder(tmp_path / name) for name in ("a/docs", "b/docs", "c/Docs"))

    assert [remember(offline_project, path)[0] for path in (first, second, first)] == [
        "docs",
        "docs-2",
        "docs",
    ]
    with pytest.raises(ReservoirError, match="Department docs has the folder"):
        remember(offline_project, third, "docs")
    stop_watching(offline_project, "docs")
    assert [remember(offline_project, path)[0] for path in (third, first)] == ["Docs-3", "docs"]


def test_a_department_may_be_renamed_or_follow_its_folder(offline_project, tmp_path):
    docs = folder(tmp_path / "docs")
    index_folder(offline_project, docs)

    index_folder(offline_project, docs, "legal")
    assert guards(offline_project) == ["folder:legal"]
    index_folder(offline_project, moved := docs.rename(tmp_path / "papers"), "legal")
    assert (guards(offline_project), watched_folders(offline_project)) == (["folder:legal"], {"legal": moved})


def test_an_inner_folders_files_reach_the_outer_departments_readers_only_on_request(
    offline_project, tmp_path
):
    outer, inner = folder(tmp_path / "company"), folder(tmp_path / "company" / "hr")
    index_folder(offline_project, inner)
    index_folder(offline_project, outer)
    assert guards(offline_project) == ["folder:company", "folder:hr"]

    forget_folder(offline_project, str(inner))
    index_all(offline_project)
    assert guards(offline_project) == ["folder:company"]
    index_folder(offline_project, inner, "company")
    assert guards(offline_project) == ["folder:company"] * 2


def test_the_settings_name_folders_and_take_them_away(offline_project, tmp_path):
    folder(offline_project.root / "in")
    remember(offline_project, folder(tmp_path / "sales"))
    project = configure(offline_project, '{hr = "in", twin = "in", sales = "elsewhere", own = "data/lake"}')

    done = index_all(project)

    assert (guards(project), len(done.problems)) == (["folder:hr", "folder:sales"], 3)
    with pytest.raises(ReservoirError, match="Take it out there"):
        forget_folder(project, "hr")
    project = configure(project, "{}")
    assert index_all(project).removed == 1
    assert remember(project, folder(tmp_path / "hr"))[0] == "hr-2"


def test_a_projects_own_folders_move_with_it(offline_project, tmp_path):
    index_folder(offline_project, folder(offline_project.root / "docs"))
    [before] = stored(offline_project)

    index_all(project := reservoir.open(offline_project.root.rename(tmp_path / "moved")))

    assert [(entry.id, entry.path) for entry in stored(project)] == [
        (before.id, f"{project.root}/docs/memo.txt")
    ]


@pytest.mark.parametrize(
    ("path", "department", "message"),
    [
        ("nowhere", None, "does not exist"),
        ("reservoir.toml", None, "is a file"),
        ("data/mine", None, "never indexed"),
        ("views", "", "cannot name a department"),
    ],
)
def test_what_cannot_be_watched_is_refused_and_not_remembered(offline_project, path, department, message):
    offline_project.state.folder("mine")
    with pytest.raises(ReservoirError, match=message):
        index_folder(offline_project, offline_project.root / path, department)
    assert watched_folders(offline_project) == {}


def test_the_commands_list_unread_files_and_forget_only_when_told_to(offline_project, tmp_path):
    root, docs = offline_project.root, folder(tmp_path / "docs")
    write(docs / "broken.docx", "not a zip")

    indexed = run_cli(root, "imp", "index", docs, env={"PATH": "", "JAVA_HOME": ""})
    status = json.loads(run_cli(root, "imp", "status", "--json").stdout)

    assert "2 documents in department docs: 2 added" in indexed.stdout
    assert "imp status" in indexed.stderr
    assert [(file["path"], file["status"]) for file in status["unread"]] == [
        (f"{docs}/broken.docx", "corrupt")
    ]
    assert [(one["documents"], one["unread"]) for one in status["folders"]] == [(2, 1)]
    assert "Add --yes" in run_cli(root, "imp", "forget", "docs", check=False).stderr
    assert str(docs) in run_cli(root, "imp", "folders").stdout
    run_cli(root, "imp", "forget", "docs", "--yes")
    assert stored(offline_project) == []
