"""What the steps of one run share."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import count

import duckdb

from reservoir.access.principal import OWNER
from reservoir.errors import ReservoirError
from reservoir.jobs.journal import Begun, Entry, Journal
from reservoir.jobs.ledger import Ledger
from reservoir.jobs.model import Job, Step
from reservoir.jobs.pins import Pins
from reservoir.jobs.rules import is_periodic
from reservoir.jobs.runs import Run, StepRun, Watcher
from reservoir.jobs.work import EngineName
from reservoir.project import Project
from reservoir.query.engine import connect
from reservoir.query.sql import text


class Stopped(ReservoirError):
    """Another step has failed, or the process was interrupted."""


class Telling:
    """Tells a watcher about a run, one call at a time."""

    def __init__(self, run: Run, watcher: Watcher | None) -> None:
        self.run, self._watcher, self._lock = run, watcher, threading.Lock()

    def changed(self, step: StepRun | None = None) -> None:
        if self._watcher:
            with self._lock:
                self._watcher.changed(self.run, step)

    def log(self, step: StepRun | None, line: str) -> None:
        if self._watcher:
            with self._lock:
                self._watcher.logged(self.run, step, line)


class Running:
    def __init__(
        self,
        project: Project,
        job: Job,
        engine: EngineName,
        database: duckdb.DuckDBPyConnection,
        ledger: Ledger,
        telling: Telling,
        found: list[Entry],
    ) -> None:
        self.project, self.job, self.engine, self.ledger = project, job, engine, ledger
        self.tell, self.run = telling, telling.run
        self.id = ledger.run_id(self.run.number)
        self.stage = ledger.stage()
        self.journal = Journal(self.stage, ledger.fence, found)
        self.afresh = {table for entry in found if isinstance(entry, Begun) for table in entry.afresh}
        self.pins = Pins(project, database, self.stage, self.journal, job.tables, partial(telling.log, None))
        self.binding = (
            threading.RLock()
        )  # for the pins, and since choosing files sets an option of the database
        self.stop = threading.Event()
        self._database, self._numbers = database, count()
        self._open: set[duckdb.DuckDBPyConnection] = set()

    @contextmanager
    def connection(self, for_spark: bool = False) -> Iterator[duckdb.DuckDBPyConnection]:
        """An empty catalogue. All of a run's share one pool of memory and threads, unless Spark is to read it."""
        with open_database(self.project) if for_spark else self._database.cursor() as database:
            called = f"step_{next(self._numbers)}"
            if not for_spark:
                database.execute(
                    f"ATTACH ':memory:' AS {called}; USE {called}; SET enable_progress_bar = false"
                )
            self._open.add(database)
            try:
                yield database
            finally:
                self._open.remove(database)
        if not for_spark:
            with self._database.cursor() as other:
                other.execute(f"DETACH {called}")

    def interrupt(self) -> None:
        self.stop.set()
        for database in self._open.copy():
            with suppress(duckdb.ConnectionException):  # it has just been closed
                database.interrupt()
        if self.engine == "spark":
            from reservoir.spark.session import interrupt

            interrupt()

    def go_on(self) -> None:
        if self.stop.is_set():
            raise Stopped

    def period_of(self, step: Step) -> tuple[int, int] | None:
        """In microseconds, if the step's rows depend on it."""
        if not (period := self.run.occasion.period) or not is_periodic(self.job, step):
            return None
        start, end = (
            (moment - datetime.fromtimestamp(0, UTC)) // timedelta(microseconds=1) for moment in period
        )
        return start, end


def open_database(project: Project) -> duckdb.DuckDBPyConnection:
    database = connect(project, OWNER)
    database.execute("SET GLOBAL TimeZone = 'UTC'; SET GLOBAL parquet_metadata_cache = true")
    database.execute(
        f"SET GLOBAL file_search_path = {text(str(project.root))}"
    )  # a scheduler's folder is any
    return database
