"""Repeated and late batches, and the stages under `up`."""

import pytest

from reservoir.naming import persisted_topics
from reservoir_deploy.stack import running, status
from reservoir_imp.folders import remember
from reservoir_imp.stages.indexing import index_folder
from reservoir_imp.stages.ledger import open_ledger
from reservoir_imp.stages.pipeline import STAGES, Batch, convert, open_tools, store, summarise
from reservoir_imp.stages.scan import EVERYWHERE, reconcile, survey
from reservoir_imp.stages.territory import Territory
from shelves import hits, paths, stored, write
from support import wait_until


@pytest.fixture
def tools(offline_project):
    with open_tools(offline_project, 1, learns=False) as tools:
        yield tools


@pytest.fixture
def memo(offline_project, tmp_path):
    path = write(tmp_path / "docs" / "memo.txt", "First draft.")
    remember(offline_project, path.parent)
    return path


def scanned(project):
    with open_ledger(project) as ledger:
        territory = Territory(project, ledger)
        reconcile(ledger, territory, survey(ledger, territory, EVERYWHERE))
        return Batch(ledger.in_state("waiting"))


def test_a_late_batch_neither_undoes_a_change_nor_revives_a_deleted_file(tools, memo):
    first = convert(tools, scanned(tools.project))
    memo.write_text("The second draft.")
    second = convert(tools, scanned(tools.project))

    assert [len(store(tools, batch).entries) for batch in (second, first, second)] == [1, 0, 0]
    assert [entry.text for entry in stored(tools.project)] == ["The second draft."]
    memo.write_text("And now the third draft.")
    third = convert(tools, scanned(tools.project))
    memo.unlink()
    scanned(tools.project)
    assert store(tools, third).entries == stored(tools.project) == []


def test_a_file_that_grows_or_turns_into_a_link_after_the_scan_is_not_stored(tools, memo, tmp_path):
    batch = scanned(tools.project)
    memo.write_text("First draft, and more of it.")
    assert convert(tools, batch).entries == []

    batch = scanned(tools.project)
    memo.unlink()
    memo.symlink_to(write(tmp_path / "secret.txt", "swordfish"))
    assert convert(tools, batch).entries == []


def test_a_document_that_breaks_an_analysis_holds_up_no_other(tools, memo):
    write(memo.with_name("poison.txt"), "A poisoned draft of the yearly report.")
    memo.write_text("A harmless draft of the yearly report.")
    working = tools.analyst.summarise
    tools.analyst.summarise = lambda entries: [
        1 / 0 if "poison" in e.text else working([e])[0] for e in entries
    ]

    entries = summarise(tools, convert(tools, scanned(tools.project))).entries

    assert sorted((entry.path == str(memo), bool(entry.summary)) for entry in entries) == [
        (False, False),
        (True, True),
    ]


def test_under_up_files_pass_through_topics_that_appear_with_the_first_folder(make_project, tmp_path):
    project = make_project('[persist]\ntopics = ["*"]\n[imp]\nworkers = 2')
    cluster, docs = project.cluster(), write(tmp_path / "docs" / "memo.txt", "The walrus eats clams.").parent
    names = [cluster.own_topic(f"imp.{stage.__name__}") for stage in STAGES]

    def has_passed_through_kafka():
        dropped = write(docs / f"{len(paths(project))}.txt", "A gramophone.")
        wait_until(lambda: str(dropped) in paths(project, "gramophone"))
        last = cluster.describe(names[-1])
        return last and all(cluster.offsets(last, "newest").values())

    with running(project, only=["marketplace"]):
        assert cluster.describe_all(names) == {}
        index_folder(project, docs)
        wait_until(has_passed_through_kafka, timeout=180)
        large = write(docs / "large.txt", "Harbour dues rose. " * 100_000 + "Zeppelin.")
        wait_until(lambda: paths(project, "zeppelin") == [str(large)])

    assert persisted_topics(project.settings, names) == []
    assert cluster.topic_config(names[0])["retention.ms"] == "3600000"


def test_with_no_kafka_up_follows_the_folders_by_itself(offline_project, tmp_path):
    project, docs = offline_project, write(tmp_path / "docs" / "memo.txt", "The walrus eats clams.").parent
    index_folder(project, docs)
    [before] = hits(project)
    moved = (docs / "memo.txt").rename(docs / "moved while down.txt")

    with running(project, only=["marketplace"]):
        wait_until(lambda: [(hit.id, hit.path) for hit in hits(project)] == [(before.id, str(moved))])
        with (docs / "slow.txt").open("w") as slow:
            print("The first half.", file=slow, flush=True)
            wait_until(lambda: paths(project, "half"))
            print("A gramophone.", file=slow)
        wait_until(lambda: paths(project, "gramophone"))
        with (project.root / "reservoir.toml").open("a") as settings:
            settings.write(f'[imp]\nfolders = {{legal = "{tmp_path}/legal"}}\n')
        wait_until(lambda: "legal is missing" in str(status(project).problems))
        write(tmp_path / "legal" / "deep" / "terms.md", "A zeppelin.")
        moved.unlink()
        wait_until(lambda: sorted(hit.department for hit in hits(project)) == ["docs", "legal"])
        wait_until(lambda: not status(project).problems)
