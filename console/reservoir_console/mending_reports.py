"""How `table delete` and `table rewind` word their reports for people."""

from reservoir.progress import note
from reservoir.upkeep.deleting import Deletion
from reservoir_console.output import print_grid
from reservoir_console.table_reports import print_section

_PERIODS, _COLUMNS = 12, 6


def print_deletion(deletion: Deletion) -> None:
    table, done = deletion.table, deletion.deleted
    tail = f", {deletion.in_tail:,} of them from its tail" * bool(deletion.in_tail)
    if not deletion.rows:
        print(f"No row of {table} meets the condition. Nothing was changed.")
    else:
        print(f"{'Deleted' if done else 'This would delete'} {deletion.rows:,} row(s) from {table}{tail}.")
    if deletion.revived:
        becomes = "has become" if done else "would become"
        print(f"For {deletion.revived:,} key(s), an older version {becomes} current in {table}_current.")
    if deletion.sample:
        _print_preview(deletion)
    for text in deletion.notes:
        note(text)


def _print_preview(deletion: Deletion) -> None:
    own = [column for column in deletion.sample[0] if not column.startswith("_")][:_COLUMNS]
    columns = ["_partition", "_offset", *own]
    print()
    print_grid(columns, [[row[column] for column in columns] for row in deletion.sample])
    periods = [f"{period}: {rows:,}" for period, rows in deletion.periods.items()]
    more = [f"and {len(periods) - _PERIODS:,} more, which --json lists"] * (len(periods) > _PERIODS)
    print_section("Rows by period", periods[:_PERIODS] + more)
    print("\nNothing was changed. Add --yes to delete them for good.")
