"""How the `table` commands word their reports for people."""

from collections.abc import Sequence
from datetime import datetime

from rich.filesize import decimal

from reservoir.lake.facts import Gap
from reservoir.lineage import Edge
from reservoir.upkeep.history import Entry
from reservoir.upkeep.reports import Details, PeriodSize, Summary
from reservoir.upkeep.skipping import Skip
from reservoir.upkeep.verdict import Unchecked, Verdict, span
from reservoir_console.output import print_grid, printable

_BAR, _CHARTED, _EDGES = 30, 24, 20


def print_tables(tables: Sequence[Summary]) -> None:
    rows = [
        (t.name, t.writer, f"{t.rows:,}", f"{t.files:,}", decimal(t.bytes), t.description) for t in tables
    ]
    print_grid(["table", "writer", "rows", "files", "size", "description"], rows, right=[2, 3, 4])


def print_history(entries: Sequence[Entry]) -> None:
    print_grid(
        ["version", "time", "change"], [(e.version, shown_time(e.time), e.note) for e in entries], right=[0]
    )


def print_headline(values: dict[str, str | None]) -> None:
    for label, value in values.items():
        if value:
            print(f"{label:<12} {printable(value)}")


def print_details(table: Details) -> None:
    print_headline(_headline(table))
    print()
    columns = [(column.name, column.type, ", ".join(column.former_names)) for column in table.columns]
    width = 3 if any(column.former_names for column in table.columns) else 2
    print_grid(["column", "type", "formerly"][:width], [column[:width] for column in columns])
    print_section("Schema changes", table.schema_changes)
    if table.periods:
        _print_periods(table.periods)
    if table.positions:
        print()
        places = [(p.epoch, p.partition, p.next_offset, p.end_offset, p.lag) for p in table.positions]
        print_grid(["epoch", "partition", "next offset", "end in Kafka", "lag"], places, right=range(5))
    print_section(
        "Reopened by late data", [f"{each.period}, last at {shown_time(each.at)}" for each in table.reopened]
    )
    print_section("Accepted gaps", [_offsets(gap) for gap in table.gaps])
    print_lineage("Lineage", table.lineage)


def print_lineage(title: str, lineage: Sequence[Edge]) -> None:
    edges = [f"{e.source.kind} {e.source.name} -> {e.target.kind} {e.target.name}" for e in lineage]
    more = [f"and {len(edges) - _EDGES:,} more, which --json lists"] if len(edges) > _EDGES else []
    print_section(title, edges[:_EDGES] + more)


def print_verdict(verdict: Verdict) -> None:
    compared = f"; {verdict.records_compared:,} records compared with Kafka" * bool(verdict.records_compared)
    deleted = f"; {verdict.deleted:,} deleted on purpose" * bool(verdict.deleted)
    outcome = "FAILED" if not verdict.ok else "ok, as far as it was checked" if verdict.unchecked else "ok"
    print(
        f"{verdict.table} at version {verdict.version}: {outcome}. {verdict.rows:,} rows and "
        f"{verdict.rejects:,} rejects in {verdict.files:,} file(s){deleted}{compared}."
    )
    totals = ", ".join(f"{count:,} {kind}" for kind, count in verdict.faults.items())
    print_section(f"Problems ({totals})", [problem.detail for problem in verdict.problems])
    print_section("Unchecked", [f"{_offsets(each)}: {each.reason}" for each in verdict.unchecked])
    print_section("Accepted gaps", [_offsets(gap) for gap in verdict.gaps])
    print_section("Left out by `start`", [_offsets(gap) for gap in verdict.left_out])


def print_skip(skip: Skip) -> None:
    lost = f"offsets {span(skip.gap.start, skip.gap.stop)} of {skip.topic}[{skip.gap.partition}]"
    if skip.accepted:
        print(f"Accepted the loss of {lost}. Table {skip.table} reads on from offset {skip.gap.stop}.")
    else:
        print(f"Table {skip.table} would go on without {lost}, which Kafka has deleted. Add --yes to accept.")
    if skip.gap.stop < skip.oldest:
        print(f"Offsets {span(skip.gap.stop, skip.oldest)} are lost too, and the persister waits at them.")


def _headline(table: Details) -> dict[str, str | None]:
    complete = f"until {shown_time(table.complete_until)}" if table.complete_until else "not known yet"
    return {
        "Table": f"{table.name}, version {table.version}",
        "Description": table.description,
        "Writer": table.writer,
        "Place": table.uri,
        "Stored": f"{table.rows:,} rows in {table.files:,} file(s), {decimal(table.bytes)}",
        "Periods": None
        if table.writer.startswith("view ")
        else f"one for each {table.partition} of {table.event_time or '_timestamp'}",
        "Rejects": f"{table.rejects:,}" if table.positions else None,
        "Complete": complete if table.positions else None,
    }


def _print_periods(periods: Sequence[PeriodSize]) -> None:
    charted = periods[-_CHARTED:]
    most = max(each.rows for each in charted) or 1
    print()
    rows = [(p.period, f"{p.rows:,}", p.files, "█" * -(-_BAR * p.rows // most)) for p in charted]
    print_grid(["period", "rows", "files", ""], rows, right=[1, 2])
    if len(periods) > len(charted):
        print(f"These are the last {len(charted)} of {len(periods):,} periods. --json lists them all.")


def print_section(title: str, lines: Sequence[str]) -> None:
    if lines:
        print(f"\n{title}", *(f"  {printable(line)}" for line in lines), sep="\n")


def _offsets(place: Gap | Unchecked) -> str:
    return f"epoch {place.epoch}, partition {place.partition}, offsets {span(place.start, place.stop)}"


def shown_time(time: datetime | None) -> str:
    return f"{time:%Y-%m-%d %H:%M:%S} UTC" if time else ""
