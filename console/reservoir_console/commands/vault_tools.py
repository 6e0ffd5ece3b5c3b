"""`reservoir vault check`, `diagram` and `suggest`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from reservoir.access.principal import OWNER
from reservoir.errors import ReservoirError
from reservoir.progress import note
from reservoir.project import Project
from reservoir_console.commands.vault import vault
from reservoir_console.options import json_option, with_project
from reservoir_console.output import print_json, printable

if TYPE_CHECKING:
    from reservoir_datavault.model import Model

committed_option = click.option(
    "--committed", is_flag=True, help="Read only stored files, and never contact Kafka."
)


@vault.command()
@click.option("--model-only", is_flag=True, help="Check the model's tables and columns, but read no rows.")
@committed_option
@json_option
@with_project
def check(project: Project, model_only: bool, committed: bool, as_json: bool) -> None:
    """Find mistakes in the model, and orphans, overlaps and collisions in its data. Errors exit 1."""
    from reservoir_datavault.checks import run

    findings, notes = run.check(project, OWNER, committed=committed, data=not model_only)
    errors = sum(finding.severity == "error" for finding in findings)
    entities = 0 if errors else len(_model(project).entities)
    for line in notes:
        note(line)
    if as_json:
        print_json({"ok": not errors, "findings": findings})
    else:
        for one in findings:
            print(printable(f"{one.file}:{one.line}: {one.severity} ({one.check}): {one.message}"))
            print("".join(f"    {printable(example)}\n" for example in one.examples), end="")
        verdict = f"{errors} error(s)" if errors else f"No errors in {entities} entities"
        print(f"{verdict}, and {len(findings) - errors} warning(s).")
    if errors:
        sys.exit(1)


@vault.command()
@click.option(
    "--output",
    "-o",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write a picture to FILE.svg, or the text to FILE.mmd.",
)
@with_project
def diagram(project: Project, output: Path | None) -> None:
    """Draw the model, as Mermaid text or as an SVG file."""
    from reservoir_datavault.diagram.graph import boxes
    from reservoir_datavault.diagram.mermaid import mermaid
    from reservoir_datavault.diagram.svg import svg

    if output is None:
        print(mermaid(boxes(_model(project))), end="")
    elif draw := {".svg": svg, ".mmd": mermaid}.get(output.suffix.lower()):
        output.write_text(draw(boxes(_model(project))), encoding="utf-8")
        note(f"Wrote {printable(str(output))}.")
    else:
        raise click.BadParameter("Name a file that ends in .svg or .mmd.", param_hint="--output")


@vault.command()
@click.argument("tables", metavar="[TABLE]...", nargs=-1)
@committed_option
@with_project
def suggest(project: Project, tables: tuple[str, ...], committed: bool) -> None:
    """Print a draft of a model of these tables, or of all, from their keys and shared values."""
    from reservoir_datavault.suggest import draft

    print(draft.suggest(project, OWNER, [table.lower() for table in tables], committed=committed), end="")


def _model(project: Project) -> "Model":
    from reservoir_datavault.loader import load_model

    if not (model := load_model(project)).entities:
        raise ReservoirError(
            f"There is no model in {project.root / 'vault'}. "
            "Draft one with `reservoir vault suggest > vault/model.yml`."
        )
    return model


COMMANDS: list[click.Command] = []  # they join the `vault` group
