"""The process inside the isolation: it unpacks the frozen home, and answers its job's calls."""

import os
import sys
import tarfile
import traceback
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import msgspec
import pyarrow as pa

from reservoir.errors import Forbidden, ReservoirError, Unavailable
from reservoir.jobs.kinds.python import as_batch, without_index
from reservoir_deploy.sandbox.places import HOME
from reservoir_deploy.sandbox.promotion import exchange, finding, scripts
from reservoir_deploy.sandbox.promotion.exchange import Say


def serve(task: str, code: str, with_input: bool) -> None:
    calls, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # what the code prints goes to the log
    with tarfile.open(exchange.ARCHIVE) as archive:
        archive.extractall(HOME, filter="fully_trusted")
    with suppress(EOFError):
        while True:
            given = exchange.receive(calls)[1]
            exchange.send(answers, *_answer(task, code, with_input, given))


def _answer(task: str, code: str, with_input: bool, given: bytes) -> tuple[Say, bytes]:
    blame = Say.MISTAKE
    try:
        if task == "find":
            return Say.FOUND, msgspec.json.encode(finding.candidates(code, with_input))
        loaded = _loaded(code, with_input)
        if not with_input:
            return Say.ROWS, exchange.packed(_plain(_rows(loaded() if callable(loaded) else loaded, code)))
        blame, batch = Say.RAISED, pa.concat_batches(list(pa.ipc.open_stream(given)))
        result = loaded(batch)
        blame = Say.MISTAKE
        return Say.ROWS, exchange.packed(_plain(without_index(_rows(result, code), batch)))
    except Exception as error:
        for kind, say in (
            (Forbidden, Say.FORBIDDEN),
            (Unavailable, Say.UNAVAILABLE),
            (MemoryError, Say.MISTAKE),
        ):
            blame = say if isinstance(error, kind) else blame
        return blame, _told(error, code).encode(errors="backslashreplace")


@cache
def _loaded(code: str, with_input: bool) -> Callable[..., object] | Any:
    path, name = finding.split(code)
    is_function = with_input or name in finding.functions(scripts.statements(path))
    absolute = path.absolute()  # a notebook changes the folder
    variables, last = scripts.execute(path, as_main=not is_function or scripts.is_notebook(path))
    if name and name not in variables:
        raise ReservoirError(f"{path} has not set `{name}`. Mend it, and promote it again.")
    return variables[name] if name else scripts.table_made(absolute, variables, last)


def _rows(result: Any, code: str) -> pa.RecordBatch:
    if type(result).__module__.startswith("pandas"):
        # After `groupby`, the keys are in the index.
        keys = [key for key in result.index.names if key and key not in getattr(result, "columns", ())]
        result = result.to_frame() if result.ndim == 1 else result
        result = result.reset_index(keys) if keys else result
    return as_batch(result, code)


def _plain(rows: pa.RecordBatch) -> pa.RecordBatch:
    return rows.cast(exchange.plain_schema(rows.schema))


def _told(error: Exception, code: str) -> str:
    if isinstance(error, ReservoirError):
        return str(error)
    frames = [each for each in traceback.extract_tb(error.__traceback__) if each.filename.startswith(HOME)]
    place = f"{Path(frames[-1].filename).name}:{frames[-1].lineno}" if frames else code
    return f"{type(error).__name__} at {place}: {error}"


if __name__ == "__main__":
    serve(sys.argv[1], sys.argv[2], bool(sys.argv[3]))
