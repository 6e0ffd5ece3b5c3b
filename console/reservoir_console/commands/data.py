"""Commands that move and read data: `demo`, `load`, `persist` and `query`."""

import os
import sys
from contextlib import nullcontext
from pathlib import Path

import click

from reservoir.access.principal import OWNER
from reservoir.errors import ReservoirError
from reservoir.progress import note
from reservoir.project import Project
from reservoir.settings import Period
from reservoir_console.commands.stack import run_in_foreground
from reservoir_console.options import engine_option, json_option, with_project
from reservoir_console.output import print_json, print_result, progress_bar


@click.command()
@click.argument("folder", metavar="[DIR]", type=Path, required=False)
@click.option("--project", "named", type=Path, metavar="DIR", help="The same as DIR.")
@click.option("--serve", is_flag=True, help="Keep the project running afterwards.")
@click.pass_obj
def demo(default: Path, folder: Path | None, named: Path | None, serve: bool) -> None:
    """Create the flights project and run it end to end.

    DIR defaults to `reservoir-demo`.
    """
    from reservoir_console.demo import run_demo

    project = run_demo(folder or named or (Path("reservoir-demo") if default == Path() else default))
    if serve:
        run_in_foreground(project, None)


@click.command()
@click.argument("source")
@click.option("--table", required=True, metavar="NAME", help="The table to create or add to.")
@click.option("--event-time", metavar="COLUMN", help="Partition by this column, not by the time of loading.")
@click.option("--partition", type=click.Choice(["hour", "day", "month"]), help="The period of a partition.")
@click.option("--null", "nulls", multiple=True, metavar="TEXT", help="Text that means null. May be repeated.")
@click.option("--option", "options", multiple=True, metavar="KEY=VALUE", help="How to read the source.")
@click.option("--append", is_flag=True, help="Keep a changed file's earlier rows too.")
@click.option("--replace", is_flag=True, help="Drop a changed file's earlier rows.")
@click.option(
    "--backfill", is_flag=True, help="Add history to a topic's table, as from its old sink's folder."
)
@click.option(
    "--ignore-offsets", is_flag=True, help="With --backfill: take no positions from the files' names."
)
@json_option
@with_project
def load(
    project: Project,
    source: str,
    table: str,
    event_time: str | None,
    partition: Period | None,
    nulls: tuple[str, ...],
    options: tuple[str, ...],
    append: bool,
    replace: bool,
    backfill: bool,
    ignore_offsets: bool,
    as_json: bool,
) -> None:
    """Load a file, a folder or a database's table into a table, with no broker."""
    import json

    from reservoir import loading
    from reservoir.loading import is_database

    if append and replace:
        raise click.UsageError("Choose one of --append and --replace.")
    if ignore_offsets and not backfill:
        raise click.UsageError("--ignore-offsets needs --backfill.")
    if backfill and replace:
        raise click.UsageError(
            "A backfill replaces nothing. Use `reservoir table delete`, and then --append."
        )
    if bad := [option for option in options if "=" not in option]:
        raise click.UsageError(f"--option takes KEY=VALUE, not {bad[0]!r}.")
    given = dict(option.split("=", 1) for option in options)
    noun = "table" if is_database(source) else "file"
    if is_database(source) and "query" not in given:
        given.setdefault("table", table)
    given |= {"null.values": json.dumps(nulls)} if nulls else {}
    if backfill:
        _require_own_layout(project, table.lower(), {"event_time": event_time, "partition": partition})
        _backfill(project, source, table.lower(), given, append, ignore_offsets, as_json)
        return
    inputs = loading.find_inputs(source, given)
    with progress_bar(f"Loading {table}") as update:
        loaded = loading.load(
            project,
            inputs,
            table.lower(),
            event_time=event_time,
            partition=partition,
            on_change="append" if append else "replace" if replace else "refuse",
            on_rows=lambda count: update(completed=count),
        )
    if as_json:
        print_json(loaded)
        return
    skipped = f" {loaded.already_loaded:,} {noun}(s) were loaded before." if loaded.already_loaded else ""
    replaced = f" They replace {loaded.rows_replaced:,} rows." if loaded.rows_replaced else ""
    print(
        f"Loaded {loaded.rows:,} rows from {loaded.inputs:,} {noun}(s) into {loaded.table}.{replaced}{skipped}"
    )


