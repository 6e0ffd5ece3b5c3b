"""`reservoir table`: reports on the lake's tables, proofs and repairs."""

import sys
import time

import click

from reservoir.progress import note, progress_bars
from reservoir.project import Project
from reservoir_console.options import json_option, with_project, yes_option
from reservoir_console.output import print_grid, print_json, print_result

table_argument = click.argument("name", metavar="TABLE", type=str.lower)
_COUNT = click.IntRange(1, 10**9)


@click.group()
def table() -> None:
    """Inspect, verify and repair tables."""


@table.command("list")
@json_option
@with_project
def list_(project: Project, as_json: bool) -> None:
    """List the lake's tables."""
    from reservoir.upkeep.reports import list_tables
    from reservoir_console.table_reports import print_tables

    listing = list_tables(project)
    if as_json:
        print_json(listing.tables)
    elif listing.tables:
        print_tables(listing.tables)
    elif not listing.problems:
        note("The lake has no tables yet. `reservoir load` and `reservoir up` create them.")
    for problem in listing.problems:
        note(f"Error: {problem}")
    sys.exit(1 if listing.problems else 0)


@table.command()
@table_argument
@json_option
@with_project
def show(project: Project, name: str, as_json: bool) -> None:
    """Show a table's columns, size, positions and completeness."""
    from reservoir.upkeep.reports import show_table
    from reservoir_console.table_reports import print_details

    details = show_table(project, name)
    (print_json if as_json else print_details)(details)
    for text in details.notes:
        note(text)


@table.command()
@table_argument
@click.option("--limit", type=_COUNT, default=50, show_default=True, help="How many commits to show.")
@json_option
@with_project
def history(project: Project, name: str, limit: int, as_json: bool) -> None:
    """List a table's commits, newest first."""
    from reservoir.upkeep.history import table_history
    from reservoir_console.table_reports import print_history

    entries = table_history(project, name, limit)
    (print_json if as_json else print_history)(entries)
    if len(entries) == limit and entries[-1].version:
        note(f"These are the last {limit:,} commits. For more, raise --limit.")


@table.command()
@table_argument
@json_option
@with_project
def verify(project: Project, name: str, as_json: bool) -> None:
    """Prove that a table holds each record of its topic once, and that its files are whole."""
    from functools import cache

    from reservoir.upkeep import verify as proof
    from reservoir_console.table_reports import print_verdict

    with progress_bars() as bars:
        bar = cache(lambda stage: bars.add_task(stage, total=None))
        verdict = proof.verify(project, name, lambda stage, count: bars.advance(bar(stage), count))
    (print_json if as_json else print_verdict)(verdict)
    sys.exit(0 if verdict.ok else 1)


@table.command()
@table_argument
@click.option("--partition", type=click.IntRange(min=0), required=True, help="The topic's partition.")
@click.option("--to", type=click.IntRange(min=0), required=True, metavar="OFFSET", help="Where to read on.")
@yes_option
@json_option
@with_project
def skip(project: Project, name: str, partition: int, to: int, yes: bool, as_json: bool) -> None:
    """Accept the loss of offsets that Kafka deleted before they were stored."""
    from reservoir.upkeep import skipping
    from reservoir_console.table_reports import print_skip

    (print_json if as_json else print_skip)(skipping.skip(project, name, partition, to, accept=yes))


@table.command()
@table_argument
@click.option("--limit", type=_COUNT, default=50, show_default=True, help="How many rejects to list.")
@click.option("--replay", is_flag=True, help="Decode all stored rejects again, and store those that can be.")
@json_option
@with_project
def rejects(project: Project, name: str, limit: int, replay: bool, as_json: bool) -> None:
    """List the records that could not be decoded, or replay them after a fix."""
    if replay:
        _replay(project, name, as_json)
    else:
        _list_rejects(project, name, limit, as_json)


def _replay(project: Project, name: str, as_json: bool) -> None:
    from reservoir.upkeep.rejects import replay

    with progress_bars() as bars:
        bar = bars.add_task(f"Replaying the rejects of {name}", total=None)
        done = replay(project, name, lambda count: bars.advance(bar, count))
    if as_json:
        print_json(done)
    else:
        print(f"Stored {done.stored:,} former reject(s) in {name}. {done.still_rejected:,} remain rejected.")


def _list_rejects(project: Project, name: str, limit: int, as_json: bool) -> None:
    from reservoir.query.formats import json_chunks
    from reservoir.upkeep.rejects import brief, list_rejects

    with list_rejects(project, name, limit) as result:
        if as_json:
            sys.stdout.buffer.writelines(json_chunks(result.relation))
        else:
            print_result(brief(result))
        for text in result.notes:
            note(text)


@table.command()
@click.argument("name", metavar="[TABLE]", type=str.lower, required=False)
@json_option
@with_project
def compact(project: Project, name: str | None, as_json: bool) -> None:
    """Merge small files now, in one table or in all. `up` does this by itself."""
    from reservoir.upkeep.compaction import compact_tables

    with progress_bars() as bars:
        bar = bars.add_task("Merging files", total=None)
        done = compact_tables(project, name, time.time(), lambda count: bars.advance(bar, count))
    if as_json:
        print_json(done)
    elif rows := [(each.table, each.files_removed, each.files_added) for each in done if each.files_removed]:
        print_grid(["table", "files merged", "into"], rows, right=[1, 2])
    else:
        print("No small files are left to merge.")


COMMANDS: list[click.Command] = [table]
