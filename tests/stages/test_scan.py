"""The index matches the folders, whatever happened to them since the last scan."""

import os
import secrets
import shutil

import pytest

from reservoir.access.principal import OWNER
from reservoir_imp.comments import add_comment, list_comments
from reservoir_imp.entries import open_entries
from reservoir_imp.search import searching
from reservoir_imp.search.indexing import update_index
from reservoir_imp.stages import indexing, territory
from reservoir_imp.stages.disk import birth
from reservoir_imp.stages.indexing import forget_folder, index_all, index_folder, rebuild
from reservoir_imp.stages.ledger import open_ledger
from reservoir_imp.stages.reports import list_folders
from reservoir_imp.stages.scan import survey
from shelves import Shelves, hits, paths, stored, write


@pytest.fixture
def project(offline_project):
    return offline_project


@pytest.fixture
def docs(tmp_path):
    write(tmp_path / "docs" / "memo.txt", "The walrus eats clams.")
    return tmp_path / "docs"


def commented(project, folder):
    index_folder(project, folder)
    [hit] = hits(project, "walrus")
    add_comment(project, OWNER, hit.id, "Checked")
    return hit.id


def has_comment(project, word):
    return [bool(list_comments(project, OWNER, hit.id)) for hit in hits(project, word)]


def needs_birth_times(path):
    if not birth(str(path)):
        pytest.skip("This file system records no birth times")


def test_moves_changes_and_deletions_are_followed_and_comments_with_them(project, docs):
    write(docs / "plan.md", "# Plan\n\nBuy a zeppelin.")
    write(docs / "old.txt", "A gramophone.")
    id = commented(project, docs)
    (docs / "sub").mkdir()
    (docs / "memo.txt").rename(docs / "sub" / "note.txt")
    write(docs / "plan.md", "# Plan\n\nBuy a submarine.")
    (docs / "old.txt").unlink()

    done = index_folder(project, docs)

    assert (done.documents, done.added, done.changed, done.moved, done.removed) == (2, 0, 1, 1, 1)
    assert [(hit.id, hit.path) for hit in hits(project, "walrus")] == [(id, str(docs / "sub" / "note.txt"))]
    assert has_comment(project, "walrus") == [True]
    assert [len(hits(project, word)) for word in ("zeppelin", "gramophone", "submarine")] == [0, 0, 1]


def test_indexing_again_reads_and_writes_nothing(project, docs):
    index_folder(project, docs)
    os.utime(docs / "memo.txt", (0, 0))
    steps = set()
    with open_entries(project) as entries:
        before = entries.position()
        index_folder(project, docs, progress=lambda step, *_: steps.add(step))
        assert entries.position() == before
    assert "documents" not in steps


def test_an_edit_that_keeps_size_and_time_is_seen(project, docs):
    index_folder(project, docs)
    before = (docs / "memo.txt").stat()
    write(docs / "memo.txt", "The badger eats clams.")
    os.utime(docs / "memo.txt", ns=(before.st_atime_ns, before.st_mtime_ns))

    assert index_folder(project, docs).changed == 1
    assert len(hits(project, "badger")) == 1


@pytest.mark.parametrize("order", [("docs", "legal"), ("legal", "docs")])
@pytest.mark.parametrize("across_disks", [False, True])
def test_a_file_that_moves_to_another_department_keeps_its_id_and_changes_its_guard(
    project, docs, order, across_disks
):
    id, legal = commented(project, docs), docs.with_name("legal")
    legal.mkdir()
    (shutil.copy if across_disks else shutil.move)(docs / "memo.txt", legal)
    (docs / "memo.txt").unlink(missing_ok=True)

    for name in order:
        index_folder(project, docs.with_name(name))

    assert [(entry.id, entry.guard) for entry in stored(project)] == [(id, "folder:legal")]
    assert [hit.id for hit in hits(project, department=["legal"])] == [id]


def test_a_copy_is_a_new_document_even_if_the_original_is_edited(project, docs):
    id = commented(project, docs)
    shutil.copy(docs / "memo.txt", docs / "a copy.txt")
    write(docs / "draft", "The narwhal eats cod.").replace(docs / "memo.txt")  # as editors save

    index_folder(project, docs)

    assert [hit.id for hit in hits(project, "narwhal")] == [id]
    assert has_comment(project, "walrus") == [False]


def test_comments_on_a_deleted_copy_do_not_reach_another_departments_next_copy(project, docs):
    commented(project, docs)
    legal = write(docs.with_name("legal") / "memo.txt", (docs / "memo.txt").read_text()).parent
    index_folder(project, legal)
    (docs / "memo.txt").unlink()
    index_all(project)
    shutil.copy(legal / "memo.txt", legal / "again.txt")

    index_all(project)

    assert has_comment(project, "walrus") == [False, False]


def test_a_file_keeps_its_id_when_a_new_one_takes_its_name_and_when_its_folder_is_renamed(project, docs):
    needs_birth_times(docs)
    id = commented(project, docs)
    write((docs / "memo.txt").rename(docs / "old.txt"), "The walrus sleeps.")
    write(docs / "memo.txt", "The narwhal eats cod.")
    index_folder(project, docs)
    assert has_comment(project, "narwhal") == [False]

    index_folder(project, docs.rename(docs.with_name("papers")))

    assert [(hit.id, hit.department) for hit in hits(project, "walrus")] == [(id, "papers")]


