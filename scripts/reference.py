"""`python -m scripts.reference` writes the command reference from the commands' own help."""

import inspect
import re
from collections.abc import Iterator
from pathlib import Path

import click

from reservoir_console.cli import cli

PAGE = Path(__file__).parents[1] / "docs" / "commands.md"
_SHARED = ("--json", "--yes")  # the introduction explains them
_INTRODUCTION = """\
# Commands

<!-- Generated from the commands' help. To change it, edit that and run `python -m scripts.reference`. -->

Results go to standard output, and progress and errors to standard error. The exit status is 0 for success, 1 for a
failure and 2 for wrong usage. `reservoir COMMAND --help` prints the text below, and `reservoir --version` the version.

| Option | Meaning |
|---|---|
| `--project DIR` | The project's folder, in place of the current one. It may stand before or after any command |
| `--json` | Print JSON |
| `--yes` | Go ahead. Without it, the command only shows what would happen |
"""


def reference() -> str:
    root = click.Context(cli)
    contents = ", ".join(f"[{name}](#{name})" for name in cli.commands)
    sections = (part for child in _children(root) for part in _sections(child, level=2))
    return "\n\n".join([_INTRODUCTION.rstrip(), contents, *sections]) + "\n"


def _children(context: click.Context) -> list[click.Context]:
    commands = context.command.commands if isinstance(context.command, click.Group) else {}
    shown = {name: command for name, command in commands.items() if not command.hidden}
    return [click.Context(command, context, name, show_default=True) for name, command in shown.items()]


def _sections(context: click.Context, level: int) -> Iterator[str]:
    command, name = context.command, context.command_path.strip()
    yield f"{'#' * level} {name}"
    if children := _children(context):
        yield _prose(command)
        for child in children:
            yield from _sections(child, level=3)
        return
    options = [each for each in command.params if isinstance(each, click.Option) and not each.hidden]
    own = [option for option in options if option.opts[0] not in ("--project", *_SHARED)]
    arguments = command.collect_usage_pieces(context)[0 if own else 1 :]  # the first is [OPTIONS]
    shared = [f"[{option.opts[0]}]" for option in options if option.opts[0] in _SHARED]
    yield f"`{' '.join(['reservoir', name, *arguments, *shared])}`: {_prose(command)}"
    if records := [record for option in own if (record := option.get_help_record(context))]:
        lines = "\n".join(f"- `{spelling}` {meaning}" for spelling, meaning in records)
        yield lines.replace("  [", " [").replace("INTEGER RANGE", "N")


def _prose(command: click.Command) -> str:
    """Click keeps the lines of a paragraph that starts with a backspace, and so does a code block."""
    text = inspect.cleandoc(command.help or "")
    return re.sub(r"\x08\n(.*?)(?=\n\n|\Z)", r"```\n\1\n```", text, flags=re.DOTALL)


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
