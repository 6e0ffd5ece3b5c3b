"""Publishes a run's tables, all or none. Once a run is decided, any later runner can finish it from its plan."""

import os
from contextlib import suppress
from functools import partial
from pathlib import Path

import duckdb
import msgspec
from msgspec import Struct

from reservoir.errors import ReservoirError, Unavailable
from reservoir.jobs.graph import upstream
from reservoir.jobs.increments import position_marks
from reservoir.jobs.journal import Begun, Done
from reservoir.jobs.ledger import Ledger
from reservoir.jobs.model import Step
from reservoir.jobs.recomputing import revision_marks
from reservoir.jobs.running import Running
from reservoir.jobs.stage import File, Stage
from reservoir.jobs.tables import EPOCHS, Change, Landing, created, wanted_facts
from reservoir.lake.facts import Facts
from reservoir.lake.job_tables import BEFORE, RUN
from reservoir.lake.snapshot import Snapshot
from reservoir.lake.table import Superseded
from reservoir.project import Project

_RACES = 50


class Output(Struct, frozen=True):
    step: str
    facts: Facts
    change: Change
    marks: dict[str, int]


class Plan(Struct, frozen=True):
    begun: Begun
    steps: dict[str, Done]
    outputs: dict[str, Output]  # by table
    marks: dict[str, int]  # for the ledger


def decide(running: Running, begun: Begun) -> Plan:
    """Make the run's plan durable. Raises `TakenOver` if this runner has been fenced off."""
    job, done = running.job, running.journal.done
    outputs = {table: _output(running, table, step) for table, step in job.tables.items()}
    steps = {name: msgspec.structs.replace(each, rows=None) for name, each in done.items()}
    plan = Plan(begun, steps, outputs, _positions(list(done.values())))
    running.stage.folder.sync(file.path for output in outputs.values() for file in output.change.rows.files)
    running.stage.put(_plan_path(running.ledger), msgspec.json.encode(plan, enc_hook=str))
    running.stage.folder.parent.sync([])
    running.ledger.decide()
    return plan


def _output(running: Running, table: str, step: Step) -> Output:
    wanted = wanted_facts(running.project, running.job, step, table)
    head = created(running.project, table, wanted)  # from here on no other writer can take the name
    rows = running.journal.done[step.name].rows
    assert rows
    key, afresh = tuple(map(str, step.key)), table in running.afresh
    change = Change(rows, head.mark(EPOCHS) or 0, step.mode, key, running.period_of(step), afresh)
    revisions = revision_marks(running.project, running.job, head, running.journal.pins, afresh)
    sources = [running.journal.done[source.name] for source in upstream(running.job, step)]
    return Output(str(step.name), wanted, change, _positions(sources) | revisions)


def _positions(steps: list[Done]) -> dict[str, int]:
    reached = {table: where for done in steps for table, where in done.reached.items()}
    return {
        key: mark for table, where in reached.items() for key, mark in position_marks(table, *where).items()
    }


def _plan_path(ledger: Ledger) -> str:
    return f"plan-{ledger.fence}.json"


def decided_plan(ledger: Ledger) -> Plan:
    stage = ledger.stage()
    if (content := stage.get(_plan_path(ledger))) is None:
        raise Unavailable(
            f"Run {ledger.number} was being published, but {stage.folder.uri} is gone. Restore it, or delete "
            f"{stage.folder.parent.uri} to go on with the tables as they are."
        )
    return msgspec.json.decode(content, type=Plan)


def publish(project: Project, database: duckdb.DuckDBPyConnection, ledger: Ledger, plan: Plan) -> None:
    """Commit to each table that lacks the run, show the run to readers, and drop what it had staged."""
    stage = ledger.stage()
    for table, output in plan.outputs.items():
        _land(project, database, stage, table, output, ledger.number, together=len(plan.outputs) > 1)
    ledger.finish(plan.begun.occasion.key, plan.marks)
    with suppress(ReservoirError):  # the next run tries again
        stage.remove()


def _land(
    project: Project,
    database: duckdb.DuckDBPyConnection,
    stage: Stage,
    table: str,
    output: Output,
    number: int,
    together: bool,
) -> None:
    rows = output.change.rows
    for races_left in reversed(range(_RACES)):
        head = created(project, table, output.facts)
        if (head.mark(RUN) or 0) >= number:
            return
        marks = {**output.marks, RUN: number, BEFORE: head.version + 1 if together else 0}
        home = Stage(head.folder, Path(head.folder.uri) if head.folder.local else stage.local)
        _bring(project, stage, head, rows.files)
        new_rows = partial(home.rows, rows.files, rows.columns)
        landing = Landing(project, database, head, output.change, new_rows, marks, {RUN: head.mark(RUN)})
        try:
            project.lake.table(table).commit(landing.commit(_note(output, number)))
            return
        except Superseded:  # by compaction, or by another runner that is finishing the same run
            if not races_left:
                raise


def _bring(project: Project, stage: Stage, head: Snapshot, files: tuple[File, ...]) -> None:
    """Move staged files into the table's folder, unless an earlier attempt has."""
    lake = project.lake.folder
    with head.folder.errors("move a staged file into the table"):
        for file in files:
            if head.folder.filesystem.get_file_info(file.path).is_file:
                continue
            if lake.local:
                (target := Path(head.folder.uri, file.path)).parent.mkdir(exist_ok=True)
                with suppress(FileExistsError):
                    os.link(stage.local / file.path, target)
            else:
                staged = stage.folder.uri.removeprefix(f"{lake.uri}/")
                lake.filesystem.move(f"{staged}/{file.path}", f"{head.name}/{file.path}")


def _note(output: Output, number: int) -> str:
    change = output.change
    did = {"replace": "replaced the rows with", "append": "appended", "merge": "merged"}[change.mode]
    did = "replaced a period's rows with" if change.period and change.mode != "merge" else did
    did = "recomputed" if change.afresh else did
    return f"run {number} {did} {change.rows.count:,} rows from step {output.step}"
