"""A `sandbox` step at work: it gives the code what the sandbox is granted, and checks what comes back."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from datetime import UTC, datetime
from time import monotonic

import duckdb
import pyarrow as pa

from reservoir.access.audit import record
from reservoir.access.principal import Principal
from reservoir.access.rights import rights_of
from reservoir.bad_records import BadRecords
from reservoir.errors import Forbidden, ReservoirError
from reservoir.jobs.system_columns import HIDDEN
from reservoir.project import Project
from reservoir.query.guard import Guard
from reservoir_deploy.sandbox.model import Sandbox
from reservoir_deploy.sandbox.promotion import exchange
from reservoir_deploy.sandbox.promotion.calling import LOOK_INTERVAL, Host, hosted
from reservoir_deploy.sandbox.promotion.freezing import Frozen
from reservoir_deploy.sandbox.records import get_sandbox


def asker(sandbox: Sandbox) -> Principal:
    return Principal(sandbox.description.user, sandbox=sandbox.description.name)


def require_granted(project: Project, sandbox: Sandbox, tables: set[str]) -> None:
    """A sandbox that was only stopped by hand keeps its grants, and so its jobs."""
    name, rights = sandbox.description.name, rights_of(project, asker(sandbox))
    remedy = f"An owner can grant it with `reservoir sandbox approve {name}`."
    if (state := sandbox.state(datetime.now(UTC))) not in ("approved", "stopped"):
        raise Forbidden(f"Sandbox {name} is {state}, so it has no access for a job. {remedy}")
    for table in sorted(tables):
        if not rights.reads(table):
            raise Forbidden(
                f"Sandbox {name} may not read {table}: it has no grant, or that has ended. {remedy}"
            )
    if not rights.granted:
        raise Forbidden(f"All grants of sandbox {name} were revoked, so it has no access for a job. {remedy}")


class Promoted:
    """An `Isolate`. Its process starts at the first call."""

    def __init__(
        self, project: Project, log: Callable[[str], None], sandbox: str, frozen: str, code: str, input: str
    ) -> None:
        self._project, self._log, self._code, self._input = project, log, code, input
        self._asker = asker(get_sandbox(project, sandbox))  # only a known name may become a path
        self._frozen = Frozen(project, sandbox, frozen)
        self._read: set[str] = set()
        self._stack, self._looked = ExitStack(), monotonic()
        self._host: Host | None = None

    @property
    def read(self) -> set[str]:
        return self._read.copy()  # the gateway's threads add to it

    def require_allowed(self) -> None:
        sandbox = get_sandbox(self._project, self._frozen.sandbox)
        require_granted(self._project, sandbox, (self.read | {self._input}) - {""})
        self._looked = monotonic()

    def results(self) -> Iterator[pa.RecordBatch]:
        self.require_allowed()
        room = most = self._project.settings.sandbox.job_output
        for result in self._of_table() if self._input else [self._call(None)]:
            if (room := room - result.nbytes) < 0:
                raise _too_large("The run's rows are", most, "sandbox.job_output")
            yield result
        self.require_allowed()

    def of_stream(self, select: Callable[[duckdb.DuckDBPyConnection], str]) -> pa.RecordBatch:
        if self._input not in self._read:
            record(self._project, self._asker, "read", self._input, self._purpose)
            self._read.add(self._input)
        try:
            with closing(self._guard()) as guard:
                rows = guard.sift(self._input, select)
        except Forbidden:
            self.require_allowed()  # it knows the reason
            raise
        return self._call(rows.select(_own(rows.column_names))) if len(rows) else pa.record_batch({})

    def close(self) -> None:
        self._stack.close()

    @property
    def _purpose(self) -> str:
        return f"the input of promoted {self._code}"

    def _guard(self) -> Guard:
        return Guard(self._project, self._asker, self._purpose, committed=False)

    def _of_table(self) -> Iterator[pa.RecordBatch]:
        guard = self._stack.enter_context(closing(self._guard()))
        if not (types := guard.define(self._input, needed=True).types):
            raise ReservoirError(
                f"View {self._input} is not granted by its own name, so it cannot be an input. "
                "Read it with `reservoir.open().sql(...)`."
            )
        self._read.add(self._input)
        schema, batches = guard.scan(self._input, _own(list(types)), [])
        is_empty = True
        for batch in filter(len, batches):
            is_empty = False
            yield self._call(batch)
        if is_empty:
            try:
                yield self._call(pa.RecordBatch.from_pylist([], schema))
            except BadRecords:  # as in a Python step, it was only asked for its columns
                yield pa.record_batch({})

    def _call(self, rows: pa.RecordBatch | pa.Table | None) -> pa.RecordBatch:
        most = self._project.settings.access.result_size
        if monotonic() - self._looked > LOOK_INTERVAL:
            self.require_allowed()
        if not self._host:
            task = ("run", self._code, bool(self._input))
            self._host = self._stack.enter_context(
                hosted(self._project, self._frozen, task, self._log, self._read)
            )
        given = b"" if rows is None else exchange.packed(rows)
        try:
            return exchange.unpacked(self._host.call(given, exchange.Say.ROWS, self.require_allowed), most)
        except exchange.TooLarge:
            raise _too_large("The code's result is", most, "access.result_size") from None


def _own(columns: list[str]) -> list[str]:
    """As in a Python step, without the system columns."""
    return [column for column in columns if column not in HIDDEN] or columns


def _too_large(what: str, most: float, setting: str) -> ReservoirError:
    return ReservoirError(
        f"{what} over the limit of {most / 2**20:,.0f} MB. "
        f"Give fewer rows, or ask an administrator to raise `{setting}`."
    )
