"""The `sweep` benchmark: whether anything grows faster than its job needs."""

import os
from pathlib import Path
from unittest.mock import patch

import click

from benchmarks.options import output_option, save
from benchmarks.sweep import report
from benchmarks.sweep.timing import timings

_SETTINGS = {
    "RESERVOIR_IMP_SEMANTIC": "false",
    **{f"RESERVOIR_STACK_{role}_PORT": "0" for role in ("KAFKA", "REGISTRY", "CONNECT", "CONSOLE", "SQL")},
}


@click.command()
@click.argument("names", metavar="[CASE]...", nargs=-1)
@click.option(
    "--through",
    type=click.Choice(["CLI", "Python", "HTTP", "SQL port"], case_sensitive=False),
    multiple=True,
    help="Only this interface. May be repeated.",
)
@click.option("--small", is_flag=True, help="Only check the answers, at the small size.")
@click.option("--list", "listing", is_flag=True, help="Print the cases' commands, and run nothing.")
@output_option
def sweep(
    names: tuple[str, ...], through: tuple[str, ...], small: bool, listing: bool, output: Path | None
) -> None:
    """Time every feature through each of its interfaces, on small, usual and 10-times inputs.

    With CASE, only the cases whose names contain it, such as `load csv` or `by columns`.
    """
    from benchmarks.sweep.cases import chosen

    if not (sites := chosen(names, through)):
        raise click.UsageError("No case has such a name and interface. `--list` shows those that there are.")
    cases = [case for site in sites for case in site.cases]
    if listing:
        print(report.commands(cases))
        return
    with patch.dict(os.environ, _SETTINGS):
        found = [
            one
            for site in sites
            for one in timings(site.roles, site.cases, range(1, 2) if small else range(4))
        ]
    save(found, output)
    print(f"All {len(found):,} answers are right." if small else report.results(cases, found))
