"""What must hold between the keys and steps of a job, whatever its tables hold."""

from reservoir.errors import suggestion
from reservoir.jobs.graph import upstream
from reservoir.jobs.model import Job, Step
from reservoir.jobs.sql_text import outline, parameters_in
from reservoir.jobs.step_reader import checked_names
from reservoir.jobs.work import Action, Isolated, Sql
from reservoir.words import ModelError


def require_sound(job: Job) -> None:
    tables = job.tables
    for step in job.steps.values():
        if step.into and (other := tables[step.into]) is not step:
            raise ModelError(
                other.into or step.into,
                f"Steps `{step.name}` and `{other.name}` both write table {step.into}. "
                "Combine them in one step with UNION ALL.",
            )
        _require_inputs(job, step)
        if isinstance(step.work, Isolated):
            _require_granted_input(job, step)
        if step.inline:
            _require_inlinable(job, step)
        if not job.when.streaming:
            _require_batch(step)
            _require_history(job, step)
            _require_old_rows_meant(job, step)


def uses_period(step: Step) -> bool:
    checks = [check.words[0] for check in step.checks if check.kind == "sql"]
    return any(map(parameters_in, [*checks, step.work.select] if isinstance(step.work, Sql) else checks))


def is_periodic(job: Job, step: Step) -> bool:
    """Whether the step's rows depend on the occasion's period."""
    return any(parameters_in(each.work.select) for each in upstream(job, step) if isinstance(each.work, Sql))


def _require_inputs(job: Job, step: Step) -> None:
    for source in step.expects:
        if source not in step.reads:
            hint = suggestion(source, step.reads) or f" It reads {', '.join(step.reads) or 'nothing'}."
            raise ModelError(source, f"Step `{step.name}` does not read `{source}`.{hint}")
    for table in step.incremental:
        if table != step.name and table in job.steps and not isinstance(job.steps[table].work, Action):
            raise ModelError(
                table, f"`{table}` is a step. Put `incremental` on the step that reads the table."
            )


def _require_granted_input(job: Job, step: Step) -> None:
    if job.inputs(step):
        raise ModelError(
            step.reads[0], f"A `{step.kind}` step reads tables, not steps. Name a granted table."
        )
    for key in ("incremental", "window"):
        if getattr(step, key):
            raise ModelError(step.name, f"A `{step.kind}` step cannot have `{key}`. Remove it.")


def _require_inlinable(job: Job, step: Step) -> None:
    if not isinstance(step.work, Sql) or outline(step.work.select).pivots:
        raise ModelError(step.name, "Only a `sql` step with fixed columns can be `inline`.")
    for key in ("into", "checks", "columns", "incremental", "resources"):
        if getattr(step, key):
            raise ModelError(step.name, f"`{step.name}` is `inline`, so it cannot have `{key}`. Remove one.")


def _require_batch(step: Step) -> None:
    if node := step.topic or step.window:
        raise node.error("Only a streaming job has topics and windows. Add `when: streaming`.")
    if step.key and step.mode != "merge":
        raise ModelError(step.key[0], "`key` is for `mode: merge`. Add that, or use a `unique` check.")
    if step.event_time and not step.into:
        raise ModelError(step.event_time, "`event_time` is about a table. Add `into`, or remove it.")


def _require_old_rows_meant(job: Job, step: Step) -> None:
    """Added to a job whose table exists, such a step would be one run behind, and never say so."""
    checked = checked_names(step)
    for table in (*step.reads, *checked):
        writer = None if table in job.steps else job.tables.get(table)
        if writer and not writer.columns and (table in checked or step not in upstream(job, writer)):
            raise ModelError(
                step.name,
                f"Table {table} reads as it was when the run began. Read step `{writer.name}` for this run's "
                f"rows. If you do mean the old ones, give that step `columns`, so that {table} starts empty.",
            )


def _require_history(job: Job, step: Step) -> None:
    """Only new rows must not take the place of all earlier results."""
    if not step.into or step.mode == "merge":
        return
    sources = upstream(job, step)
    if not (table := next((table for source in sources for table in source.incremental), None)):
        return
    if is_periodic(job, step):
        raise ModelError(
            step.into,
            f"Step `{step.name}` replaces a period's rows, but sees only the new rows of {table}, so a second "
            "run for a period would lose rows. Remove `incremental`, or use `mode: merge`.",
        )
    kept = {name for name, other in job.tables.items() if other is step or other.mode != "replace"}
    reads_back = any(
        name in kept and (name not in job.steps or name == source.name)
        for source in sources
        for name in source.reads
    )
    if step.mode == "replace" and not reads_back:
        raise ModelError(
            step.into,
            f"Step `{step.name}` sees only the new rows of {table}, so each run would replace {step.into} with "
            "just those. Set `mode: append` or `mode: merge`.",
        )
