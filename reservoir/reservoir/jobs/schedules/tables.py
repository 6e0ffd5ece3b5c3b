"""What the schedules `changed` and `complete` owe."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime, timedelta

from reservoir.access.principal import OWNER
from reservoir.jobs.runs import Occasion
from reservoir.jobs.schedules.agenda import Agenda, Seen
from reservoir.jobs.schedules.calendar import (
    Period,
    boundaries,
    ended_between,
    last_time,
    occasion_of,
    periods_from,
)
from reservoir.jobs.schedules.changes import QUARTER, quarters_in, touched_since, writes
from reservoir.jobs.when import Complete, Cron
from reservoir.lake.snapshot import Snapshot
from reservoir.naming import is_table_name, table_settings
from reservoir.persist.marks import complete_until
from reservoir.project import Project
from reservoir.query.engine import connect
from reservoir.query.relations import Relations, UnknownName


def tables_behind(project: Project, label: str) -> list[str]:
    """The table of that name, or those that a view reads. A name that is neither yet counts as a table."""
    head = project.lake.table(label).snapshot() if is_table_name(label) else None
    if head and not head.facts.is_view:
        return [label]
    with connect(project, OWNER) as database:
        relations = Relations(project, database, committed=True, prune=False)
        try:
            relations.define(label)
        except UnknownName as unknown:
            return sorted({*relations.tables_read(), unknown.label})
        return relations.tables_read()


def look_at(head: Snapshot, before: Seen | None, now: datetime) -> Seen:
    if not before or before.table_id != head.table_id:
        before = Seen(head.table_id, -1, now)
    if before.version == head.version:
        return before
    changed = written = None
    for write in writes(head, before.version):
        written = written or write.time
        if write.changes_rows:
            changed = write.version
            break
    if changed is None and before.changed is None and len(head.files):
        changed = head.version  # the log no longer reaches back to the change
    return Seen(head.table_id, head.version, now, changed or before.changed, written or before.written)


def follow_changes(agenda: Agenda, heads: Sequence[Snapshot], now: datetime) -> None:
    """However many changes there were, one run is owed. Every scheduler gives it the same key."""
    seen = {head.name: look_at(head, agenda.seen.get(head.name), now) for head in heads}
    state, earlier = _last_changes(seen), _last_changes(agenda.seen)
    if changed := [name for name in state if state[name] != earlier.get(name)]:
        agenda.owe([Occasion(f"{', '.join(changed)} changed", " ".join(sorted(state.values())))])
    agenda.seen = seen


def _last_changes(seen: Mapping[str, Seen]) -> dict[str, str]:
    return {name: f"{each.table_id}@{each.changed}" for name, each in seen.items() if each.changed}


def completeness(project: Project, head: Snapshot, seen: Seen) -> datetime | None:
    """Periods that end by then are complete. A load or a job commits whole, so its commit vouches for the past."""
    if not head.facts.topic:
        return seen.written
    until = complete_until(head, table_settings(project.settings, head.name).lateness)
    return None if until is None else datetime.fromtimestamp(max(until, 0), UTC)


def complete_by(project: Project, labels: Iterable[str]) -> datetime | None:
    """How far all of these tables and views are complete now."""
    names = {name for label in labels for name in tables_behind(project, label.lower())}
    heads = [project.lake.existing(name) for name in sorted(names)]
    return _least([completeness(project, head, look_at(head, None, datetime.now(UTC))) for head in heads])


def follow_periods(
    project: Project, agenda: Agenda, trigger: Complete, heads: Sequence[Snapshot], now: datetime
) -> None:
    """Owe the periods that have become complete, and the complete ones whose rows have changed."""
    seen = {head.name: look_at(head, agenda.seen.get(head.name), now) for head in heads}
    if seen == agenda.seen:
        return
    cron, until = (
        boundaries(trigger),
        _least([completeness(project, head, seen[head.name]) for head in heads]),
    )
    if agenda.reached:
        for head in heads:
            agenda.owe(_reopened(cron, head, agenda.seen.get(head.name), agenda.reached))
        due = list(ended_between(cron, agenda.reached, until)) if until else []
    elif until:
        quarters = {quarter: 0 for head in heads for quarter in quarters_in(head, head.paths)}
        held = list(_periods(cron, quarters, until))
        due = held if trigger.catch_up or agenda.from_the_start else held[-1:]
    else:
        due = []
    agenda.owe(occasion_of(period, f"the {trigger.every} is complete") for period in due)
    if until and (due or not agenda.reached):
        agenda.reached, agenda.waiting_since = last_time(cron, until), now
    agenda.seen = seen


def overdue(agenda: Agenda, trigger: Complete, lateness: float, now: datetime) -> str | None:
    """What to say if the next period should have been complete for longer than the job's `timeout`."""
    if not (expected := agenda.waiting_since):
        return None
    awaited = f"a first {trigger.every}"
    if agenda.reached:
        start, end = next(periods_from(boundaries(trigger), agenda.reached))
        expected = max(expected, end + timedelta(seconds=lateness))
        awaited = f"the {trigger.every} from {start.astimezone(trigger.zone):%Y-%m-%d %H:%M}"
    if (now - expected).total_seconds() <= trigger.timeout:
        return None
    return (
        f"Timed out after {trigger.timeout:g} s of waiting for {awaited} of {' and '.join(trigger.tables)} to be "
        "complete. Check what fills it, with `reservoir status` and `reservoir table show`, or raise `timeout`. "
        "The job still runs once it is complete."
    )


def _reopened(cron: Cron, head: Snapshot, before: Seen | None, reached: datetime) -> list[Occasion]:
    if before is None:
        return []  # a view has come to read it, which is no late data
    if before.table_id != head.table_id:
        touched = dict.fromkeys(quarters_in(head, head.paths), head.version)
    else:
        touched = touched_since(head, before.version, before.at) if before.version < head.version else {}
    return [
        occasion_of(period, f"{head.name} has new rows for it", f" {head.table_id}@{version}")
        for period, version in _periods(cron, touched, reached).items()
    ]


def _periods(cron: Cron, quarters: Mapping[int, int], until: datetime) -> dict[Period, int]:
    """The periods that hold these quarters and end by `until`, in order, each with its highest version."""
    found: dict[Period, int] = {}
    period = None
    for quarter, version in sorted(quarters.items()):
        moment = datetime.fromtimestamp(quarter * QUARTER, UTC)
        if not period or moment >= period[1]:
            period = next(periods_from(cron, moment))
        if period[1] > until:
            break
        found[period] = max(version, found.get(period, 0))
    return found


def _least(times: Sequence[datetime | None]) -> datetime | None:
    return None if None in times else min(filter(None, times), default=None)
