"""How `table delete --purge` and `table retain` word their reports for people."""

from reservoir.erasure.derived import Derived
from reservoir.erasure.expiry import Expiry
from reservoir.erasure.purging import Purge
from reservoir.progress import note
from reservoir_console.mending_reports import print_deletion
from reservoir_console.table_reports import print_section

_WAYS = {
    "recomputed": "recomputed, without its earlier versions",
    "by key": "{rows:,} row(s) deleted by key, and the same from its earlier versions",
    "by key, then recomputed": "{rows:,} row(s) deleted by key, then recomputed, without its earlier versions",
    "not reached": "not reached",
}


def print_purge(purge: Purge) -> None:
    table, done = purge.table, purge.deleted
    if purge.rows:
        print_deletion(purge)
    else:
        print(f"No row that {table} shows now meets the condition.")
    if purge.resumed:
        print(
            f"An earlier purge of {table} was stopped. {'It is' if done else 'With --yes it is'} finished too."
        )
    print(
        f"{'Erased' if done else 'It would erase'} from every version: {purge.rows + purge.in_old_versions:,} "
        f"row(s), {purge.in_old_versions:,} of them deleted earlier, and {purge.rejects:,} stored reject(s)."
    )
    print_section("Derived tables" if done else "Derived tables would be", list(map(_line, purge.derived)))
    print_section("Grants", purge.grants)
    for text in purge.notes:
        note(text)
    print_section("Not reached" if done else "It would not reach", purge.not_reached)
    if not done:
        print("\nNothing was changed. Add --yes to purge. That cannot be undone.")


def _line(each: Derived) -> str:
    return f"{each.table} ({each.writer}): {_WAYS[each.how].format(rows=each.rows)}"


def print_expiry(expiry: Expiry) -> None:
    table, periods = expiry.table, list(expiry.periods)
    if expiry.retain is None:
        print(
            f'Table {table} keeps its rows for ever. To change that, set `retain = "365d"` under [tables.{table}].'
        )
        return
    print(
        f"With `retain` at {expiry.retain / 86400:g} days, {table} keeps period {expiry.keeps_from} and later."
    )
    span = f" of {len(periods):,} period(s), {periods[0]} to {periods[-1]}" if periods else ""
    loss = f"{sum(expiry.periods.values()):,} row(s){span}, and {expiry.rejects:,} reject(s)"
    print(
        f"{'Expired' if expiry.expired else 'This would expire'} {loss}. Views of it, and the vault, lose them too."
    )
    if expiry.confirmed:
        print("It is confirmed: upkeep expires each period as it ages.")
    else:
        print("\nNothing was changed. Add --yes to confirm it. Upkeep then expires each period as it ages.")
