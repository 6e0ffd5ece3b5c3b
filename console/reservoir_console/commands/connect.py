"""`reservoir connect`: the project's connectors."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from reservoir.errors import ReservoirError, StackStopped
from reservoir.process import calm_collector
from reservoir.progress import note
from reservoir.project import Project
from reservoir_console.options import json_option, with_project, yes_option
from reservoir_console.output import print_grid, print_json, printable, progress_bar

if TYPE_CHECKING:
    from reservoir_connectors.cluster.entries import Target
    from reservoir_connectors.cluster.overview import Overview
    from reservoir_connectors.configs import Config
    from reservoir_connectors.status import Activity


@click.group()
def connect() -> None:
    """Add, run and watch the connectors that fill and read topics."""


@connect.command()
@click.argument("file", type=Path)
@with_project
def add(project: Project, file: Path) -> None:
    """Check a JSON or .properties config and copy it into connectors/."""
    from reservoir_connectors.cluster import local

    listing = local.add(project, file)
    _note_ignored(listing.config())
    print(f"Added connector {listing.name} as {listing.path}. It runs while the project is up.")


@connect.command()
@click.argument("file", type=Path)
@click.option("--project", metavar="DIR", expose_value=False, help="Accepted, but no project is needed.")
@json_option
def validate(file: Path, as_json: bool) -> None:
    """Check a config. Needs no running service."""
    from reservoir_connectors.configs import read_config

    try:
        config = read_config(file)
    except ReservoirError as error:
        if as_json:
            print_json({"valid": False, "error": str(error)})
        raise
    if as_json:
        described = {"name": config.name, "class": config.kind, "topic": config.topic or None}
        print_json({"valid": True, **described, "ignored": config.ignored})
    else:
        _note_ignored(config)
        fills = f", fills topic {config.topic}" if config.topic else ""
        print(f"{file} is valid: connector {config.name}, of class {config.kind}{fills}.")


@connect.command("list")
@json_option
@with_project
def list_connectors(project: Project, as_json: bool) -> None:
    """List the connectors."""
    from reservoir_connectors.catalog import as_text

    overview, headings = _overview(project), ["name", "class", "topic", "state", "file"]
    rows = []
    for name in overview.names():
        found, listing = overview.status(name), overview.listings.get(name)
        file = listing and as_text(str(listing.path))
        rows.append([name, overview.find(name).kind or None, found.topic, found.state, file])
    if as_json:
        print_json([dict(zip(headings, row, strict=True)) for row in rows])
    else:
        print_grid(headings, rows)


@connect.command()
@click.argument("name", required=False)
@json_option
@with_project
def status(project: Project, name: str | None, as_json: bool) -> None:
    """Show each connector's state, rows sent, lag, last success and last error."""
    overview = _overview(project)
    found = [overview.measured(each) for each in (overview.names() if name is None else [name])]
    if as_json:
        print_json(found if name is None else found[0])
        return
    rows = [_row(one.name, one, None) for one in found]
    for one in found if name else ():
        rows += [_row(f"task {task.id}", task, task.worker) for task in one.tasks]
    headings = ["name", "state", "rows sent", "lag", "last success", "last error", "worker"]
    print_grid(headings[: 7 if name else 6], (row[: 7 if name else 6] for row in rows), right=[2, 3])
    for one in found:
        for figure, number in one.figures.items():
            print(printable(f"{one.name}: {figure} is {number:,}"))
        for problem in one.problems:
            print(printable(f"{one.name}: {problem}"))
        if one.last_error and not one.problems:
            print(printable(f"{one.name}, earlier: {one.last_error}"))


@connect.command()
@click.argument("name")
@with_project
def pause(project: Project, name: str) -> None:
    """Stop a connector from reading until it is resumed, across restarts too."""
    _aim(project, name, "paused", "Paused")


@connect.command()
@click.argument("name")
@with_project
def stop(project: Project, name: str) -> None:
    """Like pause, and its offsets may then be changed."""
    _aim(project, name, "stopped", "Stopped")


@connect.command()
@click.argument("name")
@with_project
def resume(project: Project, name: str) -> None:
    """Let a paused or stopped connector go on from where it stopped."""
    _aim(project, name, "running", "Resumed")


@connect.command()
@click.argument("name")
@with_project
def restart(project: Project, name: str) -> None:
    """Start a connector's tasks anew, with its providers' present values."""
    from reservoir_connectors.cluster.local import controlling

    entry = _overview(project).valid(name)
    if entry.target != "running":
        raise ReservoirError(f"Connector {name} is {entry.target}. Run `reservoir connect resume {name}`.")
    with controlling(project, name) as control:
        control.restart(name, range(entry.tasks))
    print(f"Connector {name} is restarting.")


