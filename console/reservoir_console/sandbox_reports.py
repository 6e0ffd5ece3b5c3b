"""Data projects, for the terminal."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from rich.filesize import decimal

from reservoir_console.output import print_grid, printable
from reservoir_deploy.sandbox.report import ProjectReport


def print_sandboxes(reports: Sequence[ProjectReport]) -> None:
    rows = [
        (one.name, _state(one), ", ".join(one.description.members), _data(one), _time(one.until))
        for one in reports
    ]
    print_grid(("sandbox", "state", "members", "data", "until (UTC)"), rows)


def print_report(reports: Sequence[ProjectReport]) -> None:
    rows = [
        (
            one.name,
            one.stage,
            _data(one),
            timedelta(seconds=round(one.cpu_seconds)),
            decimal(one.storage_bytes),
            _made(one),
        )
        for one in reports
    ]
    print_grid(("project", "stage", "data", "CPU time", "storage", "produced"), rows, right=(3, 4))


def print_sandbox(report: ProjectReport) -> None:
    asked = report.description
    facts = {
        "Sandbox": f"{report.name} ({_state(report)})",
        "Purpose": asked.purpose,
        "Members": ", ".join(asked.members),
        "Until": report.until and f"{_time(report.until)} UTC",
        "Asks for": f"{asked.duration / 86400:g} days, {asked.cpu:g} CPU, {asked.memory >> 20:,} MB",
        "Software": ", ".join((*asked.packages, *asked.tools)),
        "Jobs": ", ".join(f"{job.name} ({job.code}, {job.when}: {job.state})" for job in report.jobs),
        "Tables": ", ".join(f"{table.name} ({decimal(table.bytes)})" for table in report.tables),
    }
    for label, fact in facts.items():
        if fact:
            print(f"{label:<9} {printable(fact)}")
    print()
    print_grid(
        ("table", "answer", "by", "terms"),
        [(use.table, use.answer, use.by, use.detail) for use in report.data],
    )


def _state(report: ProjectReport) -> str:
    return "running" if report.running else report.state


def _data(report: ProjectReport) -> str:
    return ", ".join(
        use.table if use.answer == "granted" else f"{use.table} ({use.answer})" for use in report.data
    )


def _made(report: ProjectReport) -> str:
    made = [f"job {job.name}" for job in report.jobs] + [f"table {table.name}" for table in report.tables]
    return ", ".join(made + [notebook.path for notebook in report.notebooks])


def _time(moment: datetime | None) -> str:
    return f"{moment:%Y-%m-%d %H:%M}" if moment else ""
