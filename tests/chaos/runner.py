"""One run: records flow, queries watch, faults strike one after another, and the table is checked."""

import random
import threading
import time
from concurrent.futures import Future, wait
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass

from benchmarks.servers import Hdfs

from chaos.checkers import Queries, Violation, check_contents, check_verify, stored_from
from chaos.compaction import Compaction
from chaos.disk import local_disk
from chaos.faults import FAULTS, schedule
from chaos.report import Report, Round
from chaos.scene import SESSION, STALL, Scene
from chaos.workers import Workers
from chaos.workload import TABLE, Workload
from conftest import kafka_section, write_project
from support import run_cli, unique

_SETTINGS = """
[registry]
url = "{registry}"
[lake]
uri = "{lake}"
[persist]
topics = ["{topic}"]
commit_interval = "0.4s"
session_timeout = "{session}s"
[tables.{table}]
topic = "{topic}"
event_time = "happened"
"""


@dataclass(frozen=True)
class Plan:
    seed: int
    faults: int = 40
    minutes: float | None = None  # in place of `faults`
    records: int = 500_000
    workers: int = 3
    lake: str = "local"
    only: tuple[str, ...] = ()  # names of faults
    mount: bool = True
    fenced: bool = True

    @property
    def kinds(self):
        fitting = [fault for fault in FAULTS if self.lake in fault.lakes]
        return [fault for fault in fitting if not self.only or fault.name in self.only]

    def seconds_left(self, rounds):
        """An estimate, which is positive until the last fault is over."""
        spent = sum(each.seconds for each in rounds)
        if self.minutes:
            return 60 * self.minutes - spent
        return (self.faults - len(rounds)) * (spent + 6) / (len(rounds) + 3)


def run(plan, folder, broker, registry, show=print):
    """Returns a report. `broker` and `registry` are killed along the way, and running at the end."""
    with ExitStack() as stack:
        if plan.lake == "hdfs":
            storage = stack.enter_context(Hdfs(folder / "hdfs"))
            lake = f"{storage.uri}/lake"
        else:
            storage = stack.enter_context(closing(local_disk(lake := folder / "lake", plan.mount)))
            show(f"Full disk: {storage.title}")
        settings = _SETTINGS.format(
            registry=registry.url, lake=lake, topic=unique(TABLE), table=TABLE, session=SESSION
        )
        project = write_project(folder / "project", kafka_section(broker.config) + settings)
        workers = stack.enter_context(closing(Workers(folder / "workers", project, plan.fenced)))
        scene = Scene(random.Random(plan.seed), workers, 2 * plan.workers, broker, registry, storage)
        return _Run(plan, project, scene, show).perform()


class _Run:
    def __init__(self, plan, project, scene, show):
        self._plan, self._project, self._scene, self._show = plan, project, scene, show
        self._report = Report()
        topic = project.settings.tables[TABLE].topic
        self._workload = Workload(project, topic, plan.records, scene.partitions, plan.seed)
        self._queries = Queries(project.root, scene.partitions, scene.outages)
        self._compaction = Compaction(project.root, scene.outages)

    def perform(self):
        scene = self._scene
        for _ in range(self._plan.workers):
            scene.workers.join()
        with self._noting(), self._beside(self._queries):
            with self._beside(self._workload):
                scene.all_under_way()
                with self._beside(self._compaction):
                    self._strike()
                    self._drain()
            self._catch_up()
        scene.workers.close()
        self._describe()
        self._check()
        return self._report

    def _strike(self):
        scene, workload, rounds = self._scene, self._workload, self._report.rounds
        faults = schedule(self._plan.kinds, random.Random(self._plan.seed))
        while (seconds_left := self._plan.seconds_left(rounds)) > 0:
            workload.pace(seconds_left)
            fault = next(faults)
            began, commits, records = time.monotonic(), scene.workers.count("committed"), workload.committed
            try:
                fault.strike(scene)
            except Violation as violation:
                raise Violation(f"{violation} (at fault {len(rounds) + 1}, {fault.name})") from violation
            seconds, commits = time.monotonic() - began, scene.workers.count("committed") - commits
            rounds.append(Round(fault.name, seconds, commits, workload.committed - records))
            self._show(
                f"{len(rounds):>4} {fault.name:<32}{seconds:>5.1f} s{commits:>4} commits"
                f"{workload.committed:>12,} records{self._queries.answered:>6} queries"
            )

    def _drain(self):
        """Every worker, woken zombies included, must still be at work when the last records flow."""
        scene, workload = self._scene, self._workload
        workload.pace(0)
        while workload.committed < workload.records:
            scene.more("records are produced", lambda: workload.committed)
        workload.pace(float("inf"))
        for worker in scene.workers.members:
            scene.more(f"{worker} commits again", lambda worker=worker: worker.count("committed"))

    def _catch_up(self):
        last = self._workload.committed - self._scene.partitions
        self._scene.until(
            "every partition's last record is stored",
            lambda: stored_from(self._project, last) >= self._scene.partitions,
        )
        for _ in range(2):  # the first may have begun earlier
            self._scene.more("one more query is answered", lambda: self._queries.answered)

    def _check(self):
        if self._report.violations:  # the run was cut short, and what is merely unread is not lost
            run_cli(
                self._project.root, "persist", self._workload.topic.name, "--until-caught-up", check=False
            )
        with self._noting():
            check_contents(self._project, self._workload)
            self._report.facts.append(
                "The table and its rejects hold every record once, with the right values"
            )
            check_verify(self._project)
            self._report.facts.append("`reservoir table verify` passed")

    def _describe(self):
        workload, count = self._workload, self._scene.workers.count
        head = self._project.lake.table(TABLE).snapshot()
        notes = [commit.get("userMetadata", "") for commit in head.handle.history()] if head else []
        self._report.merges = sum(note.startswith("compacted") for note in notes)
        self._report.facts += [
            f"Records: {workload.committed:,} committed, {workload.aborted:,} aborted",
            f"Commits: {count('committed'):,} landed, {count('refused'):,} refused, {count('failed'):,} failed",
            f"Queries: {self._queries.answered:,} checked, {self._queries.failed:,} failed during outages",
            f"Compactions: {self._compaction.finished:,} ran, {self._compaction.failed:,} failed during outages",
            f"Commits that merged files: {self._report.merges:,}",
        ]

    @contextmanager
    def _beside(self, loop):
        """Run a loop during the block, in a thread that cannot hold up the report if it hangs."""
        stop, ended = threading.Event(), Future()

        def work():
            try:
                ended.set_result(loop.run(stop))
            except Exception as error:
                ended.set_exception(error)

        self._scene.watched.append(ended)
        threading.Thread(target=work, daemon=True).start()
        try:
            yield
        finally:
            stop.set()
            wait([ended], STALL)
        if not ended.done():
            raise Violation(f"stalled: waited {STALL} s for the {type(loop).__name__.lower()} to end")
        ended.result()

    @contextmanager
    def _noting(self):
        try:
            yield
        except Violation as violation:
            self._report.violations.append(str(violation))
