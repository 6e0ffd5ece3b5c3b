"""How `table delete` and `table rewind` word their reports for people."""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from typing import TypeVar

from reservoir.progress import note
from reservoir.project import Project
from reservoir.upkeep.deleting import Deletion
from reservoir.upkeep.following import Follower, follow, followers
from reservoir.upkeep.rewinding import Rewind
from reservoir_console.job_runs import printing_aside
from reservoir_console.output import print_grid, print_json
from reservoir_console.table_reports import print_section

T = TypeVar("T", Deletion, Rewind)
_PERIODS, _COLUMNS = 12, 6


def report(
    project: Project, result: T, show: Callable[[T], None], *, changes: bool, done: bool, as_json: bool
) -> None:
    """Tell of a change first, since recomputing what follows from it may take long."""
    if not as_json:
        show(result)
    for text in result.notes:
        note(text)
    downstream = (followed if done else followers)(project, result.table) if changes else []
    if as_json:
        print_json(asdict(result) | {"downstream": downstream})
        return
    print_followers(downstream)
    if changes and not done:
        print("\nNothing was changed. Add --yes to go ahead.")


def followed(project: Project, table: str) -> list[Follower]:
    with printing_aside():
        return follow(project, table)


def print_followers(found: Sequence[Follower]) -> None:
    print_section(
        "Downstream", [f"{each.table} ({each.writer}): {each.remedy or each.state}" for each in found]
    )


def print_rewind(rewind: Rewind) -> None:
    table, done = rewind.table, rewind.rewound
    if not rewind.changes:
        print(f"Table {table} has stored nothing since then. Nothing was changed.")
        return
    again = (
        f"{rewind.inputs:,} input(s) can then be loaded" if rewind.inputs else "The persister then reads them"
    )
    print(f"{'Removed' if done else 'This would remove'} {rewind.rows:,} row(s) from {table}. {again} again.")
    if rewind.lost:
        fate = "They are gone for good." if done else "This needs --accept-loss, which deletes them for good."
        print(f"Kafka no longer holds {rewind.lost:,} of them. {fate}")
    if rewind.moves:
        print()
        moves = [(move.partition, move.position, move.to) for move in rewind.moves]
        print_grid(["partition", "position", "back to"], moves, right=range(3))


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


def _print_preview(deletion: Deletion) -> None:
    own = [column for column in deletion.sample[0] if not column.startswith("_")][:_COLUMNS]
    columns = ["_partition", "_offset", *own]
    print()
    print_grid(columns, [[row[column] for column in columns] for row in deletion.sample])
    periods = [f"{period}: {rows:,}" for period, rows in deletion.periods.items()]
    more = [f"and {len(periods) - _PERIODS:,} more, which --json lists"] * (len(periods) > _PERIODS)
    print_section("Rows by period", periods[:_PERIODS] + more)
