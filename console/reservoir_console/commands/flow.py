"""`reservoir flow`: the cube flows in `flows/*.yml`."""

import sys
from collections.abc import Iterable
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

import click
import msgspec

from reservoir.process import calm_collector
from reservoir.progress import note
from reservoir.project import Project
from reservoir_console.options import engine_option, json_option, with_project
from reservoir_console.output import print_grid, print_json, printable

if TYPE_CHECKING:
    from reservoir.jobs.work import EngineName
    from reservoir_datavault.flows.api import FlowFile

as_of_option = click.option(
    "--as-of",
    type=datetime.fromisoformat,
    metavar="TIME",
    help="Count windows such as `last week` back from then.",
)


@click.group()
def flow() -> None:
    """Check, explain and run the cube flows in flows/*.yml."""


@flow.command()
@click.argument("file")
@json_option
@with_project
def check(project: Project, file: str, as_json: bool) -> None:
    """Find the mistakes in a flow, each with its file and line. Any mistake exits 1."""
    mistakes = _open(project, file).check()
    if as_json:
        places = ((*mistake.place.rpartition(":"), mistake.problem) for mistake in mistakes)
        found = [{"file": path, "line": int(line), "message": problem} for path, _, line, problem in places]
        _report({"ok": not mistakes, "mistakes": found})
    else:
        _print(
            [*map(str, mistakes), f"{len(mistakes) or 'No'} mistake{'s' * (len(mistakes) != 1)} in {file}."]
        )
    if mistakes:
        sys.exit(1)


@flow.command()
@click.argument("file")
@click.option(
    "--view",
    type=click.Choice(["business", "logical"]),
    default="business",
    show_default=True,
    help="In business words, or as operators and SQL.",
)
@click.option("--logical", "view", flag_value="logical", help="The same as --view logical.")
@click.option("--diagram", is_flag=True, help="Print a diagram, as Mermaid text.")
@click.option(
    "--output",
    "-o",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write a diagram to FILE.svg or FILE.mmd.",
)
@click.option("--job", is_flag=True, help="Print the job file that a run would use now.")
@as_of_option
@json_option
@with_project
def explain(
    project: Project,
    file: str,
    view: str,
    diagram: bool,
    output: Path | None,
    job: bool,
    as_of: datetime | None,
    as_json: bool,
) -> None:
    """Say what a flow does: in business words, or as mappings, intrinsic operators and SQL."""
    from reservoir_datavault.flows.reports import diagram as drawing
    from reservoir_datavault.flows.reports.explanation import business_text, explanation, logical_text

    if not (
        draw := {".svg": drawing.svg, ".mmd": drawing.mermaid}.get(
            output.suffix.lower() if output else ".mmd"
        )
    ):
        raise click.BadParameter("Name a file that ends in .svg or .mmd.", param_hint="--output")
    plan = _open(project, file).compile(as_of)
    boxes = drawing.logical_boxes if view == "logical" else drawing.business_boxes
    if output:
        output.write_text(draw(boxes(plan)), encoding="utf-8")
        note(f"Wrote {printable(str(output))}.")
    elif as_json:
        _report(explanation(plan))
    elif job or diagram:
        print(plan.job if job else draw(boxes(plan)), end="")
    else:
        _print((logical_text if view == "logical" else business_text)(explanation(plan)))


@flow.command()
@click.argument("file")
@engine_option
@as_of_option
@json_option
@with_project
def run(project: Project, file: str, engine: "EngineName", as_of: datetime | None, as_json: bool) -> None:
    """Bring a flow's tables up to date: all of them, or after a failure none."""
    calm_collector()
    done = _open(project, file).run(engine=engine, as_of=as_of, progress=True)
    if as_json:
        _report(done)
    else:
        rows = [
            [one.table, f"{one.rows:,}{' added' * (one.mode == 'append')}"]
            for one in done.tables
            if one.target
        ]
        print_grid(["table", "rows"], rows, right=[1])


@flow.command()
@click.argument("file")
@click.argument("newer", required=False)
@click.option("--revision", metavar="REV", help="Compare FILE with this git revision of it.")
@json_option
@with_project
def diff(project: Project, file: str, newer: str | None, revision: str | None, as_json: bool) -> None:
    """Say what changed from FILE to NEWER, or in FILE since its last run."""
    if newer and revision:
        raise click.UsageError("Give a second file or --revision, and not both.")
    first = _open(project, file)
    found = _open(project, newer).diff(first) if newer else first.diff(revision=revision)
    if as_json:
        _report(found)
        return
    for change in found.changes:
        lines = [*(f"  - {line}" for line in change.before), *(f"  + {line}" for line in change.after)]
        _print([f"{change.change.capitalize()}: {change.section} {change.name}", *lines])
    _print(
        [f"Loads affected: {', '.join(found.affected) or 'none'}." if found.changes else "No differences."]
    )


@flow.command()
@click.argument("file")
@json_option
@with_project
def lineage(project: Project, file: str, as_json: bool) -> None:
    """Show which source columns feed each column of the loaded tables."""
    found = _open(project, file).lineage()
    if as_json:
        _report(found)
    else:
        rows = [
            [f"{one.table}.{one.column}", ", ".join(one.sources), ", ".join(one.chosen_by)] for one in found
        ]
        print_grid(["column", "made of", "chosen by"], rows)


def _open(project: Project, file: str) -> "FlowFile":
    from reservoir_datavault.flows.api import open_flow

    return open_flow(project, file)


def _report(report: object) -> None:
    print_json(msgspec.to_builtins(report, enc_hook=str))  # the flow's words are a kind of text


def _print(lines: Iterable[str]) -> None:
    print("\n".join(map(printable, lines)))


COMMANDS = [flow]