def _require_own_layout(project: Project, table: str, given: dict[str, str | None]) -> None:
    from reservoir.naming import table_settings

    for key, value in given.items():
        if value and value != getattr(table_settings(project.settings, table), key):
            raise ReservoirError(
                f"A backfill goes by the table's own `{key}`, which the persister shares. Leave the option out. "
                f'For a new table, set `{key} = "{value}"` under [tables.{table}].'
            )


def _backfill(
    project: Project,
    source: str,
    table: str,
    options: dict[str, str],
    append: bool,
    ignore: bool,
    as_json: bool,
) -> None:
    from dataclasses import asdict

    from reservoir_console.backfilling import backfill_source, print_backfilled
    from reservoir_console.mending_reports import followed, print_followers

    with progress_bar(f"Backfilling {table}") as update:
        done = backfill_source(
            project,
            source,
            table,
            options,
            append=append,
            ignore_offsets=ignore,
            on_rows=lambda count: update(completed=count),
        )
    downstream = followed(project, table) if done.revised else []
    if as_json:
        print_json({**asdict(done), "downstream": downstream})
    else:
        print_backfilled(done)
        print_followers(downstream)


@click.command()
@click.argument("topic")
@click.option("--until-caught-up", is_flag=True, help="Stop once all that the topic holds now is stored.")
@click.option("--workers", type=click.IntRange(min=1), help="How many processes share the partitions.")
@with_project
def persist(project: Project, topic: str, until_caught_up: bool, workers: int | None) -> None:
    """Store one topic in its table, in the foreground."""
    from reservoir.persist import foreground

    with progress_bar(f"Persisting {topic}") as update:
        finished = foreground.persist(
            project,
            topic,
            workers,
            until_caught_up,
            lambda done, expected: update(completed=done, total=expected or None),
        )
    if until_caught_up and not finished:
        raise ReservoirError("Stopped before the table had caught up. What was read is stored.")


@click.command()
@click.argument("sql")
@click.option(
    "--format",
    "form",
    type=click.Choice(["table", "csv", "json"]),
    default="table",
    help="How to print the rows.",
)
@click.option("--committed", is_flag=True, help="Read only stored files, and never contact Kafka.")
@engine_option
@click.option("--verbatim", is_flag=True, help="In CSV, leave text that looks like a formula unmarked.")
@json_option
@with_project
def query(
    project: Project, sql: str, form: str, committed: bool, engine: str, verbatim: bool, as_json: bool
) -> None:
    """Run SQL over tables, their Kafka tails and views. `-` reads it from standard input."""
    from reservoir.inside import SandboxedProject
    from reservoir.query.engine import run_query
    from reservoir.query.formats import csv_chunks, json_chunks

    with (
        nullcontext(project.result(_sql_text(sql), committed=committed, engine=engine))
        if isinstance(project, SandboxedProject)
        else run_query(project, _sql_text(sql), OWNER, committed=committed, engine=engine)
    ) as result:
        for text in result.notes:
            note(text)
        if as_json or form == "json":
            sys.stdout.buffer.writelines(json_chunks(result.relation))
        elif form == "csv":
            sys.stdout.buffer.writelines(csv_chunks(result.relation, verbatim))
        else:
            print_result(result)


def _sql_text(argument: str) -> str:
    try:
        return (sys.stdin.buffer.read() if argument == "-" else os.fsencode(argument)).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise ReservoirError(
            f"The query is not UTF-8 text, at byte {error.start + 1}. Save it as UTF-8."
        ) from None


COMMANDS = [demo, load, persist, query]