@connect.command()
@click.argument("name")
@click.option("--set", "file", type=Path, metavar="FILE", help="Set the offsets in this JSON file.")
@click.option("--reset", is_flag=True, help="Forget all offsets, so that it starts from the beginning.")
@click.option("--json", is_flag=True, expose_value=False, help="Accepted: offsets are always JSON.")
@yes_option
@with_project
def offsets(project: Project, name: str, file: Path | None, reset: bool, yes: bool) -> None:
    """Print a connector's offsets as Kafka Connect does, or change a stopped one's."""
    from reservoir_connectors.cluster.local import controlling
    from reservoir_connectors.cluster.offsets import alter_offsets, parse_offsets, read_offsets, reset_offsets

    if file and reset:
        raise click.UsageError("Give --set or --reset, not both.")
    wanted = parse_offsets(file.read_bytes()) if file else []
    _overview(project).valid(name)
    with controlling(project, name) as control:
        if not (yes and (file or reset)):
            print_json(read_offsets(control, name))
            if file or reset:
                raise ReservoirError(
                    "This would replace these offsets, so records may be repeated or skipped. Add --yes to do it."
                )
        elif reset:
            reset_offsets(control, name)
            print(f"Reset the offsets of connector {name}.")
        else:
            alter_offsets(control, name, wanted)
            print(f"Set {len(wanted):,} offsets of connector {name}.")


@connect.command()
@click.argument("name")
@yes_option
@with_project
def remove(project: Project, name: str, yes: bool) -> None:
    """Delete a connector's config, and free what it holds on other servers. Its topics stay."""
    from reservoir_connectors.cluster import local

    overview = _overview(project)
    effect = local.removal(overview, name)
    if not yes:
        raise ReservoirError(f"This would {effect}. Add --yes to do it.")
    note(f"About to {effect}.")
    if reason := local.remove(overview, name):
        print(f"Removed connector {name}, and its positions. {reason}")
    else:
        print(f"Removed connector {name}. Added again under that name, it goes on from where it stopped.")


@connect.command("import")
@click.argument("url")
@click.argument("names", nargs=-1)
@click.option(
    "--worker-config", type=Path, metavar="FILE", help="Its worker's properties, for the converters."
)
@click.option("--stop", "may_stop", is_flag=True, help="Stop each connector there, and go on with it here.")
@json_option
@with_project
def import_connectors(
    project: Project,
    url: str,
    names: tuple[str, ...],
    worker_config: Path | None,
    may_stop: bool,
    as_json: bool,
) -> None:
    """Copy connectors and their positions from the Kafka Connect at URL.

    Write a password in the URL as ${env:NAME}, to keep it off the command line.
    """
    from contextlib import closing

    from reservoir_connectors.cluster.importing import Import, worker_converters
    from reservoir_connectors.cluster.local import controlling
    from reservoir_connectors.cluster.remote import Remote

    defaults = worker_converters(worker_config) if worker_config else {}
    project.cluster().require_writable("import connectors")
    with closing(Remote(url, project.root)) as remote, controlling(project) as control:
        outcomes = Import(control, remote, defaults, may_stop).run(names)
    if as_json:
        print_json(outcomes)
    else:
        rows = [[one.name, one.result, one.positions] for one in outcomes]
        print_grid(["name", "result", "positions"], rows, right=[2])
        for one in outcomes:
            print(printable(f"{one.name}: {one.detail}"))
    if refused := sum(one.result == "refused" for one in outcomes):
        raise ReservoirError(f"{refused} of {len(outcomes)} connectors cannot move as they are.")


@connect.command()
@click.argument("name")
@click.option("--until-caught-up", is_flag=True, help="Send what the source holds now, then exit.")
@with_project
def run(project: Project, name: str, until_caught_up: bool) -> None:
    """Run one connector in the foreground."""
    import logging
    import threading

    from reservoir_connectors.configs import parse_config
    from reservoir_connectors.runner import drain, follow
    from reservoir_connectors.status import log

    entry = _overview(project).valid(name)
    if entry.target != "running":
        raise ReservoirError(
            f"Connector {name} is {entry.target}. Run `reservoir connect resume {name}` first."
        )
    config = parse_config(entry.keys, project.root)
    log.addHandler(logging.StreamHandler())
    log.setLevel(logging.INFO)
    calm_collector()
    if not until_caught_up:
        doing = f"filling topic {config.topic}" if config.topic else "running"
        note(f"Connector {name} is {doing}. Ctrl-C stops it.")
        follow(project, config, threading.Event())
        return
    log.addFilter(lambda entry: entry.levelno != logging.WARNING)  # the closing error lists what stands
    with progress_bar(name) as update:
        rows = drain(project, config, lambda rows: update(advance=rows))
    print(f"Sent {rows:,} rows" + (f" to topic {config.topic}." if config.topic else "."))


def _overview(project: Project) -> "Overview":
    from reservoir_connectors.cluster.overview import Overview

    overview = Overview.take(project)
    if overview.outage and not isinstance(overview.outage, StackStopped):
        note(f"Going by what this host last saw. {overview.outage}")
    return overview


def _aim(project: Project, name: str, target: "Target", done: str) -> None:
    from reservoir_connectors.cluster import local

    overview = _overview(project)
    local.aim(overview, name, target)
    if target == "running" and overview.find(name).after_import:
        note(f"Connector {name} starts from the positions that the last import copied.")
    is_late = overview.outage and not project.settings.local_broker
    print(
        f"{done} connector {name}." + (" Other hosts follow once this one reaches Kafka." if is_late else "")
    )


def _row(name: str, one: "Activity", worker: str | None) -> list[object]:
    lag = None if one.lag is None else f"{one.lag:,}"
    return [name, one.state, f"{one.rows_sent:,}", lag, one.last_success, one.last_error_at, worker]


def _note_ignored(config: "Config") -> None:
    if config.ignored:
        note(f"These keys have no effect here: {', '.join(config.ignored)}.")


COMMANDS: list[click.Command] = [connect]
