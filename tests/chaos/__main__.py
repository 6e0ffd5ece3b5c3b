"""`make chaos`."""

import secrets
import shutil
import signal
import sys
import tempfile
from pathlib import Path

import click

from chaos import connectors, jobs, marketplace, streams
from chaos.faults import FAULTS
from chaos.runner import Plan, run
from chaos.services import own_services


@click.command(context_settings={"show_default": True})
@click.option(
    "--part",
    type=click.Choice(["persister", "connectors", "streams", "jobs", "marketplace"]),
    show_default="all",
)
@click.option("--seed", type=int, default=lambda: secrets.randbelow(10**6), show_default="random")
@click.option("--faults", type=click.IntRange(min=1), default=Plan.faults)
@click.option("--minutes", type=click.FloatRange(min=0.01), help="Run this long, in place of --faults.")
@click.option("--records", type=click.IntRange(min=1000), default=Plan.records, help="At least this many.")
@click.option("--workers", type=click.IntRange(min=2), default=Plan.workers)
@click.option("--lake", type=click.Choice(["local", "hdfs"]), default=Plan.lake)
@click.option("--only", type=click.Choice([fault.name for fault in FAULTS]), multiple=True)
@click.option("--mount/--no-mount", default=True, help="Put a local lake on a tmpfs, where that is allowed.")
@click.option("--fenced/--unfenced", default=True, help="Remove the fencing check, to see the run fail.")
def main(part, **options):
    """Persist records, and run connectors and jobs, under faults, and check that none is lost or repeated."""
    plan = Plan(**options)
    if not plan.kinds:
        raise click.UsageError(f"None of these faults can strike with --lake {plan.lake}.")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the disk is unmounted
    folder = Path(tempfile.mkdtemp(prefix="reservoir-chaos-"))
    click.echo(f"Seed {plan.seed}, in {folder}")
    reports, everything = [], not (part or plan.only or plan.lake != "local" or not plan.fenced)
    if part != "jobs":
        with own_services(folder) as (broker, registry):
            if part in (None, "persister"):
                reports.append(run(plan, folder, broker, registry, click.echo))
            if part == "connectors" or everything:
                reports.append(connectors.run(plan, folder / "connectors", broker, registry.url, click.echo))
            if part == "streams" or everything:
                reports.append(streams.run(plan, folder / "streams", broker, registry.url, click.echo))
            if part == "marketplace" or everything:
                reports.append(
                    marketplace.run(plan, folder / "marketplace", broker, registry.url, click.echo)
                )
    if part == "jobs" or everything:
        reports.append(jobs.run(plan, folder / "jobs", click.echo))
    for report in reports:
        click.echo(f"\n{report}")
    if any(report.violations for report in reports):
        click.echo(f"Seed {plan.seed}. The lake and the logs are kept in {folder}")
        sys.exit(1)
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
