"""The `python -m benchmarks` command."""

import signal
import sys

import click

from benchmarks.burst import burst
from benchmarks.change_capture import cdc_memory, cdc_speed
from benchmarks.commands import commands
from benchmarks.contacts import contact_link, mailing
from benchmarks.csv_source import csv_memory, csv_speed
from benchmarks.deletion import delete
from benchmarks.files import files
from benchmarks.flows import flows
from benchmarks.formats import formats
from benchmarks.freshness import freshness
from benchmarks.granted import granted
from benchmarks.imp_index import imp_index
from benchmarks.imp_ranking import imp_ranking
from benchmarks.imp_search import imp_search
from benchmarks.imp_sources import imp_sources
from benchmarks.jdbc import jdbc_memory, jdbc_sink
from benchmarks.job_overhead import job_overhead
from benchmarks.memory import memory
from benchmarks.operations.soak import soak
from benchmarks.operations.trickle import trickle
from benchmarks.pages import pages
from benchmarks.persist import OWN_HDFS, persist
from benchmarks.pipelines import pipelines
from benchmarks.planner_catalogues import planner_catalogues
from benchmarks.profiles import profiles
from benchmarks.sandbox import sandbox
from benchmarks.scrape import scrape
from benchmarks.spark_queries import spark_queries
from benchmarks.spark_reads import spark_reads
from benchmarks.sql_port import sql_port
from benchmarks.streaming import streaming
from benchmarks.sweep.command import sweep
from benchmarks.transforms import transforms
from benchmarks.vault import vault
from benchmarks.vault_hashes import vault_hashes
from benchmarks.vault_lookups import vault_lookups
from reservoir.errors import ReservoirError
from reservoir.progress import note


@click.group(invoke_without_command=True, context_settings={"help_option_names": ["-h", "--help"]})
@click.pass_context
def benchmarks(context: click.Context) -> None:
    """Measure Reservoir, alone and against its peers. With no command, run every benchmark at full size."""
    if context.invoked_subcommand is None:
        for arguments in [*([name] for name in benchmarks.commands), ["persist", "--lake", OWN_HDFS]]:
            print(f"\n{' '.join(arguments)}", flush=True)
            benchmarks.main(arguments, standalone_mode=False)


for command in (
    commands,
    sweep,
    job_overhead,
    pipelines,
    csv_speed,
    csv_memory,
    cdc_speed,
    cdc_memory,
    transforms,
    streaming,
    spark_reads,
    spark_queries,
    vault_hashes,
    vault_lookups,
    vault,
    flows,
    contact_link,
    mailing,
    planner_catalogues,
    profiles,
    imp_sources,
    imp_ranking,
    imp_search,
    sandbox,
    imp_index,
    pages,
    scrape,
    jdbc_sink,
    jdbc_memory,
    granted,
    sql_port,
    delete,
    freshness,
    burst,
    files,
    memory,
    formats,
    persist,
    trickle,
    soak,
):
    benchmarks.add_command(command)

if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that brokers and peers are stopped
    try:
        benchmarks(prog_name="python -m benchmarks")
    except (ReservoirError, OSError) as error:
        note(f"Error: {error}")
        sys.exit(1)
