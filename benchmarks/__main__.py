"""The `python -m benchmarks` command."""

import signal
import sys

import click

from benchmarks.persist import persist
from reservoir.errors import ReservoirError
from reservoir.progress import note


@click.group(invoke_without_command=True, context_settings={"help_option_names": ["-h", "--help"]})
@click.pass_context
def benchmarks(context: click.Context) -> None:
    """Measure Reservoir against its peers. With no command, run every benchmark at full size."""
    if context.invoked_subcommand is None:
        for command in benchmarks.commands.values():
            command.main([], standalone_mode=False)


benchmarks.add_command(persist)

if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that brokers and peers are stopped
    try:
        benchmarks(prog_name="python -m benchmarks")
    except (ReservoirError, OSError) as error:
        note(f"Error: {error}")
        sys.exit(1)
