"""The options that the benchmarks share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click
import msgspec

from benchmarks.report import machine

F = TypeVar("F", bound=Callable[..., Any])


def save(results: object, output: Path | None) -> None:
    if output:
        output.write_bytes(
            msgspec.json.format(msgspec.json.encode({"machine": machine(), "results": results}))
        )


def _writable(_context: click.Context, _option: click.Parameter, output: Path | None) -> Path | None:
    save([], output)  # a bad path should fail now, not after the runs
    return output


def size_option(name: str, default: int, meaning: str) -> Callable[[F], F]:
    return click.option(name, type=click.IntRange(min=1), default=default, show_default=True, help=meaning)


data_option = click.option(
    "--data",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    envvar="RESERVOIR_TEST_DATA",
    required=True,
    help="The folder that holds `cranfield` and `spider`. Default: RESERVOIR_TEST_DATA.",
)
keep_option = click.option(
    "--keep", type=Path, metavar="DIR", help="Keep the project and its filled topics here, for reuse."
)
output_option = click.option(
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    callback=_writable,
    help="Also write the results as JSON.",
)
