"""The work that `burst` gives each role, and the proof that all of it was done once."""

import io
import json
import time
from abc import ABC, abstractmethod
from collections.abc import Callable

import pyarrow as pa
from pyarrow import csv

from benchmarks.clients import require, run_reservoir, store_now
from benchmarks.imp_corpus import Corpus
from benchmarks.topics import PARTITIONS, Feed, declare_table
from benchmarks.workloads import WORKLOADS, flights, nested
from reservoir.project import SETTINGS_FILE, Project, open_project
from reservoir_connectors.cluster.overview import Overview

_PATIENCE = 300


class Load(ABC):
    """Made while the stack is down, and started once it is up."""

    rate: int  # a second, when steady
    tick = 0.5  # seconds between two calls of `send`

    def __init__(self, project: Project) -> None:
        self._prepare(project)
        self.project, self.sent = open_project(project.root), 0

    @abstractmethod
    def _prepare(self, project: Project) -> None: ...

    def start(self) -> None:
        """Send a little and wait for it, so that the timeline shows no loading of libraries."""
        self.send(PARTITIONS)
        self._await_all()

    @abstractmethod
    def send(self, count: int) -> None: ...

    @abstractmethod
    def _arrived(self) -> int: ...

    @abstractmethod
    def check(self) -> str:
        """Raise unless all that was sent has arrived once, and say what was checked."""

    def _await_all(self) -> None:
        deadline = time.monotonic() + _PATIENCE
        while (arrived := self._arrived()) < self.sent and time.monotonic() < deadline:
            time.sleep(0.5)
        require(arrived, self.sent, "The number that arrived")

    def _count(self, sql: str) -> int:
        return int(self.project.sql(sql, committed=True)[0][0].as_py())


class Orders(Load):
    """Nested Avro records in one topic."""

    rate, tick = 40_000, 0.1

    def _prepare(self, project: Project) -> None:
        declare_table(project, "orders", "placed_at", "month")
        with (project.root / SETTINGS_FILE).open("a") as settings:
            settings.write('[persist]\ncommit_interval = "5s"\n')

    def start(self) -> None:
        self._values = Feed(self.project, "orders", WORKLOADS["nested"]).encode(nested(0))
        config = {"compression.type": "lz4", "linger.ms": 50, "enable.idempotence": True}
        self._producer = self.project.cluster().producer({**config, "queue.buffering.max.messages": 0})
        super().start()

    def send(self, count: int) -> None:
        start = self.sent % len(self._values)
        values = self._values[start : start + count]
        values += self._values[: count - len(values)]
        for partition in range(PARTITIONS):
            for value in values[partition::PARTITIONS]:
                self._producer.produce("orders", value, None, partition)
        self._producer.poll(0)
        self.sent += len(values)

    def _arrived(self) -> int:
        self._producer.flush()
        return self._count("SELECT count(*) FROM orders") if self.project.lake.table("orders").open() else 0

    def check(self) -> str:
        self._await_all()
        offsets = self._count("SELECT count(DISTINCT _offset * 4 + _partition) FROM orders")
        require(offsets, self.sent, "The number of different offsets")
        run_reservoir(self.project, "table", "verify", "orders")
        return f"Each of {self.sent:,} offsets is stored once, and `table verify` agrees."


class Drops(Load):
    """CSV files in the folders of two connectors. Each row has its file's number and its own."""

    rate = 80_000
    _NAMES = ("east", "west")
    _MARK = b"FILE_NO"

    def _prepare(self, project: Project) -> None:
        for name in self._NAMES:
            (project.root / name).mkdir()
            keys = {"connector.class": "FolderSource", "input.path": name, "topic": name}
            keys |= {"input.file.pattern": r".*\.csv", "finished.path": f"{name}-done"}
            (project.root / "connectors" / f"{name}.json").write_text(json.dumps(keys))
        rows, text = flights(0).drop_columns(["year", "time_hour"]), io.BytesIO()
        rows = rows.append_column("line", pa.array(range(len(rows))))
        rows = rows.append_column("file", pa.repeat(self._MARK.decode(), len(rows)))
        csv.write_csv(rows, text)
        self._lines, self._files = text.getvalue().splitlines(keepends=True), 0

    def send(self, count: int) -> None:
        lines = self._lines[: 1 + max(count // len(self._NAMES), 2000)]  # enough to show each column's type
        self._files += 1
        text = b"".join(lines).replace(self._MARK, b"f%d" % self._files)
        for name in self._NAMES:
            (draft := self.project.root / name / "draft").write_bytes(text)
            draft.rename(draft.with_name(f"{self._files}.csv"))
            self.sent += len(lines) - 1

    def _arrived(self) -> int:
        overview = Overview.take(self.project)
        return sum(overview.status(name).rows_sent for name in self._NAMES)

    def check(self) -> str:
        self._await_all()
        for name in self._NAMES:
            store_now(self.project, name)
            for counted in ("*", "DISTINCT (file, line)"):
                found = self._count(f"SELECT count({counted}) FROM {name}")
                require(found, self.sent // len(self._NAMES), f"count({counted}) in topic {name}")
        return f"Each of {self.sent:,} rows is in its topic once."


class Documents(Load):
    """Two-page text files in a watched folder."""

    rate = 30

    def _prepare(self, project: Project) -> None:
        (project.root / "docs").mkdir()
        with (project.root / SETTINGS_FILE).open("a") as settings:
            settings.write('[imp]\nfolders = {docs = "docs"}\n')
        self._texts = [entry.text for entry in Corpus(500).entries()]

    def send(self, count: int) -> None:
        for number in range(self.sent, self.sent + count):
            text = f"{self._texts[number % len(self._texts)]}. This is number {number}."
            (self.project.root / "docs" / f"{number}.txt").write_text(text)
        self.sent += count

    def _arrived(self) -> int:
        return int(self.project.search(kind="document", status="ok").total)

    def check(self) -> str:
        self._await_all()
        return f"The index has {self.sent:,} documents for as many files."


LOADS: dict[str, Callable[[Project], Load]] = {
    "persister": Orders,
    "connect": Drops,
    "marketplace": Documents,
}
