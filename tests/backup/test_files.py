"""Backups of a project that keeps nothing in Kafka."""

import ast
import hashlib
import json
import os
import shutil
import zipfile
from pathlib import Path, PurePosixPath

import pytest

from imp_search_support import found
from jobs_support import fill, write_job
from reservoir.access.grants import Terms, grant
from reservoir.access.principal import OWNER
from reservoir.access.rights import rights_of
from reservoir.access.tokens import principal_of
from reservoir.access.users import add_user, list_users, principal_named
from reservoir.errors import ReservoirError
from reservoir.jobs.launch import launch
from reservoir.lineage import Node, all_edges, record
from reservoir.project import open_project
from reservoir_deploy.backup import inventory, restoring
from reservoir_deploy.backup.restoring import restore
from reservoir_deploy.backup.saving import back_up
from reservoir_deploy.scaffold import init_project
from reservoir_deploy.status import SUPERVISOR
from reservoir_imp.comments import add_comment, list_comments
from reservoir_imp.stages.indexing import index_all, index_folder
from support import run_cli

REPOSITORY = Path(__file__).parents[2]


@pytest.fixture
def project(offline_project):
    offline_project.token = add_user(offline_project, OWNER, "ada")
    (offline_project.root / "views" / "one.sql").write_text("select 1")
    return offline_project


@pytest.fixture
def file(project, tmp_path):
    return Path(back_up(project, tmp_path / "backup.zip").file)


def tree(root):
    return {
        str(path.relative_to(root)): (
            path.lstat().st_mode,
            path.readlink() if path.is_symlink() else path.read_bytes(),
        )
        for path in root.rglob("*")
        if path.is_symlink() or path.is_file()
    }


def named_in_data(node):
    """The constant start of a path like `state.folder("a", "b") / "c"`; None for any other expression."""
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Div):
        start, rest = named_in_data(node.left), [node.right]
        if (
            isinstance(node.right, ast.Constant)
            and node.right.value == "data"
            and "root" in ast.unparse(node.left)
        ):
            return []
    elif isinstance(node, ast.Call) and ast.unparse(node.func).lower().endswith(
        ("state.folder", "').folder")
    ):
        start, rest = [], node.args
    else:
        return None
    return None if start is None else [*start, *(getattr(part, "value", None) for part in rest)]


def test_all_that_the_code_keeps_in_data_is_saved_or_declared_as_left_out():
    named = set()
    for source in REPOSITORY.glob("*/reservoir*/**/*.py"):
        if "state" in (text := source.read_text()) and not source.is_relative_to(REPOSITORY / ".venv"):
            for parts in filter(None, map(named_in_data, ast.walk(ast.parse(text)))):
                known = parts[: 2 if parts[0] in inventory.MIXED else 1]
                named |= {PurePosixPath(*known)} if all(isinstance(part, str) for part in known) else set()

    assert {"audit", "mask.key", "marketplace/entries.db", "connect/slots"} < set(map(str, named))
    assert sorted(str(path) for path in named if not inventory.is_known(path)) == []
    assert not inventory.is_known(PurePosixPath("new")) and not inventory.is_known(PurePosixPath("jobs/new"))


def test_a_project_comes_back_in_another_folder(project, tmp_path):
    (documents := tmp_path / "documents").mkdir()
    (documents / "plan.txt").write_text("The harbour needs dredging.")
    index_folder(project, documents)
    [hit] = found(project, "dredging")
    add_comment(project, OWNER, hit, "Agreed, by winter")
    home = project.state.folder("sandboxes", "lab", "home")
    (home / os.fsdecode(b"caf\xe9 100%.sh")).write_text("echo")
    next(home.iterdir()).chmod(0o750)
    (home / "empty").mkdir()
    (home / "link").symlink_to(project.state.folder() / "secrets.json")
    os.mkfifo(home / "pipe")
    (project.state.folder("sandboxes", "lab", "packages") / "big").touch()
    (project.state.folder() / "mask.key").write_text("k" * 32)
    (project.root / "server.pem").write_text("pem")
    (project.root / "in").mkdir()
    secrets = project.state.secrets()

    done = run_cli(project.root, "backup", tmp_path / "b.zip", "--include", "server.pem", "--json")
    run_cli(tmp_path / "new", "restore", tmp_path / "b.zip")

    assert json.loads(done.stdout)["left_out"] == ["in"]
    assert (tmp_path / "b.zip").stat().st_mode & 0o777 == 0o600
    new = open_project(tmp_path / "new")
    assert (new.name, new.state.secrets(), principal_of(new, project.token).name) == (
        project.name,
        secrets,
        "ada",
    )
    assert tree(new.root / "data/sandboxes") == {f"lab/home/{name}": it for name, it in tree(home).items()}
    assert (new.root / "data/sandboxes/lab/home/empty").is_dir() and (new.root / "jobs").is_dir()
    for path in ("server.pem", "views/one.sql", "data/mask.key"):
        assert (new.root / path).read_bytes() == (project.root / path).read_bytes()
    assert tree(new.root / "data/audit") == tree(project.root / "data/audit")
    assert (new.root / "data").stat().st_mode & 0o777 == 0o700
    assert found(new, "winter") == [hit]
    index_all(new)
    assert [comment.text for comment in list_comments(new, OWNER, hit)] == ["Agreed, by winter"]


