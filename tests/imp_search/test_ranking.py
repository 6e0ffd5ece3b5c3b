"""The order of hits, with and without the neural model."""

from statistics import fmean

import pytest
from benchmarks.imp_ranking import ndcgs, plain_bm25, read_collection

from imp_search_support import document, found, put, user
from reservoir.project import open_project
from reservoir_imp.meaning.embedding import Encoder, encoder
from reservoir_imp.search import freshness
from reservoir_imp.search.indexing import update_index, update_vectors
from reservoir_imp.search.related import related
from reservoir_imp.stages import indexing
from shelves import write
from support import missing


@pytest.fixture
def semantic(offline_project, monkeypatch):
    monkeypatch.setenv("RESERVOIR_IMP_SEMANTIC", "true")
    project = open_project(offline_project.root)
    return project if encoder(project) else missing("The neural model")


def filled(project, folder):
    collection = read_collection(folder)
    put(project, *(document(id, text, title=id) for id, text in collection.texts.items()))
    return collection


def ndcg(project, judged):
    return fmean(ndcgs(lambda text: found(project, text), judged))


def test_feedback_lifts_cranfield_and_known_items_do_not_drift(offline_project, test_data):
    collection = filled(offline_project, test_data / "cranfield")
    plain = plain_bm25(collection.texts)

    assert ndcg(offline_project, collection.tasks["cranfield"]) >= 0.42
    for task in ("two words of a title", "a whole title"):
        judged = collection.tasks[task][:60]
        assert ndcg(offline_project, judged) >= fmean(ndcgs(plain, judged)) - 0.01, task


def test_the_model_lifts_cranfield_further(semantic, test_data):
    collection = filled(semantic, test_data / "cranfield")
    update_vectors(semantic)

    assert ndcg(semantic, collection.tasks["cranfield"]) >= 0.45


def test_meaning_finds_what_shares_no_word_but_only_what_may_be_read(semantic):
    doctors = "The physician prescribed antibiotics to the sick patient."
    put(
        semantic,
        document("doctors", doctors),
        document("nurses", "Nurses give medicine in a hospital ward."),
        document("tax", "Quarterly tax returns are due in April."),
        *(document(f"hidden{n}", doctors, "board") for n in range(40)),
    )
    update_vectors(semantic)
    reader, _ = user(semantic, "reader", "folder:ops")

    assert sorted(found(semantic, "doctor treats illness", reader)) == ["doctors", "nurses"]
    assert found(semantic, "doctor treats illness", reader, filters={"department": ["board"]}) == []
    assert found(semantic, "physician", reader) == ["doctors"]
    assert "doctors" in found(semantic, "doctor", reader)
    assert found(semantic, "physicianxq", reader) == []
    assert found(semantic, "volcano eruption", reader) == []
    assert [hit.id for hit in related(semantic, reader, "doctors")] == ["nurses"]

    put(semantic, remove=["doctors"])
    assert "doctors" not in found(semantic, "doctor treats illness", reader)


def test_a_missing_vector_does_no_harm_and_none_is_computed_twice(semantic, monkeypatch):
    put(semantic, *(document(f"old{n}", f"Runway salt is ordered for gate {n}.") for n in range(3)))
    semantic.search()
    encoded, encode = [], Encoder.encode
    monkeypatch.setattr(Encoder, "encode", lambda self, texts: encoded.extend(texts) or encode(self, texts))
    put(
        semantic,
        document("new", "Runway salt melts ice."),
        document("old0", "Runway salt is ordered for gate 0.", path="/moved"),
    )
    update_index(semantic)
    reader, _ = user(semantic, "reader", "folder:ops")

    with semantic.state.announce("marketplace", "here"):
        assert found(semantic, "runway salt melts", reader)[0] == "new"
    update_vectors(semantic)

    assert encoded == ["runway salt melts", "Note\nRunway salt melts ice."]


def test_many_vectors_hold_up_neither_a_folder_nor_a_search(semantic, tmp_path, monkeypatch):
    monkeypatch.setattr(indexing, "MOST_VECTORS", 1)
    monkeypatch.setattr(freshness, "VECTORS_IN_PASSING", 1)
    write(tmp_path / "docs" / "a.txt", "The physician prescribed antibiotics to the sick patient.")
    write(tmp_path / "docs" / "b.txt", "Quarterly tax returns are due in April.")

    assert indexing.index_folder(semantic, tmp_path / "docs").lacks_vectors
    assert [len(found(semantic, text)) for text in ("physician", "doctor treats illness")] == [1, 0]
    assert not indexing.index_all(semantic).lacks_vectors
    assert len(found(semantic, "doctor treats illness")) == 1


def test_damaged_vectors_are_computed_again(semantic):
    put(semantic, document("doctors", "The physician prescribed antibiotics to the sick patient."))
    update_vectors(semantic)
    [file] = semantic.state.folder("marketplace", "vectors").glob("*.db")
    file.write_text("Not a database, and long enough to be read as the start of one. " * 9)

    assert found(semantic, "doctor treats illness") == ["doctors"]