def test_lock_files_drafts_links_and_the_projects_data_are_passed_over(project, tmp_path):
    secret = write(tmp_path / "outside" / "secret.txt", "The password is swordfish.")
    root = project.root
    for name in (
        "~$memo.docx",
        ".~lock.memo.odt#",
        "memo.txt.part",
        "memo.txt~",
        ".git/a.txt",
        "data/notes.txt",
    ):
        write(root / name, "swordfish")
    (root / "link.txt").symlink_to(secret)
    (root / "linked").symlink_to(secret.parent)
    (root / "loop").symlink_to(root)
    os.mkfifo(root / "pipe.txt")
    kept = [write(root / "folder.txt" / "data" / "MEMO.TXT", "The walrus eats clams.")]

    index_folder(project, root)

    assert paths(project) == list(map(str, kept))


def test_a_folder_that_becomes_a_link_leaks_nothing(project, docs, tmp_path):
    write(docs / "sub" / "a.txt", "A gramophone.")
    index_folder(project, docs)
    shutil.rmtree(docs / "sub")
    (docs / "sub").symlink_to(write(tmp_path / "outside" / "a.txt", "swordfish").parent)

    index_all(project)

    assert paths(project) == [str(docs / "memo.txt")]


def test_odd_names_are_indexed(project, tmp_path):
    folder = tmp_path / os.fsdecode(b"caf\xe9 %_")
    names = ["line\nbreak.txt", "'; --.md", "Größe 日本.txt", os.fsdecode(b"caf\xe9.txt"), "x" * 250 + ".txt"]
    for number, name in enumerate(names):
        write(folder / name, f"Walrus number {number}.")

    assert index_folder(project, folder).added == len(hits(project, "walrus")) == len(names)
    assert index_all(project).added == 0


@pytest.mark.parametrize("fate", ["missing", "unmounted", "unreadable"])
def test_a_folder_that_is_away_keeps_its_documents_and_comments(project, docs, fate, monkeypatch):
    commented(project, docs)

    def refuse(path, listing=os.scandir):
        if path == str(docs):
            raise PermissionError(13, "Permission denied")  # root could read it whatever its mode
        return listing(path)

    away = (
        docs.rename(docs.with_name("away"))
        if fate != "unreadable"
        else monkeypatch.setattr(os, "scandir", refuse)
    )
    if fate == "unmounted":
        docs.mkdir()
    monkeypatch.setattr(territory, "device_of", lambda path: -1)  # mounting takes privileges

    done = index_all(project)

    assert (done.removed, len(done.problems), has_comment(project, "walrus")) == (0, 1, [True])
    assert str(docs) in list_folders(project)[0].problem
    away.replace(docs) if away else monkeypatch.undo()
    assert index_all(project).problems == []
    (docs / "memo.txt").unlink()
    assert index_all(project).removed == 1


@pytest.mark.parametrize("fate", ["deleted", "made anew", "emptied"])
def test_a_deleted_or_emptied_folder_has_no_documents_until_they_return(project, docs, fate):
    commented(project, docs)
    (docs / "memo.txt").unlink()
    if fate != "emptied":
        docs.rmdir()
    if fate == "made anew":
        docs.mkdir()

    done = index_folder(project, docs)

    assert (done.removed, paths(project), bool(done.problems)) == (1, [], fate == "deleted")
    write(docs / "memo.txt", "The walrus eats clams.")
    assert (index_all(project).problems, has_comment(project, "walrus")) == ([], [True])


def test_comments_pass_from_a_deleted_original_to_its_copy_and_return_with_it(project, docs):
    commented(project, docs)
    original = docs / "memo.txt"
    for name in ("second.txt", "third.txt"):
        shutil.copy(original, docs / name)
        index_all(project)
        original.unlink()
        index_all(project)
        original = docs / name

        assert (paths(project, "checked"), has_comment(project, "walrus")) == ([str(original)], [True])
    shutil.copy(original, docs / "memo.txt")
    index_all(project)
    assert len(paths(project, "checked")) == 1


def test_comments_return_with_a_forgotten_folder_and_outlive_the_stored_entries(project, docs):
    commented(project, docs)

    assert (forget_folder(project, "docs"), paths(project)) == (1, [])
    index_folder(project, docs)
    assert has_comment(project, "walrus") == [True]
    rebuild(project, reread=True)
    assert has_comment(project, "walrus") == [True]
    shutil.rmtree(project.root / "data" / "marketplace")
    index_folder(project, docs)
    assert has_comment(project, "walrus") == [True]


def test_the_scan_of_one_path_lists_no_other_folder(project, docs, monkeypatch):
    index_folder(project, docs)
    dropped, listed = write(docs / "new.txt", "A gramophone."), []
    monkeypatch.setattr(territory, "_listing", lambda folder: listed.append(folder) or [])

    with open_ledger(project) as ledger:
        assert survey(ledger, territory.Territory(project, ledger), str(dropped)) == {str(dropped)}
    assert str(docs) not in listed


def test_a_long_run_makes_documents_searchable_before_it_ends(project, docs, monkeypatch):
    for number in range(4):
        write(docs / f"{number}.txt", f"Gramophone number {number}.")
    monkeypatch.setattr(indexing, "_FIRST", 2)
    monkeypatch.setattr(indexing, "update_index", lambda project: None)
    monkeypatch.setattr(searching, "freshen", lambda project, principal: None)
    update_index(project)

    index_folder(project, docs)

    assert len(hits(project)) == 5


def test_after_any_changes_the_index_matches_the_folders_and_files_keep_their_ids(project, tmp_path):
    needs_birth_times(tmp_path)
    print("seed", seed := secrets.randbelow(10**6))
    shelves = Shelves(tmp_path / "shared", seed)
    shelves.add(15)
    for _ in range(4):
        shelves.stir(20)
        for folder in shelves.random.sample(list(shelves.folders.values()), 2):
            index_folder(project, folder)

        assert shelves.differences(project) == shelves.renumbered(project) == []
    next(iter(shelves.files.values())).write_text("The checker must notice this.")
    assert shelves.differences(project)
