"""The optional neural model, which turns texts into vectors: like meanings lie close together."""

import logging
import os
import time
from collections.abc import Sequence
from concurrent.futures import Future
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from threading import Thread

import numpy as np
from numpy.typing import NDArray

from reservoir.errors import ReservoirError
from reservoir.project import Project, at_home

REVISIONS = {"Xenova/all-MiniLM-L6-v2": "751bff37182d3f1213fa05d7196b954e230abad9"}
TOKENIZER = "tokenizer.json"
NETWORKS = ("onnx/model_quantized.onnx", "onnx/model.onnx", "model_quantized.onnx", "model.onnx")
MOST_TOKENS = 256
CONTACT_SECONDS = 10
RETRY_SECONDS = 24 * 3600

log = logging.getLogger("reservoir.marketplace")


class Encoder:
    """Threads may share one. Vectors compare only with those of an encoder of the same `name`."""

    def __init__(self, name: str, tokenizer: Path, network: Path) -> None:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        import onnxruntime
        from tokenizers import Tokenizer, Truncation

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # threads do better with a text each
        options.log_severity_level = 3
        self.name = name
        self._session = onnxruntime.InferenceSession(network, options, providers=["CPUExecutionProvider"])
        self._inputs = [wanted.name for wanted in self._session.get_inputs()]
        rules = Tokenizer.from_file(str(tokenizer))
        rules.padding, rules.truncation = None, Truncation(MOST_TOKENS)
        self._tokenizer = rules.compile()
        self.dimensions = len(self._vector(""))

    def encode(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """One row of length 1 for each text, from its first 256 tokens."""
        # One text at a time: an int8 network scales by the whole batch, so neighbours would change a vector.
        rows = [self._vector(text) for text in texts]
        return np.array(rows, np.float32).reshape(len(texts), self.dimensions)

    def _vector(self, text: str) -> NDArray[np.float32]:
        start = text[: MOST_TOKENS * 10].encode(errors="replace").decode()
        ids = np.array([self._tokenizer.encode(start).ids], np.int64)
        known = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        tokens = self._session.run(None, {name: known[name] for name in self._inputs})[0][0]
        mean: NDArray[np.float32] = tokens.mean(axis=0)
        return mean / np.linalg.norm(mean)


def encoder(project: Project) -> Encoder | None:
    """The project's model, loaded once for each process. None if it is off, not installed or out of reach."""
    model = project.settings.imp.model
    if not project.settings.imp.semantic:
        return None
    if not all(map(find_spec, ("onnxruntime", "tokenizers", "huggingface_hub"))):
        return None
    folder = project.root / at_home(model)
    if folder.is_dir() or model.count("/") != 1 or model.startswith((".", "/", "~")):
        return _from_folder(model, folder)
    return _from_hub(model, project.state.folder("marketplace") / "model-unavailable")


@cache
def _from_folder(name: str, folder: Path) -> Encoder:
    network = next((folder / file for file in NETWORKS if (folder / file).is_file()), None)
    if not network or not (folder / TOKENIZER).is_file():
        raise ReservoirError(
            f"`imp.model` names the folder {folder}, which must hold {TOKENIZER} and one of "
            f"{', '.join(NETWORKS)}. Put them there, or set `imp.semantic = false`."
        )
    try:
        return Encoder(name, folder / TOKENIZER, network)
    except Exception as error:  # neither library has a base class for its errors
        raise ReservoirError(
            f"Cannot load the model in {folder}: {error}. Replace its files, or set `imp.semantic = false`."
        ) from None


@cache
def _from_hub(name: str, failure: Path) -> Encoder | None:
    """`failure` is a file that tells other processes which model could not be fetched, and when."""
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    if folder := _cached(name):
        return _from_folder(name, folder)
    if (
        failure.exists()
        and failure.read_text() == name
        and time.time() - failure.stat().st_mtime < RETRY_SECONDS
    ):
        return None
    try:
        folder = _download(name)
    except Exception as error:  # the hub's client passes on those of the network and the disk
        failure.write_text(name)
        cause = str(error).partition("\n")[0] or "the hub did not answer"
        log.warning(
            f"Cannot fetch the model {name} ({cause}), so the marketplace goes by words alone. It tries again "
            f"in a day, or once {failure} is deleted. Or set `imp.model` to a folder, or `imp.semantic = false`."
        )
        return None
    return _from_folder(name, folder)


def _cached(name: str) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    found = [
        try_to_load_from_cache(name, file, revision=REVISIONS.get(name)) for file in (TOKENIZER, NETWORKS[0])
    ]
    return Path(str(found[0])).parent if all(isinstance(path, str) for path in found) else None


def _download(name: str) -> Path:
    from huggingface_hub import get_hf_file_metadata, hf_hub_download, hf_hub_url

    revision = REVISIONS.get(name)
    contact: Future[object] = Future()

    def ask() -> None:
        try:
            contact.set_result(get_hf_file_metadata(hf_hub_url(name, NETWORKS[0], revision=revision)))
        except Exception as error:
            contact.set_exception(error)

    # The client's own limits leave out the name lookup, and its downloads retry for long.
    Thread(target=ask, daemon=True).start()
    contact.result(CONTACT_SECONDS)
    hf_hub_download(name, NETWORKS[0], revision=revision)
    return Path(hf_hub_download(name, TOKENIZER, revision=revision)).parent
