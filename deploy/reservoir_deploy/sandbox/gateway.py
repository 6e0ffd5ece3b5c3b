"""A sandbox's only way out: a unix socket that answers SQL under the sandbox's grants."""

import io
import logging
import os
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from threading import Thread
from typing import Any

import msgspec

from reservoir.access.principal import Principal
from reservoir.errors import ReservoirError
from reservoir.inside import FAILURES, LONGEST_QUESTION, Question, Verdict
from reservoir.project import Project
from reservoir_deploy.sandbox.model import Description

AT_ONCE = 4  # further queries wait
PATIENCE = 60  # seconds, with a caller that neither writes nor reads


@contextmanager
def gateway(project: Project, description: Description, path: Path, read: set[str]) -> Iterator[None]:
    """Serve at `path`, in a folder that the sandbox cannot write to. Each query meets the grants of its time.

    The tables that a query has read are added to `read` before its answer ends.
    """
    path.parent.chmod(0o755)
    with socket.socket(socket.AF_UNIX) as listener:
        folder = os.open(path.parent, os.O_PATH)
        try:
            listener.bind(f"/proc/self/fd/{folder}/{path.name}")  # a socket's path has at most 107 bytes
        finally:
            os.close(folder)
        path.chmod(0o666)
        listener.listen(128)
        for _ in range(AT_ONCE):
            Thread(target=_serve, args=(project, description, listener, read), daemon=True).start()
        try:
            yield
        finally:
            listener.shutdown(socket.SHUT_RDWR)


def warm_up(project: Project, description: Description) -> None:
    """Load the engine now, so that the first cell need not wait for it. Nothing is read."""
    _answer(project, description, msgspec.json.encode(Question("SELECT 1")), io.BytesIO(), set())


def _serve(project: Project, description: Description, listener: socket.socket, read: set[str]) -> None:
    while True:
        try:
            connection = listener.accept()[0]
        except OSError:
            return
        connection.settimeout(PATIENCE)
        with suppress(OSError), connection, connection.makefile("rwb") as stream:
            stream.write(
                msgspec.json.encode(
                    _answer(project, description, stream.read(LONGEST_QUESTION), stream, read)
                )
            )


def _answer(project: Project, description: Description, asked: bytes, stream: Any, read: set[str]) -> Verdict:
    """Writes one whole Arrow stream, whatever happens to the query."""
    import pyarrow as pa

    from reservoir.query.engine import run_query
    from reservoir.query.guarded import GuardedResult

    asker = Principal(description.user, sandbox=description.name)
    with ExitStack() as ending:
        writer = None
        try:
            question = msgspec.json.decode(asked, type=Question)
            with run_query(
                project, question.sql, asker, committed=question.committed, engine=question.engine
            ) as result:
                assert isinstance(result, GuardedResult)
                ending.callback(read.update, result.read)
                batches = result.batches()
                writer = ending.enter_context(pa.ipc.new_stream(stream, batches.schema))
                for batch in batches:
                    writer.write_batch(batch)
                return Verdict(result.types, result.notes)
        except (ConnectionError, TimeoutError):
            raise
        except Exception as error:
            if not writer:
                pa.ipc.new_stream(stream, pa.schema([])).close()
            return Verdict(failure=_failure(error))


def _failure(error: Exception) -> tuple[str, str]:
    for name, kind in FAILURES.items():
        if isinstance(error, kind):
            return name, str(error)
    if isinstance(error, msgspec.DecodeError):
        return ReservoirError.__name__, "That is no question. Ask through `reservoir.open().sql(...)`."
    logging.error("The gateway failed", exc_info=error)
    return (
        ReservoirError.__name__,
        "The query failed outside the sandbox. `reservoir logs sandboxes` has the cause.",
    )
