"""Runs a query at full speed and keeps its rows for the client, so that a slow one holds nobody's turn."""

import tempfile
import threading
from collections import Counter, deque
from collections.abc import Callable

import pyarrow as pa

from reservoir.access.principal import Principal
from reservoir.project import Project
from reservoir.query.channel import for_arrow
from reservoir.query.engine import run_query
from reservoir.query.result import LocalResult, batches_of
from reservoir.sql_port.failures import Refusal

_IN_MEMORY = 2**20
_HELD: Counter[str] = Counter()  # the bytes of each user's open results
_HOLDING = threading.Lock()


class Spool:
    """`check` is called again and again during a wait, and ends the wait by raising."""

    def __init__(
        self,
        project: Project,
        sql: str,
        principal: Principal,
        check: Callable[[], None],
        limit: int | None = None,
        zone: str = "UTC",
    ) -> None:
        self.zone = zone
        self._project, self._principal, self._check = project, principal, check
        self.notes: list[str] = []
        self._head: tuple[pa.Schema, list[str]] | None = None
        self._changed, self._closed = threading.Condition(), threading.Event()
        # It has no name, so no row outlives the process.
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY, dir=str(project.state.folder("spill")))  # noqa: SIM115
        self._unread: deque[tuple[int, int]] = deque()  # where each batch lies
        self._size, self._ended = 0, False
        self._failure: Exception | None = None
        threading.Thread(target=self._fill, args=(sql, limit), daemon=True).start()

    def columns(self) -> list[tuple[str, str]]:
        """The name and DuckDB's type of each."""
        with self._changed:
            self._wait_for(lambda: self._head)
        assert self._head
        return list(zip(self._head[0].names, self._head[1], strict=True))

    def batch(self) -> pa.RecordBatch | None:
        """The next that has rows, or None at the end."""
        with self._changed:
            if not self._wait_for(lambda: self._unread):
                return None
            start, size = self._unread.popleft()
            self._file.seek(start)
            return pa.ipc.open_stream(self._file.read(size)).read_next_batch()

    def close(self) -> None:
        with self._changed, _HOLDING:
            if not self._closed.is_set():
                self._closed.set()
                self._file.close()
                self._unread.clear()
                _HELD[self._principal.name] -= self._size

    def _wait_for(self, thing: Callable[[], object]) -> bool:
        self._check()
        while not self._changed.wait_for(lambda: thing() or self._ended, 0.05):
            self._check()
        if self._failure and not thing():
            raise self._failure
        return bool(thing())

    def _fill(self, sql: str, limit: int | None) -> None:
        try:
            with run_query(
                self._project, sql, self._principal, limit=limit, cancel=self._closed, zone=self.zone
            ) as result:
                reader = for_arrow(result.relation) if isinstance(result, LocalResult) else result.batches()
                with self._changed:
                    self._head, self.notes = (reader.schema, result.types), result.notes
                    self._changed.notify()
                for batch in filter(len, batches_of(reader)):
                    self._keep(batch)
        except Exception as error:
            self._failure = error
        with self._changed:
            self._ended = True
            self._changed.notify()

    def _keep(self, batch: pa.RecordBatch) -> None:
        with pa.ipc.new_stream(sink := pa.BufferOutputStream(), batch.schema) as writer:
            writer.write_batch(batch)
        data = sink.getvalue()
        with self._changed:
            self._file.seek(start := self._size)  # it fails once this is closed, which ends the query
            self._reserve(len(data))
            self._file.write(data)
            self._unread.append((start, len(data)))
            self._changed.notify()

    def _reserve(self, size: int) -> None:
        access, user = self._project.settings.access, self._principal.name
        with _HOLDING:
            if (
                self._size + size > access.result_size
                or _HELD[user] + size > access.queries * access.result_size
            ):
                raise Refusal(
                    "54000",
                    f"The result is over its limit of {access.result_size / 2**20:,.0f} MB, or all of {user}'s open "
                    f"results are over {access.queries} times that. Add a LIMIT, close cursors, "
                    "or ask an administrator to raise `access.result_size`.",
                )
            self._size += size
            _HELD[user] += size
