"""`load --backfill`: choosing how a source is read, and telling what came of it."""

from collections.abc import Mapping

from reservoir import loading
from reservoir.backfill.filling import Backfilled, OnRows, find_topic
from reservoir.backfill.plain import backfill
from reservoir.backfill.sink import backfill_sink, own_files
from reservoir.project import Project
from reservoir_connectors.sink_folder import find_sink_folder


def backfill_source(
    project: Project,
    source: str,
    table: str,
    options: Mapping[str, str],
    *,
    append: bool = False,
    ignore_offsets: bool = False,
    on_rows: OnRows = lambda count: None,
) -> Backfilled:
    folder = (
        None
        if loading.is_database(source)
        else find_sink_folder(source, options, project.settings.lake.options)
    )
    if folder is None:
        return backfill(project, loading.find_inputs(source, options), table, append=append, on_rows=on_rows)
    if not ignore_offsets:
        return backfill_sink(project, folder, table, on_rows)
    files, notes = own_files(folder, find_topic(project, table)[0])
    done = backfill(project, files, table, append=append, on_rows=on_rows)
    done.notes += notes
    return done


def print_backfilled(done: Backfilled) -> None:
    from_kafka = f" Kafka gave {done.rows_from_kafka:,} of the rows." * bool(done.rows_from_kafka)
    skipped = f" {done.already_loaded:,} input(s) were loaded before." * bool(done.already_loaded)
    print(
        f"Backfilled {done.rows:,} rows from {done.inputs:,} input(s) into {done.table}.{from_kafka}{skipped}"
    )
    if done.positions:
        places = ", ".join(f"{number}:{offset}" for number, offset in done.positions.items())
        print(f"The persister reads {done.topic} on from {places}.")
    for note in done.notes:
        print(note)
