"""A project that uses every role, and the steady work that a soak gives it."""

import json
import time
from collections.abc import Callable
from functools import partial
from itertools import count
from typing import Any

from benchmarks.clients import require
from benchmarks.operations.drip import PATIENCE, Drip, require_numbers
from benchmarks.operations.trickle import TICK
from benchmarks.operations.visitors import (
    SCRAPE_SECONDS,
    browse,
    fetch,
    over_http,
    over_sql_port,
    repeats_in,
    scrape,
)
from benchmarks.operations.watching import Task
from reservoir.durable import replace_file
from reservoir.project import SETTINGS_FILE, Project
from reservoir_deploy.status import read_status

ROWS_PER_FILE = 200
_CONNECTOR = {"connector.class": "FolderSource", "input.path": "in", "topic": "orders"}
_FILES = {
    "connectors/orders.json": json.dumps({"name": "orders", "config": _CONNECTOR}),
    "jobs/copy.yml": """
when: {cron: "* * * * *"}
steps:
  copied: {sql: "select n, customer from orders", into: scheduled}
""",
    "jobs/stream.yml": """
when: streaming
steps:
  doubled: {sql: "select n, 2 * total as twice from orders", into: streamed}
""",
    "vault/orders.yml": """
hubs:
  order: {key: n, from: [orders], materialize: true}
satellites:
  order_details: {of: order, from: orders, columns: [customer, total], materialize: true}
""",
}
_SUBJECTS = ["late payments", "returned parcels", "seasonal demand", "supplier prices", "warehouse stock"]


class MixedWork:
    def __init__(self, project: Project, speed: float) -> None:
        """Fills a stopped project. All is done `speed` times as often, commits included."""
        self._project, self._speed = project, speed
        self._files = self._documents = 0
        self._turns = count()
        for folder in ("in", "documents"):
            (project.root / folder).mkdir(exist_ok=True)
        for path, text in _FILES.items():
            (project.root / path).write_text(text)
        interval = project.settings.persist.commit_interval / speed
        with (project.root / SETTINGS_FILE).open("a") as settings:
            settings.write('\n[imp]\nfolders = { sales = "documents" }\n')
            settings.write(f'[persist]\ncommit_interval = "{interval:.3f}s"\n')
        self._drop_orders()
        self._drop_document()

    def await_first_file(self) -> None:
        self._require_orders(["orders", "hub_order"])

    def tasks(self, drip: Drip) -> list[Task]:
        project = self._project
        paced: list[Task] = [
            (5, self._drop_orders),
            (20, self._drop_document),
            (3, partial(self._query, over_http)),
            (5, partial(self._query, over_sql_port)),
            (5, partial(fetch, project, "/api/search?q=late+payments")),
            (60, partial(browse, project, "orders")),
            (SCRAPE_SECONDS, partial(scrape, project)),
        ]
        return [(TICK, drip.send), *((pause / self._speed, turn) for pause, turn in paced)]

    def check(self) -> None:
        """Every order is in every table once, every document is found, and no role reports a problem."""
        self._require_orders(["orders", "streamed", "scheduled", "hub_order"])
        details = "SELECT n FROM sat_order_details JOIN hub_order USING (order_hk) WHERE n IS NOT NULL"
        require_numbers(self._project, details, self._files * ROWS_PER_FILE, time.monotonic() + PATIENCE)
        deadline = time.monotonic() + PATIENCE
        while (found := self._documents_found()) < self._documents and time.monotonic() < deadline:
            time.sleep(1)
        require(found, self._documents, "The number of documents that a search finds")
        require(read_status(self._project.state).problems, [], "The list of problems")

    def _require_orders(self, tables: list[str]) -> None:
        for table in tables:
            sql = f"SELECT n FROM {table} WHERE n IS NOT NULL"
            require_numbers(self._project, sql, self._files * ROWS_PER_FILE, time.monotonic() + PATIENCE)

    def _documents_found(self) -> int:
        return int(json.loads(fetch(self._project, "/api/search?kind=document"))["total"])

    def _drop_orders(self) -> None:
        numbers = range(self._files * ROWS_PER_FILE, (self._files + 1) * ROWS_PER_FILE)
        text = "n,customer,total\n" + "".join(f"{n},customer {n % 97},{n % 500}.25\n" for n in numbers)
        replace_file(self._project.root / "in" / f"{self._files:06}.csv", text.encode())
        self._files += 1

    def _drop_document(self) -> None:
        number, subject = self._documents, _SUBJECTS[self._documents % len(_SUBJECTS)]
        lines = (f"In week {week}, the orders of customer {number} show {subject}." for week in range(40))
        text = f"# Report {number} on {subject}\n\n{' '.join(lines)}\n"
        replace_file(self._project.root / "documents" / f"report{number}.md", text.encode())
        self._documents += 1

    def _query(self, ask: Callable[[Project, str], list[tuple[Any, ...]]]) -> None:
        tables = ("orders", "topic0", "(SELECT n FROM hub_order WHERE n IS NOT NULL)")
        table = tables[next(self._turns) % len(tables)]
        require(ask(self._project, repeats_in(table)), [(0,)], f"The number of repeated rows in {table}")
