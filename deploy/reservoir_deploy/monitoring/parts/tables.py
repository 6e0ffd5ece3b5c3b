"""What the lake alone tells of each table."""

from collections.abc import Iterator

from reservoir.errors import ReservoirError
from reservoir.naming import REJECTS
from reservoir_connectors.status import first_few
from reservoir_deploy.monitoring import metrics as m
from reservoir_deploy.monitoring.look import Look
from reservoir_deploy.monitoring.metrics import Sample
from reservoir_deploy.monitoring.tallies import Log, Tallies, Tally, read_tallies


def measure(look: Look) -> Iterator[Sample]:
    yield m.REJECT_LIMIT(look.project.settings.monitoring.reject_ratio)
    tallies = look.once(read_tallies)
    for name, tally in sorted(tallies.of.items()):
        if name.endswith(REJECTS):
            continue
        rejects = tallies.of.get(name + REJECTS, Tally())
        yield m.ROWS(tally.rows, name)
        yield m.LAST_COMMIT(tally.committed, name)
        if tally.marks and name + REJECTS not in tallies.problems:  # a topic writes it
            yield m.REJECTS(rejects.rows, name)
            yield m.REJECT_RATIO(_reject_ratio(look, name, tally, rejects), name)
    yield from _idleness(look, tallies)
    if tallies.problems:
        raise ReservoirError(" ".join(first_few(sorted(tallies.problems.values()), 3)))


def _reject_ratio(look: Look, name: str, tally: Tally, rejects: Tally) -> float:
    """Rejects are committed ahead of their neighbours, and count only once those have followed."""
    lake, since = look.project.lake.folder, look.now - look.project.settings.monitoring.reject_window
    if rejects.committed < since:
        return 0
    bad = Log(lake, name + REJECTS).added(rejects, since, tally.committed)
    return bad and bad / (bad + Log(lake, name).added(tally, since, tally.committed))


def _idleness(look: Look, tallies: Tallies) -> Iterator[Sample]:
    """A table that does not exist yet counts from the start of the stack."""
    for name, settings in look.project.settings.tables.items():
        if settings.freshness and name not in tallies.problems:
            tally = tallies.of.get(name)
            since = (tally.changed if tally else look.running_since()) or look.now
            yield m.IDLE(max(0, look.now - since), name, cause="" if tally else "It does not exist yet.")
            yield m.IDLE_LIMIT(settings.freshness, name)
