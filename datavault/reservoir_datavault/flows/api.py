"""Flows from Python: `open_flow(project, "retail").run()`. The `flow` commands call these."""

import subprocess
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from reservoir.durable import replace_file
from reservoir.errors import ReservoirError, suggestion
from reservoir.jobs.launch import launch
from reservoir.jobs.loader import parse_job
from reservoir.jobs.runs import Run
from reservoir.jobs.work import EngineName
from reservoir.project import Project, at_home
from reservoir.words import ModelError
from reservoir_datavault.flows.compiler import compile_flow
from reservoir_datavault.flows.model import Flow
from reservoir_datavault.flows.plan import Mistakes, Plan
from reservoir_datavault.flows.reader import parse_flow
from reservoir_datavault.flows.reports.differences import Differences, differences
from reservoir_datavault.flows.reports.explanation import Explanation, explanation
from reservoir_datavault.flows.reports.lineage import ColumnLineage, lineage_of


@dataclass(frozen=True)
class Loaded:
    table: str
    mode: str  # `replace` or `append`
    rows: int  # that this run wrote
    target: bool  # false for a table that the flow keeps for itself


@dataclass(frozen=True)
class FlowRun:
    flow: str
    job: str
    run: int
    seconds: float
    tables: list[Loaded]


@dataclass(frozen=True)
class FlowFile:
    """Each call reads the file afresh."""

    project: Project
    path: Path

    def read(self) -> Flow:
        return parse_flow(self.path.read_bytes(), self.path)

    def compile(self, as_of: datetime | None = None) -> Plan:
        """Windows are counted back from `as_of`, which is now by default, and in UTC if it has no zone."""
        now = as_of or datetime.now(UTC)
        return compile_flow(self.project, self.read(), now.replace(tzinfo=now.tzinfo or UTC))

    def check(self) -> list[ModelError]:
        """The flow's mistakes, each with its `place` and `problem`."""
        try:
            self.compile()
        except Mistakes as mistakes:
            return list(mistakes.found)
        except ModelError as mistake:
            return [mistake]
        return []

    def explain(self) -> Explanation:
        return explanation(self.compile())

    def lineage(self) -> list[ColumnLineage]:
        return lineage_of(self.compile())

    def run(
        self, *, engine: EngineName | None = None, as_of: datetime | None = None, progress: bool = False
    ) -> FlowRun:
        """Publishes all of the flow's tables or none. A failure is raised."""
        plan, run = self._attempt(engine, as_of, progress)
        while run.resumed:  # it has finished a killed run, which did not see what has arrived since
            plan, run = self._attempt(engine, as_of, progress)
        replace_file(self._last_run, plan.flow.content)
        tables = [
            Loaded(
                str(write.table),
                "append" if write.adds else "replace",
                run.steps[step.name].rows,
                write.target,
            )
            for step in plan.steps
            if (write := step.write)
        ]
        return FlowRun(plan.flow.name, run.job, run.number, run.seconds, tables)

    def has_changed(self) -> bool:
        """Whether the file differs from the one that last ran here."""
        return not self._last_run.is_file() or self._last_run.read_bytes() != self.read().content

    def diff(self, older: "FlowFile | None" = None, *, revision: str | None = None) -> Differences:
        """What has changed since another file, a git revision of this one, or by default its last run."""
        if older:
            return differences(older.read(), self.read())
        if not (revision or self._last_run.is_file()):
            raise ReservoirError(
                f"Flow {self.path.stem} has not run here. Name a second file, or a --revision."
            )
        content = self._at_revision(revision) if revision else self._last_run.read_bytes()
        return differences(parse_flow(content, self.path), self.read())

    def _attempt(self, engine: EngineName | None, as_of: datetime | None, progress: bool) -> tuple[Plan, Run]:
        plan = self.compile(as_of)
        if not plan.writes:
            raise ReservoirError(f"{self.path} loads nothing. List its dimensions and facts under `load`.")
        job = parse_job(plan.job.encode(), self._records / f"{plan.job_name}.yml")
        replace_file(job.path, plan.job.encode())  # the job's messages point into it
        run = launch(self.project, job, engine=engine, progress=progress)
        if run.state == "failed":
            raise ReservoirError(_cause(plan, run))
        return plan, run

    @property
    def _records(self) -> Path:
        return self.project.state.folder("flows")

    @property
    def _last_run(self) -> Path:
        return self._records / f"{self.path.stem}.last-run"

    def _at_revision(self, revision: str) -> bytes:
        command = ["git", "show", "--end-of-options", f"{revision}:./{self.path.name}"]
        shown = subprocess.run(command, cwd=self.path.parent, capture_output=True, check=False)
        if shown.returncode:
            raise ReservoirError(
                f"git cannot show {self.path.name} at {revision}: {shown.stderr.decode(errors='replace').strip()}"
            )
        return shown.stdout


def open_flow(project: Project, name_or_path: str | Path) -> FlowFile:
    """By its name in `flows/`, or by its path from the current folder or the project."""
    folder, given = project.root / "flows", at_home(name_or_path)
    for path in (
        folder / f"{given}.yml",
        folder / f"{given}.yaml",
        given,
        project.root / given,
        folder / given,
    ):
        if path.is_file():
            return FlowFile(project, path.resolve())
    hint = (
        suggestion(given.stem, [path.stem for path in folder.glob("*.y*ml")])
        or " Flows are YAML files in flows/."
    )
    raise ReservoirError(f"There is no flow {name_or_path}.{hint}")


def _cause(plan: Plan, run: Run) -> str:
    """In the flow's own terms, where a step has failed."""
    for step in plan.steps:
        if (state := run.steps.get(step.name)) and state.state == "failed" and state.error:
            _, found, example = state.error.partition(", such as ")
            if (guard := step.guard) and found and state.error.startswith("The check "):
                return f"{guard.cube.place}: {guard.problem} {example} {guard.remedy} Nothing was loaded."
            return f"{step.cube.place}: `{step.cube.title}` could not be made, so nothing was loaded. {state.error}"
    return run.error or ""
