import random
import sqlite3
import subprocess
import sys
from contextlib import closing
from threading import Event

import pytest
from msgspec.structs import replace

from meaning_examples import BREAD, COMPANY, LOYALTY, NOVEL, SUPPORT
from reservoir.errors import ReservoirError
from reservoir.loading import find_inputs, load
from reservoir_imp.entries import open_entries
from reservoir_imp.meaning import learning
from reservoir_imp.meaning.analyst import Analyst
from reservoir_imp.meaning.classify import Classifier
from reservoir_imp.meaning.keywords import keywords
from reservoir_imp.meaning.memory import open_memory
from reservoir_imp.model import Entry
from reservoir_imp.stages.indexing import index_all, index_folder

SUBJECTS = {
    "baking": "flour dough oven yeast crust loaf knead butter sugar pastry bake rye",
    "sailing": "mast keel harbour anchor rudder sail tide hull deck compass yacht buoy",
    "lending": "loan mortgage interest borrower collateral credit lender debt repay default bank arrears",
}


def documents(subject, count, start=0, guard="folder:a"):
    rng = random.Random(f"{subject}{start}")
    texts = (" ".join(rng.choices([*SUBJECTS[subject].split(), "report", "the"], k=30)) for _ in range(count))
    return [document(f"{subject}{at}", text, guard) for at, text in enumerate(texts, start)]


def document(id, text, guard="folder:a"):
    return Entry(id=id, kind="document", title="", guard=guard, text=text)


def put(project, batch):
    with open_entries(project) as entries, entries.writing():
        entries.put(batch)


def add(project, batch):
    analyst = Analyst(project)
    put(project, analyst.describe(analyst.summarise(analyst.classify(batch))))
    return analyst.revise()


def stored(project):
    with open_entries(project) as entries:
        return {id: entries.get(id) for id in entries.ids("document")}


def model(project):
    with open_memory(project, {}) as memory:
        return memory.model("folder:a")


def label_words(entries):
    return {word for entry in entries for topic in entry.topics for word in topic.label.split(", ")}


def load_table(project, name):
    [source] = [source for source in COMPANY if source.name == name]
    path = project.root / f"{name}.csv"
    path.write_text(",".join(source.columns) + "\n" + ",".join("1" for _ in source.columns) + "\n")
    load(project, find_inputs(str(path), {}), name)


def sources(project):
    return {id: [mention.source for mention in entry.mentions] for id, entry in stored(project).items()}


def test_the_first_document_gets_a_summary_keywords_and_a_topic(offline_project):
    add(offline_project, [document("bread", BREAD), document("scan", ""), document("noise", "12 of the 13")])
    found = stored(offline_project)
    assert found["bread"].summary and "dough" in found["bread"].keywords
    assert [topic.weight for topic in found["bread"].topics] == [1]
    assert found["scan"].topics == found["noise"].topics == ()


def test_a_title_counts_but_a_file_name_does_not(offline_project):
    titled = replace(document("one", BREAD), title="Sourdough, sourdough", path="/recipes/scan_17.pdf")
    with_title, without = Analyst(offline_project).describe([titled, replace(titled, title="scan_17")])
    assert with_title.keywords[0] == "sourdough"
    assert without.keywords == keywords(BREAD)


def test_more_of_the_same_updates_the_model_and_a_new_subject_makes_a_new_version(offline_project):
    add(offline_project, documents("baking", 20) + documents("sailing", 20))
    first = model(offline_project)

    assert add(offline_project, documents("baking", 10, start=20)) == 0
    assert model(offline_project).version == first.version
    assert model(offline_project).matrix.sum() > 1.2 * first.matrix.sum()

    assert add(offline_project, documents("lending", 10)) == 10  # the other labels stay
    assert model(offline_project).version == first.version + 1
    for subject, words in SUBJECTS.items():
        own = [entry for id, entry in stored(offline_project).items() if id.startswith(subject)]
        assert len({entry.topics[0].label for entry in own}) == 1
        assert label_words(own) <= set(words.split())


def test_versions_grow_rarer_as_documents_come(offline_project):
    for start in range(0, 640, 20):
        add(offline_project, documents("baking", 10, start) + documents("sailing", 10, start))
    assert model(offline_project).version <= 6


def test_learning_a_batch_again_changes_nothing(offline_project):
    analyst, batch = Analyst(offline_project), documents("baking", 30)
    analyst.learn(batch)
    before = model(offline_project)
    analyst.learn(batch)
    assert add(offline_project, batch) == 0
    assert model(offline_project) == before


def test_labels_hold_no_words_of_another_folder(offline_project):
    secret = [
        replace(entry, text=entry.text + " takeover" * 9)
        for entry in documents("lending", 30, 30, "folder:b")
    ]
    add(offline_project, documents("lending", 3) + secret)
    found = stored(offline_project).values()
    assert "takeover" in label_words(entry for entry in found if entry.guard == "folder:b")
    assert "takeover" not in label_words(entry for entry in found if entry.guard == "folder:a")


