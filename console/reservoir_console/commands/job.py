"""`reservoir job`: running jobs, and what they have done."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from reservoir.errors import ReservoirError
from reservoir.project import Project
from reservoir_console.options import json_option, with_project
from reservoir_console.output import print_json

if TYPE_CHECKING:
    from reservoir.jobs.model import Job
    from reservoir.jobs.when import Every
    from reservoir.jobs.work import EngineName

engine_option = click.option(
    "--engine", type=click.Choice(["duckdb", "spark"]), help="In place of the job's own."
)


@click.group()
def job() -> None:
    """Run batch, scheduled and streaming jobs, and see what they have done."""


@job.command()
@click.argument("name", metavar="FILE|NAME")
@engine_option
@click.option("--until-caught-up", is_flag=True, help="Stop a streaming job at the present end of its topic.")
@click.option(
    "--at", metavar="TIME", help="Do the run that its cron schedule has at this time, unless it is done."
)
@click.option("--due", is_flag=True, help="Do only the runs that its schedule owes now, if any.")
@json_option
@with_project
def run(
    project: Project,
    name: str,
    engine: "EngineName | None",
    until_caught_up: bool,
    at: str | None,
    due: bool,
    as_json: bool,
) -> None:
    """Run a job now, in the foreground. A run that was cut short is resumed."""
    from reservoir.jobs.loader import find_job
    from reservoir.jobs.schedules.occasions import by_hand, scheduled_at
    from reservoir_console import job_runs

    chosen = find_job(project, name)
    if due and (at or not chosen.when.trigger):
        raise click.UsageError("--due is for a job with a schedule, and goes without --at.")
    if due:
        job_runs.run_due(project, chosen, engine, as_json)
    elif chosen.when.streaming and not at:
        job_runs.run_worker(project, chosen, engine, until_caught_up, as_json)
    else:
        occasion = scheduled_at(chosen, at) if at else by_hand(project, chosen)
        job_runs.run_once(project, chosen, occasion, engine, as_json)


@job.command()
@click.argument("name", metavar="FILE|NAME")
@click.option("--from", "first", required=True, metavar="TIME", help="Such as 2024-01-01.")
@click.option("--to", "last", required=True, metavar="TIME", help="A date alone includes that day.")
@click.option(
    "--every", type=click.Choice(["hour", "day", "week", "month"]), help="In place of the schedule's."
)
@click.option("--again", is_flag=True, help="Also run the periods that have succeeded before.")
@engine_option
@json_option
@with_project
def backfill(
    project: Project,
    name: str,
    first: str,
    last: str,
    every: "Every | None",
    again: bool,
    engine: "EngineName | None",
    as_json: bool,
) -> None:
    """Run a job for each period of a range, oldest first. It stops at a failure, and goes on from there."""
    from dataclasses import replace

    from reservoir.jobs.loader import find_job
    from reservoir.jobs.schedules import occasions
    from reservoir_console.job_runs import run_each

    chosen = find_job(project, name)
    wanted = occasions.backfill(project, chosen, first, last, every)
    run_each(
        project, chosen, [replace(one, key=None) for one in wanted] if again else wanted, engine, as_json
    )


@job.command()
@click.argument("names", metavar="[FILE|NAME]...", nargs=-1)
@json_option
@with_project
def check(project: Project, names: tuple[str, ...], as_json: bool) -> None:
    """Look for mistakes in these jobs, or all, without running them."""
    from reservoir.jobs.inspection import mistake_in
    from reservoir.jobs.loader import job_files

    found = {name: mistake_in(project, name) for name in names or [path.stem for path in job_files(project)]}
    if as_json:
        print_json([{"name": name, "problem": problem} for name, problem in found.items()])
    else:
        print(
            "\n".join(f"{name}: {problem or 'sound'}" for name, problem in found.items())
            or "There are no jobs."
        )
    if broken := [name for name, problem in found.items() if problem]:
        raise ReservoirError(f"There are mistakes in {', '.join(broken)}.")


@job.command("list")
@json_option
@with_project
def list_jobs(project: Project, as_json: bool) -> None:
    """Show each job, its schedule and its last run."""
    from reservoir.jobs.overview import summaries
    from reservoir_console.job_reports import print_jobs

    (print_json if as_json else print_jobs)(summaries(project))


@job.command()
@click.argument("name", required=False)
@click.option("--limit", type=click.IntRange(min=1), default=10, help="How many runs to show.")
@json_option
@with_project
def status(project: Project, name: str | None, limit: int, as_json: bool) -> None:
    """Show a job's runs, and the steps, rows and lineage of the last. Without NAME, each job's last run."""
    from reservoir.jobs.overview import job_name, summaries, summary
    from reservoir_console.job_reports import print_job, print_jobs

    if name:
        (print_json if as_json else print_job)(summary(project, job_name(project, name), limit))
    else:
        (print_json if as_json else print_jobs)(summaries(project))


@job.command()
@click.argument("name", required=False)
@click.option("--run", "number", type=click.IntRange(1, 2**62), metavar="N", help="Only this run's lines.")
@click.option("--lines", "-n", type=click.IntRange(min=1), default=200, help="How many of the last lines.")
@json_option
@with_project
def logs(project: Project, name: str | None, number: int | None, lines: int, as_json: bool) -> None:
    """Show what the runs of a job, or of all, have said."""
    from reservoir.jobs.history.store import lines_of
    from reservoir.jobs.overview import job_name
    from reservoir_console.job_reports import print_lines

    (print_json if as_json else print_lines)(
        lines_of(project, name and job_name(project, name), lines, number)
    )


@job.command()
@click.argument("names", metavar="[FILE|NAME]...", nargs=-1)
@click.option(
    "--format", "form", type=click.Choice(["airflow", "mermaid"]), default="airflow", help="What to write."
)
@click.option("--output", "-o", type=Path, metavar="FILE", help="In place of standard output.")
@with_project
def export(project: Project, names: tuple[str, ...], form: str, output: Path | None) -> None:
    """Write these jobs, or all, as Airflow DAGs; or the graph of each in Mermaid."""
    from reservoir.jobs.airflow import airflow_dags
    from reservoir.jobs.diagram import mermaid

    jobs = _jobs(project, names)
    text = airflow_dags(project, jobs) if form == "airflow" else "\n".join(map(mermaid, jobs))
    (output.write_bytes if output else sys.stdout.buffer.write)(text.encode())


def _jobs(project: Project, names: tuple[str, ...]) -> "list[Job]":
    from reservoir.jobs.loader import find_job, job_files

    if jobs := [find_job(project, name) for name in names or [path.stem for path in job_files(project)]]:
        return jobs
    raise ReservoirError("The project has no jobs. Write one in jobs/, or name a file.")


COMMANDS = [job]
