"""`reservoir metrics`."""

import sys
from pathlib import Path

import click

from reservoir.progress import note
from reservoir.project import open_project
from reservoir_console.options import json_option
from reservoir_console.output import print_json, printable


@click.command()
@click.option("--part", "parts", multiple=True, metavar="NAME", help="Only this part. May be repeated.")
@click.option("--rules", is_flag=True, help="Print Prometheus's alert rules instead. Needs no project.")
@json_option
@click.option("--project", "folder", type=Path, metavar="DIR", help="The project's folder.")
@click.pass_obj
def metrics(default: Path, parts: tuple[str, ...], rules: bool, as_json: bool, folder: Path | None) -> None:
    """Print the metrics in Prometheus's format. Exits 1 if a part could not be measured."""
    if rules:
        from reservoir_deploy.monitoring.rule_file import rule_file

        if parts or as_json:
            raise click.UsageError("--rules prints one YAML file, so it takes neither --part nor --json.")
        print(rule_file(), end="")
        return
    from reservoir_deploy.monitoring.exposition import exposition
    from reservoir_deploy.monitoring.measuring import measure
    from reservoir_deploy.monitoring.metrics import MEASURED

    samples = measure(open_project(folder or default), parts)
    if as_json:
        print_json([{"name": one.metric.name, "labels": one.named, "value": one.value} for one in samples])
    else:
        sys.stdout.buffer.write(exposition(samples))
    failed = [one for one in samples if one.metric is MEASURED and not one.value]
    for one in failed:
        note(printable(f"Could not measure {one.labels[0]}: {one.cause}"))
    sys.exit(1 if failed else 0)


COMMANDS = [metrics]
