"""`reservoir imp`: filling the Information Marketplace."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import click

from reservoir.errors import ReservoirError
from reservoir.process import calm_collector
from reservoir.progress import note, progress_bars
from reservoir.project import Project
from reservoir_console.options import json_option, with_project, yes_option
from reservoir_console.output import print_grid, print_json, printable

if TYPE_CHECKING:
    from reservoir_imp.stages.indexing import Progress
    from reservoir_imp.stages.reports import FolderReport


@click.group()
def imp() -> None:
    """Index documents, and find data, documents and people."""


@imp.command()
@click.argument("directory", metavar="[DIR]", type=Path, required=False)
@click.option("--department", metavar="NAME", help="Whose documents these are.  [default: the folder's name]")
@json_option
@with_project
def index(project: Project, directory: Path | None, department: str | None, as_json: bool) -> None:
    """Index a folder, and watch it from now on. With no DIR, bring everything up to date."""
    from reservoir_imp.stages.indexing import index_all, index_folder

    if department is not None and not directory:
        raise click.UsageError("--department names one folder's department, so it needs a DIR.")
    with _steps() as progress:
        done = (
            index_folder(project, directory, department, progress)
            if directory
            else index_all(project, progress)
        )
    if as_json:
        print_json(done)
    else:
        where = f"department {next(iter(done.folders))}" if directory else "the watched folders"
        print(
            f"{_documents(done.documents)} in {where}: {done.added:,} added, {done.changed:,} changed, "
            f"{done.moved:,} moved, {done.removed:,} removed."
        )
    if done.unread:
        note(f"No text was read from {_documents(done.unread)}. `reservoir imp status` says why.")
    if done.lacks_vectors:
        note(
            "All are searchable by their words. Ranking by meaning has many documents left to prepare: "
            "`reservoir up` does it in the background, and `reservoir imp index` with no DIR does it now."
        )
    for problem in done.problems:
        note(f"Warning: {printable(problem)}")


@imp.command()
@json_option
@with_project
def folders(project: Project, as_json: bool) -> None:
    """List the watched folders."""
    from reservoir_imp.stages.reports import list_folders

    (print_json if as_json else _print_folders)(list_folders(project))


@imp.command()
@json_option
@with_project
def status(project: Project, as_json: bool) -> None:
    """Show what the folders hold, and which files could not be read."""
    from reservoir_imp.stages.reports import list_folders, unread_files

    reports, unread = list_folders(project), unread_files(project)
    if as_json:
        print_json({"folders": reports, "unread": unread})
        return
    _print_folders(reports)
    if unread:
        print()
        print_grid(["file", "status", "why"], [(file.path, file.status, file.problem) for file in unread])


@imp.command()
@click.argument("which", metavar="DEPARTMENT|DIR")
@yes_option
@with_project
def forget(project: Project, which: str, yes: bool) -> None:
    """Stop watching a folder, and take its documents out of the marketplace. The files stay."""
    from reservoir_imp.folders import department_named
    from reservoir_imp.stages.indexing import forget_folder
    from reservoir_imp.stages.reports import list_folders

    department = department_named(project, which)
    if not yes:
        folder = next(each for each in list_folders(project) if each.department == department)
        effect = f"forget {department}, at {printable(folder.path)}, with {_documents(folder.documents)}"
        raise ReservoirError(f"This would {effect}. Add --yes to do it.")
    print(f"Forgot {department}, with {_documents(forget_folder(project, department))}.")


@imp.command()
@click.option("--reread", is_flag=True, help="First send every file through the stages again.")
@with_project
def rebuild(project: Project, reread: bool) -> None:
    """Build the search index anew from what is stored."""
    from reservoir_imp.stages import indexing

    with _steps() as progress:
        indexing.rebuild(project, reread, progress)
    print("The index is rebuilt.")


@contextmanager
def _steps() -> Iterator["Progress"]:
    """A bar for each step, from when it begins."""
    calm_collector()  # the caches of words hold many small objects, and no cycle
    with progress_bars() as bars:

        def show(step: str, done: int, total: int) -> None:
            bar = next((task.id for task in bars.tasks if task.description == step), None)
            bars.update(bars.add_task(step) if bar is None else bar, completed=done, total=total)

        yield show


def _print_folders(reports: list["FolderReport"]) -> None:
    if not reports:
        note("No folder is watched. Add one with `reservoir imp index DIR`.")
        return
    rows = [
        (one.department, one.path, *(f"{n:,}" for n in (one.documents, one.waiting, one.unread)), one.problem)
        for one in reports
    ]
    print_grid(["department", "folder", "documents", "waiting", "unread", "problem"], rows, right=[2, 3, 4])


def _documents(count: int) -> str:
    return f"{count:,} document{'' if count == 1 else 's'}"


COMMANDS = [imp]
