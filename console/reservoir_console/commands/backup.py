"""`reservoir backup` and `restore`."""

from pathlib import Path
from typing import Literal

import click

from reservoir.progress import note
from reservoir.project import Project, at_home
from reservoir_console.options import json_option, with_project, yes_option
from reservoir_console.output import print_json, printable, progress_bar

_SHOWN = 40
_PARTS = {None: "", "store": "the store of ", "kafka": "what Kafka lacked of "}


@click.command()
@click.argument("file", type=at_home)
@click.option(
    "--include", multiple=True, type=Path, metavar="PATH", help="A further file or folder of the project."
)
@json_option
@with_project
def backup(project: Project, file: Path, include: tuple[Path, ...], as_json: bool) -> None:
    """Save all state that is not in the lake to FILE. The stack may be running."""
    from reservoir_deploy.backup.saving import back_up

    with progress_bar("Bytes saved") as update:
        saved = back_up(project, file, include, lambda size: update(advance=size))
    if as_json:
        print_json(saved)
        return
    print(
        f"Saved {saved.files:,} files in {saved.file} ({saved.size:,} bytes). It holds the project's secrets."
    )
    if saved.left_out:
        print(
            f"Not saved, besides the lake: {', '.join(saved.left_out[:_SHOWN])}. To add one, use --include."
        )
    for text in saved.notes:
        note(printable(text))


@click.command()
@click.argument("file", type=at_home)
@click.option("--keep-settings", is_flag=True, help="Use this folder's reservoir.toml, and not the backup's.")
@click.option(
    "--only",
    type=click.Choice(["store", "kafka"]),
    help="Restore just this, as when `store.url` has changed or the broker's data is lost.",
)
@click.option(
    "--project", "folder", type=Path, metavar="DIR", help="The project's folder. It may be missing."
)
@yes_option
@json_option
@click.pass_obj
def restore(
    default: Path,
    folder: Path | None,
    file: Path,
    keep_settings: bool,
    only: Literal["store", "kafka"] | None,
    yes: bool,
    as_json: bool,
) -> None:
    """Restore FILE beside the lake. The stack must be down. Exits 1 if it needs --yes."""
    from reservoir_deploy.backup import restoring

    with progress_bar("Bytes checked") as update:
        result = restoring.restore(
            at_home(folder or default).resolve(),
            file,
            overwrite=yes,
            keep_settings=keep_settings,
            only=only,
            advance=lambda size: update(advance=size),
        )
    which = printable(f"{result.project} as of {result.created:%Y-%m-%d %H:%M:%S} UTC")
    if as_json:
        print_json(result)
    elif result.done:
        print(f"Restored {_PARTS[only]}{which}. Start it with `reservoir up`.")
        if only != "kafka":
            print("Users, tokens and grants are as they were then, so repeat any revocation since.")
        if result.set_aside:
            print(f"The files that it replaced are in {result.set_aside}.")
        for text in result.notes:
            print(f"\n{printable(text)}")
    else:
        print(f"Restoring {which} would replace:", *result.replaces[:_SHOWN], sep="\n  ")
        if len(result.replaces) > _SHOWN:
            print(f"  and {len(result.replaces) - _SHOWN:,} more, which --json lists")
        print("\nNothing was changed. Add --yes to go ahead.")
    if not result.done:
        raise SystemExit(1)


COMMANDS = [backup, restore]
