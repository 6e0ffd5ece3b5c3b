"""The project as a sandbox sees it: SQL through a gateway, and nothing else.

A question is one JSON object, ended by closing the sending side. The answer is an Arrow stream, and then a
`Verdict`, without which the rows do not count.
"""

import socket
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

import msgspec

from reservoir.errors import Forbidden, NotFound, ReservoirError, Unavailable
from reservoir.project import Project

if TYPE_CHECKING:
    import pyarrow as pa

    from reservoir.query.result import Result

GATEWAY = Path("/run/reservoir-gateway/socket")
LONGEST_QUESTION = 16 * 2**20
FAILURES = {kind.__name__: kind for kind in (Forbidden, NotFound, Unavailable, ReservoirError)}


class Question(msgspec.Struct, frozen=True):
    sql: str
    committed: bool = False
    engine: str = "duckdb"


class Verdict(msgspec.Struct, frozen=True):
    types: list[str] = []  # the columns', in DuckDB, which tells more apart than Arrow
    notes: list[str] = []
    failure: tuple[str, str] | None = None  # one of `FAILURES`, and the message


class _OutOfReach(ReservoirError, AttributeError):
    """It is an `AttributeError` too, since notebooks probe for attributes."""


class SandboxedProject(Project):
    def __init__(self) -> None:
        """It has none of a project's other parts."""

    def __getattr__(self, name: str) -> NoReturn:
        raise _OutOfReach(
            "A sandbox reaches its project only through `reservoir query` and `reservoir.open().sql(...)`. "
            "Do anything else outside."
        )

    def sql(self, sql: str, *, committed: bool = False, engine: str = "duckdb") -> "pa.Table":
        """Run one SELECT over what this sandbox was granted."""
        rows, verdict = _ask(Question(sql, committed, engine))
        for note in verdict.notes:
            warnings.warn(note, stacklevel=2)
        return rows

    def result(self, sql: str, *, committed: bool, engine: str) -> "Result":
        """The same answer, with the types that `run_query` gave it."""
        import duckdb

        from reservoir.query.result import LocalResult, as_relation

        rows, verdict = _ask(Question(sql, committed, engine))
        database = duckdb.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
        return LocalResult(as_relation(database, rows, verdict.types), verdict.notes)


def _ask(question: Question) -> tuple["pa.Table", Verdict]:
    import pyarrow as pa

    if len(asked := msgspec.json.encode(question)) > LONGEST_QUESTION:
        raise ReservoirError(f"The query has {len(asked):,} bytes. Send at most {LONGEST_QUESTION:,}.")
    try:
        with socket.socket(socket.AF_UNIX) as connection, connection.makefile("rb") as answer:
            connection.connect(str(GATEWAY))
            connection.sendall(asked)
            connection.shutdown(socket.SHUT_WR)
            rows = pa.ipc.open_stream(answer).read_all()
            verdict = msgspec.json.decode(answer.read(), type=Verdict)
    except (OSError, pa.ArrowInvalid, msgspec.DecodeError) as error:
        raise Unavailable(f"The sandbox's gateway gave no whole answer: {error}. Try again.") from None
    if verdict.failure:
        raise FAILURES[verdict.failure[0]](verdict.failure[1])
    return rows, verdict
