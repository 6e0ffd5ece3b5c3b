import os
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import numpy as np
import pytest
from benchmarks.imp_sources import read_collections
from huggingface_hub import try_to_load_from_cache

from meaning_examples import share_right
from reservoir.errors import ReservoirError
from reservoir.project import open_project
from reservoir_imp.meaning.classify import Classifier
from reservoir_imp.meaning.embedding import REVISIONS, TOKENIZER, encoder
from support import missing


@pytest.fixture
def model(offline_project, monkeypatch):
    monkeypatch.setenv("RESERVOIR_IMP_SEMANTIC", "true")
    return encoder(open_project(offline_project.root)) or missing("The neural model")


@pytest.fixture
def refusing_hub():
    class Refuse(BaseHTTPRequestHandler):
        def do_HEAD(self):
            server.asked.append(self.path)
            self.send_error(403)

    with HTTPServer(("127.0.0.1", 0), Refuse) as server:
        server.asked = []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def has_encoder(project, hub, **environment):
    """Ask in a new process, as each command does."""
    code = (
        "from reservoir.project import open_project; from reservoir_imp.meaning.embedding import encoder;"
        "print(bool(encoder(open_project())))"
    )
    ours = {
        "RESERVOIR_IMP_SEMANTIC": "true",
        "HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}",
        "no_proxy": "*",
    }
    done = subprocess.run(
        [sys.executable, "-c", code],
        cwd=project.root,
        env={**os.environ, **ours, **environment},
        capture_output=True,
        text=True,
        check=True,
    )
    return done.stdout == "True\n", done.stderr


def test_there_is_no_encoder_when_it_is_turned_off(offline_project):
    assert encoder(offline_project) is None


def test_like_meanings_get_close_unit_vectors_whatever_else_is_in_the_batch(model):
    vectors = model.encode(["The plane was late", "a delayed flight", "rye bread " * 5000, "", "\ud800"])
    assert np.allclose(np.linalg.norm(vectors, axis=1), 1, atol=1e-5)
    assert vectors[0] @ vectors[1] > vectors[0] @ vectors[2] + 0.3
    assert np.allclose(model.encode(["a delayed flight"])[0], vectors[1], atol=1e-5)
    assert model.encode([]).shape == (0, model.dimensions)


def test_the_model_finds_more_of_spiders_databases(model, test_data):
    data = read_collections(test_data)
    assert share_right(Classifier(data.sources("described"), model), data) >= 0.85


def test_a_cached_model_needs_no_network(model, offline_project, refusing_hub):
    assert has_encoder(offline_project, refusing_hub)[0]
    assert not refusing_hub.asked


def test_a_model_that_cannot_be_fetched_is_reported_and_tried_once(offline_project, refusing_hub, tmp_path):
    found, said = has_encoder(offline_project, refusing_hub, HF_HUB_CACHE=str(tmp_path / "empty"))
    assert not found
    assert said.count("Cannot fetch the model") == 1
    assert has_encoder(offline_project, refusing_hub, HF_HUB_CACHE=str(tmp_path / "empty")) == (False, "")
    assert len(refusing_hub.asked) == 1


def test_the_model_may_lie_in_a_folder(model, offline_project, monkeypatch):
    monkeypatch.setenv("RESERVOIR_IMP_MODEL", "./mine")
    project = open_project(offline_project.root)
    with pytest.raises(ReservoirError, match="mine, which must hold tokenizer"):
        encoder(project)

    cached = Path(try_to_load_from_cache(model.name, TOKENIZER, revision=REVISIONS[model.name])).parent
    shutil.copytree(cached, project.root / "mine")

    assert np.allclose(encoder(project).encode(["delay"]), model.encode(["delay"]), atol=1e-5)