def test_overwriting_needs_consent_and_loses_no_file_audit_event_or_lineage(project, file):
    add_user(project, OWNER, "bob")
    record(project, Node("table", "wages"), Node("job", "report"))
    fill(project, "t", id=[1])
    (project.root / "views" / "one.sql").write_text("select 2")
    (project.state.folder("sandboxes", "later", "home") / "work").write_text("mine")
    events, edges = tree(project.root / "data/audit"), set(all_edges(project))

    refused = run_cli(project.root, "restore", file, check=False)

    assert refused.returncode == 1 and len(list_users(project)) == 2
    assert all(
        part in refused.stdout for part in ("views/one.sql", "data/sandboxes", "rows of the store", "--yes")
    )
    aside = Path(restore(project.root, file, overwrite=True).set_aside)
    assert [user.name for user in list_users(project)] == ["ada"]
    assert [(root / "views/one.sql").read_text() for root in (project.root, aside)] == [
        "select 1",
        "select 2",
    ]
    assert (aside / "data/sandboxes/later/home/work").exists() and not project.state.names_in("sandboxes")
    assert [text for _, text in tree(project.root / "data/audit").values()] == [
        text for _, text in events.values()
    ]
    assert set(all_edges(project)) == edges
    assert project.sql("select id from t", committed=True).to_pylist() == [{"id": 1}]


def test_a_job_that_has_run_since_the_backup_gives_no_rights_by_what_it_once_read(project, tmp_path):
    for table in ("open", "wages"):
        fill(project, table, id=[1])
    grant(project, OWNER, "ada", "open", Terms())
    for name in ("steady", "edited"):
        launch(
            project,
            write_job(project, f"steps: {{a: {{sql: from open, into: {name}}}}}", name=name),
            progress=False,
        )
    back_up(project, tmp_path / "b.zip")
    launch(
        project,
        write_job(project, "steps: {a: {sql: from wages, into: edited}}", name="edited"),
        progress=False,
    )
    shutil.copytree(project.root / "data/lake", tmp_path / "new/data/lake")

    [note] = restore(tmp_path / "new", tmp_path / "b.zip").notes

    new = open_project(tmp_path / "new")
    assert note.startswith("Job edited has written since")
    assert rights_of(new, principal_named(new, "ada"), committed=True).names() == ["open", "steady"]


def test_a_damaged_store_is_restored_over(project, file):
    (project.state.folder() / "state.db").write_text("not a database" * 100)

    assert restore(project.root, file, overwrite=True).replaces == ["data/state.db, which is damaged"]
    assert principal_of(project, project.token).name == "ada"


def test_a_running_project_is_refused(project, file):
    with project.state.announce(SUPERVISOR, "1"), pytest.raises(ReservoirError, match="is running"):
        restore(project.root, file, overwrite=True)