@pytest.mark.parametrize("fate", ["moved", "rewritten", "removed"])
def test_labels_lose_the_words_of_a_document_that_leaves(offline_project, fate):
    [secret, *others] = documents("lending", 30)
    add(offline_project, [replace(secret, text=secret.text + " takeover" * 200), *others])
    assert "takeover" in " ".join(model(offline_project).labels)

    with open_entries(offline_project) as entries, entries.writing():
        if fate == "removed":
            entries.remove([secret.id])
        else:
            entries.put([replace(entries.get(secret.id), guard="folder:b") if fate == "moved" else secret])
    Analyst(offline_project).revise()

    assert "takeover" not in " ".join(model(offline_project).labels)
    assert "takeover" not in label_words(stored(offline_project)[entry.id] for entry in others)


def test_a_file_that_moves_to_another_department_takes_no_topic_along(offline_project, tmp_path):
    for name in ("board", "staff"):
        (tmp_path / name).mkdir()
    for at, entry in enumerate(documents("lending", 5)):
        (tmp_path / "board" / f"{at}.txt").write_text(entry.text + " takeover" * 4 * at)
    for name in ("board", "staff"):
        index_folder(offline_project, tmp_path / name)

    (tmp_path / "board/0.txt").rename(tmp_path / "staff/0.txt")
    index_all(offline_project)

    [moved] = [entry for entry in stored(offline_project).values() if entry.department == "staff"]
    assert moved.topics and label_words([moved]) <= set(moved.text.split())


def test_a_new_table_reclassifies_only_the_documents_that_it_concerns(offline_project, monkeypatch):
    load_table(offline_project, "orders")
    add(
        offline_project,
        [document("loyalty", LOYALTY), document("support", SUPPORT), *documents("sailing", 50)],
    )
    assert sources(offline_project)["support"] == []
    read, mentions = [], Classifier.mentions
    monkeypatch.setattr(
        Classifier, "mentions", lambda self, texts: read.extend(texts) or mentions(self, texts)
    )

    load_table(offline_project, "tickets")

    assert Analyst(offline_project).revise() == 1
    assert read == [SUPPORT]
    assert {id: found for id, found in sources(offline_project).items() if found} == {
        "loyalty": ["orders"],
        "support": ["tickets"],
    }


def test_a_document_that_was_on_its_way_while_a_table_came_is_caught_up(offline_project):
    analyst = Analyst(offline_project)
    on_its_way = analyst.classify([document("support", SUPPORT)])
    load_table(offline_project, "tickets")
    analyst.revise()

    put(offline_project, on_its_way)
    analyst.revise()

    assert sources(offline_project) == {"support": ["tickets"]}


def test_revising_does_not_undo_a_change_made_meanwhile(offline_project, monkeypatch):
    add(offline_project, [document("changed", SUPPORT), document("removed", SUPPORT)])
    load_table(offline_project, "tickets")
    mentions = Classifier.mentions

    def interfere(self, texts):
        monkeypatch.setattr(Classifier, "mentions", mentions)
        with open_entries(offline_project) as entries, entries.writing():
            entries.put([document("changed", NOVEL)])
            entries.remove(["removed"])
        return mentions(self, texts)

    monkeypatch.setattr(Classifier, "mentions", interfere)
    Analyst(offline_project).revise()

    assert sources(offline_project) == {"changed": []}
    assert stored(offline_project)["changed"].text == NOVEL


def test_work_that_was_stopped_or_broke_off_is_finished_later(offline_project, monkeypatch):
    put(offline_project, [document("support", SUPPORT)])
    load_table(offline_project, "tickets")
    (stop := Event()).set()
    assert Analyst(offline_project).revise(stop) == 0
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(learning, "fitted", lambda *_: 1 / 0)
        Analyst(offline_project).revise()

    assert Analyst(offline_project).revise() == 1
    assert sources(offline_project) == {"support": ["tickets"]}
    assert stored(offline_project)["support"].topics


def test_a_damaged_or_newer_file_of_models_is_refused_and_a_deleted_one_is_learnt_again(offline_project):
    add(offline_project, documents("baking", 3))
    before, path = model(offline_project), offline_project.state.folder("marketplace") / "meaning.db"
    with closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA user_version = 99")
    with pytest.raises(ReservoirError, match="newer Reservoir"):
        Analyst(offline_project).revise()
    path.write_text("rubbish" * 100)
    with pytest.raises(ReservoirError, match="delete it"):
        Analyst(offline_project).revise()

    path.unlink()

    assert Analyst(offline_project).revise() == 0
    assert model(offline_project) == before


def test_another_process_gives_topics_by_the_saved_model_without_gensim(offline_project):
    add(offline_project, documents("baking", 3))
    code = """
import sys
from reservoir.project import open_project
from reservoir_imp.meaning.analyst import Analyst
from reservoir_imp.model import Entry
import reservoir_imp.search.searching
entry = Entry(id="new", kind="document", title="", guard="folder:a", text="Knead the dough.")
print(Analyst(open_project()).describe([entry])[0].topics[0].label, "gensim" in sys.modules)
"""
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=offline_project.root, text=True)
    assert printed == f"{model(offline_project).labels[0]} False\n"
