"""The `reservoir` command."""

import io
import os
import sys
from pathlib import Path

import click

from reservoir.errors import ReservoirError
from reservoir.process import lean_process
from reservoir.progress import note
from reservoir_console.commands import (
    access,
    backup,
    connect,
    data,
    flow,
    imp,
    imp_search,
    job,
    link,
    mending,
    metrics,
    plan,
    sandbox,
    sandbox_jobs,
    sandbox_shell,
    stack,
    table,
    table_profile,
    users,
    vault,
    vault_tools,
)


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.option("--project", type=Path, default=Path(), metavar="DIR", help="The project's folder.")
@click.version_option(package_name="reservoir-platform")
@click.pass_context
def cli(context: click.Context, project: Path) -> None:
    """Fill Kafka topics, store them exactly once in a lake, and query both with SQL."""
    context.obj = project


for family in (
    stack,
    link,
    backup,
    data,
    table,
    table_profile,
    mending,
    metrics,
    connect,
    job,
    plan,
    vault,
    vault_tools,
    flow,
    imp,
    imp_search,
    access,
    users,
    sandbox,
    sandbox_jobs,
    sandbox_shell,
):
    for command in family.COMMANDS:
        cli.add_command(command)


def main() -> None:
    lean_process()
    os.environ.setdefault("RUST_LOG", "warn,hdfs_native=off")  # it prints each retry of what we report once
    if isinstance(sys.stdout, io.TextIOWrapper):  # the locale may lack a letter of the data
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        cli(prog_name="reservoir")
    except (ReservoirError, OSError) as error:
        note(f"Error: {_plainly(error)}")
        sys.exit(1)


def _plainly(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"Cannot use {error.filename}: {error.strerror}. Check that path and its permissions."
    return str(error)