def test_a_restore_that_stops_holds_the_project_until_it_is_repeated(project, file, tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(restoring, "import_store", interrupt)
        restore(tmp_path / "new", file)

    with pytest.raises(ReservoirError, match="has not finished"):
        open_project(tmp_path / "new")
    with pytest.raises(ReservoirError, match="has not finished"):
        restore(tmp_path / "new", file, only="kafka")
    assert restore(tmp_path / "new", file, overwrite=True).done
    assert len(list_users(open_project(tmp_path / "new"))) == 1


def test_a_backup_that_fails_leaves_the_last_one_and_replaces_nothing_else(project, file, tmp_path):
    def interrupt(size):
        raise KeyboardInterrupt

    before = file.read_bytes()
    with pytest.raises(KeyboardInterrupt):
        back_up(project, file, advance=interrupt)

    assert (file.read_bytes(), sorted(path.name for path in tmp_path.iterdir())) == (
        before,
        [file.name, "offline"],
    )
    (tmp_path / "thesis.txt").write_text("mine")
    for target, told in [
        (tmp_path / "thesis.txt", "not a backup to replace"),
        (project.root / "data" / "b.zip", "is what the backup saves"),
        (tmp_path / "none" / "b.zip", "no folder"),
    ]:
        with pytest.raises(ReservoirError, match=told):
            back_up(project, target)
    with pytest.raises(ReservoirError, match=f"is a backup of project {project.name}"):
        back_up(init_project(tmp_path / "other"), file)
    for part in ("store", "kafka"):
        with pytest.raises(ReservoirError, match=f"is a backup of project {project.name}"):
            restore(tmp_path / "other", file, overwrite=True, only=part)
    with pytest.raises(ReservoirError, match="Cannot include"):
        back_up(project, file, [Path("../thesis.txt")])


def rewritten(file, change):
    with zipfile.ZipFile(file) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    change(manifest := json.loads(members.pop("manifest.json")), members)
    with zipfile.ZipFile(file, "w") as archive:
        for name, content in {**members, "manifest.json": json.dumps(manifest)}.items():
            archive.writestr(name, content)


def adding(*names, link=None):
    def change(manifest, members):
        manifest["items"] += [{"name": link, "kind": "link", "target": "../../.."}] if link else []
        for name in names:
            members[name] = b""
            manifest["items"].append({"name": name, "kind": "file", "sha256": hashlib.sha256().hexdigest()})

    return change


@pytest.mark.parametrize(
    ("change", "told"),
    [
        (lambda manifest, _: manifest.update(format=2, items="other"), "newer Reservoir"),
        (lambda manifest, _: manifest.update(data_format=2), "newer Reservoir"),
        (lambda _, members: members.update({"project/views/one.sql": b"select 2"}), "checksum"),
        (lambda _, members: members.pop("store.db"), "damaged"),
        (lambda manifest, _: manifest.update(items=[]), "it lacks"),
        (adding("project/../../../../x"), "leads out"),
        (adding("project/%2E%2E/x"), "leads out"),
        (adding("/x"), "leads out"),
        (adding("project/views/out/x", link="project/views/out"), "leads out"),
        (adding(link="project/data/audit/x"), "no backup holds"),
        (adding("project/data/lake/t/x"), "no backup holds"),
    ],
)
def test_a_damaged_newer_or_escaping_archive_changes_nothing(file, tmp_path, change, told):
    rewritten(file, change)
    before = tree(tmp_path)

    with pytest.raises(ReservoirError, match=told):
        restore(tmp_path / "new", file, overwrite=True)

    assert {name for name in tree(tmp_path) if name not in before} <= {"new/data/run/stack.lock"}


def test_a_cut_or_garbled_file_is_refused_or_restores_exactly(project, file, tmp_path):
    whole = file.read_bytes()
    for at in range(0, len(whole), len(whole) // 12):
        for content in (whole[:at], whole[:at] + bytes([whole[at] ^ 0xFF]) + whole[at + 1 :]):
            file.write_bytes(content)
            try:
                restore(tmp_path / "new", file)
            except ReservoirError as error:
                assert "is damaged" in str(error) and not (tmp_path / "new/reservoir.toml").exists()
            else:  # the byte was one of zip's own, such as a time
                assert tree(tmp_path / "new/views") == tree(project.root / "views")
            shutil.rmtree(tmp_path / "new", ignore_errors=True)


def test_nothing_is_written_through_a_link_that_leaves_the_project(project, file, tmp_path):
    shutil.rmtree(project.root / "views")
    (tmp_path / "elsewhere").mkdir()
    (project.root / "views").symlink_to(tmp_path / "elsewhere")

    with pytest.raises(ReservoirError, match="leads out of the project"):
        restore(project.root, file, overwrite=True)

    assert not any((tmp_path / "elsewhere").iterdir())


@pytest.mark.parametrize("keep_settings", [False, True])
def test_settings_may_name_a_file_of_secrets_that_the_backup_lacks(offline_project, tmp_path, keep_settings):
    root, file = offline_project.root, tmp_path / "backup.zip"
    (root / "secrets.properties").write_text("interval=7s\n")
    with (root / "reservoir.toml").open("a") as settings:
        settings.write('[persist]\ncommit_interval = "${file:secrets.properties:interval}"\n')
    back_up(open_project(root), file)

    assert restore(root, file, overwrite=True, keep_settings=keep_settings).done
    assert open_project(root).settings.persist.commit_interval == 7
