"""`reservoir connect`: the project's connectors."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from reservoir.errors import ReservoirError
from reservoir.process import calm_collector
from reservoir.progress import note
from reservoir.project import Project
from reservoir_console.options import json_option, with_project, yes_option
from reservoir_console.output import print_grid, print_json, printable, progress_bar

if TYPE_CHECKING:
    from reservoir_connectors.catalog import Listing
    from reservoir_connectors.configs import Config


@click.group()
def connect() -> None:
    """Add, run and watch the connectors that fill topics."""


@connect.command()
@click.argument("file", type=Path)
@with_project
def add(project: Project, file: Path) -> None:
    """Check a JSON or .properties config and copy it into connectors/."""
    from reservoir_connectors.catalog import Catalog

    listing = Catalog(project).add(file)
    _note_ignored(listing.valid_config())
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
        described = {"name": config.name, "class": config.kind, "topic": config.topic}
        print_json({"valid": True, **described, "ignored": config.ignored})
    else:
        _note_ignored(config)
        print(f"{file} is valid: connector {config.name}, a {config.kind}, fills topic {config.topic}.")


@connect.command("list")
@json_option
@with_project
def list_connectors(project: Project, as_json: bool) -> None:
    """List the connectors."""
    from reservoir_connectors.status import status_of

    headings = ["name", "class", "topic", "state", "file"]
    rows = []
    for listing in _listings(project):
        found = status_of(project, listing)
        kind = listing.config.kind if listing.config else None
        rows.append([listing.name, kind, found.topic, found.state, str(listing.path)])
    if as_json:
        print_json([dict(zip(headings, row, strict=True)) for row in rows])
    else:
        print_grid(headings, rows)


@connect.command()
@click.argument("name", required=False)
@json_option
@with_project
def status(project: Project, name: str | None, as_json: bool) -> None:
    """Show each connector's state, rows sent, last success and last error."""
    from reservoir_connectors.status import status_of

    found = [status_of(project, listing) for listing in _listings(project, name)]
    if as_json:
        print_json(found if name is None else found[0])
        return
    print_grid(
        ["name", "state", "rows sent", "last success", "last error"],
        ([one.name, one.state, f"{one.rows_sent:,}", one.last_success, one.last_error_at] for one in found),
        right=[2],
    )
    for one in found:
        for problem in one.problems:
            print(printable(f"{one.name}: {problem}"))
        if one.last_error and not one.problems:
            print(printable(f"{one.name}, earlier: {one.last_error}"))


@connect.command()
@click.argument("name")
@with_project
def pause(project: Project, name: str) -> None:
    """Stop a connector from reading until it is resumed, across restarts too."""
    from reservoir_connectors.status import StatusFile

    StatusFile(project, _listings(project, name)[0].name).pause()
    print(f"Paused connector {name}.")


@connect.command()
@click.argument("name")
@with_project
def resume(project: Project, name: str) -> None:
    """Let a paused connector go on from where it stopped."""
    from reservoir_connectors.status import StatusFile

    StatusFile(project, _listings(project, name)[0].name).resume()
    print(f"Resumed connector {name}.")


@connect.command()
@click.argument("name")
@yes_option
@with_project
def remove(project: Project, name: str, yes: bool) -> None:
    """Delete a connector's config. Its topic and positions stay."""
    from reservoir_connectors.status import StatusFile

    path = _listings(project, name)[0].path
    if not yes:
        raise ReservoirError(
            f"This would delete {path}, and keep its topic and positions. Add --yes to do it."
        )
    path.unlink()
    StatusFile(project, name).resume()
    print(f"Removed connector {name}. Added again under that name, it goes on from where it stopped.")


@connect.command()
@click.argument("name")
@click.option("--until-caught-up", is_flag=True, help="Send what the source holds now, then exit.")
@with_project
def run(project: Project, name: str, until_caught_up: bool) -> None:
    """Run one connector in the foreground."""
    import logging
    import threading

    from reservoir_connectors.runner import drain, follow
    from reservoir_connectors.status import StatusFile, log

    config = _listings(project, name)[0].valid_config()
    if StatusFile(project, name).paused():
        raise ReservoirError(f"Connector {name} is paused. Run `reservoir connect resume {name}` first.")
    log.addHandler(logging.StreamHandler())
    log.setLevel(logging.INFO)
    calm_collector()
    if not until_caught_up:
        note(f"Connector {name} is filling topic {config.topic}. Ctrl-C stops it.")
        follow(project, config, threading.Event())
        return
    log.addFilter(lambda entry: entry.levelno != logging.WARNING)  # the closing error lists what stands
    with progress_bar(name) as update:
        rows = drain(project, config, lambda rows: update(advance=rows))
    print(f"Sent {rows:,} rows to topic {config.topic}.")


def _listings(project: Project, name: str | None = None) -> list["Listing"]:
    from reservoir_connectors.catalog import Catalog

    catalog = Catalog(project)
    return list(catalog.listings().values()) if name is None else [catalog.find(name)]


def _note_ignored(config: "Config") -> None:
    if config.ignored:
        note(f"These keys have no effect here: {', '.join(config.ignored)}.")


COMMANDS: list[click.Command] = [connect]
