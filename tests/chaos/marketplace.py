"""Faults strike the marketplace's workers while files change. In the end the index must match the folders."""

import contextlib
import subprocess
import time
from collections import Counter
from dataclasses import dataclass, field

import psutil

from conftest import kafka_section, write_project
from reservoir_deploy import stack
from shelves import Shelves
from support import cli_command

FAULTS = (
    "kill of the leader",
    "kill of another worker",
    "kill of all",
    "kill of the converters",
    "suspension",
    "killed `imp index`",
    "broker",
)
_SLOWEST = 180  # seconds for the index to match


@dataclass
class Report:
    faults: Counter = field(default_factory=Counter)
    mid_batch: int = 0
    changes: int = 0
    documents: int = 0
    violations: list = field(default_factory=list)

    def __str__(self):
        lines = [f"{count:>6}  {fault}" for fault, count in sorted(self.faults.items())]
        lines.append(
            f"{self.mid_batch} struck batches under way. {self.changes:,} changes left {self.documents:,} documents"
        )
        return "\n".join(
            [*lines, *([f"VIOLATION: {each}" for each in self.violations] or ["No violations."])]
        )


class Scene:
    def __init__(self, plan, folder, broker, registry_url):
        self.shelves, self.broker = Shelves(folder / "shared", plan.seed), broker
        folders = ", ".join(f'{name} = "{path}"' for name, path in self.shelves.folders.items())
        settings = (
            f'[registry]\nurl = "{registry_url}"\n{kafka_section(broker.config)}[persist]\nsession_timeout = "3s"\n'
            f"[imp]\nworkers = {plan.workers}\nfolders = {{{folders}}}\n"
        )
        self.project = write_project(folder / "project", settings)

    def strike(self, fault):
        """Returns whether batches were under way."""
        self.shelves.add(100)
        self.shelves.stir(40)
        parcels = self.project.root / "data" / "marketplace" / "parcels"
        stage, deadline = self.shelves.random.randrange(5), time.monotonic() + 3
        while not (is_busy := any(parcels.glob(f"*.[{stage}-4]"))) and time.monotonic() < deadline:
            time.sleep(0.002)
        with contextlib.suppress(psutil.NoSuchProcess):
            self._strike(fault)
        self.shelves.stir(40)
        return is_busy

    def violations(self):
        deadline = time.monotonic() + _SLOWEST
        while (found := self.shelves.differences(self.project)) and time.monotonic() < deadline:
            time.sleep(0.2)
        return found or [f"{path} has a new id" for path in self.shelves.renumbered(self.project)]

    def _strike(self, fault):
        workers = [psutil.Process(role.pid) for role in stack.status(self.project).roles if role.pid]
        if fault == "broker":
            self.broker.restart()
        elif fault == "killed `imp index`":
            command = cli_command(self.project.root, "imp", "index")
            with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as rival:
                self.shelves.add(100)
                time.sleep(self.shelves.random.uniform(0.5, 2.5))
                rival.kill()
        elif fault == "suspension":
            (sleeper := self.shelves.random.choice(workers)).suspend()
            self.shelves.stir(40)
            time.sleep(self.shelves.random.uniform(1, 6))
            sleeper.resume()
        else:
            converters = [child for worker in workers for child in worker.children()]
            for victim in dict(zip(FAULTS, [workers[:1], workers[-1:], workers, converters], strict=False))[
                fault
            ]:
                victim.kill()


def run(plan, folder, broker, registry_url, say=print, faults=None):
    scene, report, began = Scene(plan, folder, broker, registry_url), Report(), time.monotonic()

    def drawn():
        yield from FAULTS
        while True:
            yield scene.shelves.random.choice(FAULTS)

    with stack.running(scene.project, only=["marketplace"]):
        for fault in faults or drawn():
            report.mid_batch += scene.strike(fault)
            report.faults[fault] += 1
            report.violations = scene.violations()
            say(f"{fault}: {len(scene.shelves.files):,} documents")
            is_over = (
                time.monotonic() > began + 60 * plan.minutes
                if plan.minutes
                else report.faults.total() >= plan.faults
            )
            if report.violations or is_over:
                break
    report.changes, report.documents = scene.shelves.changes, len(scene.shelves.files)
    return report
