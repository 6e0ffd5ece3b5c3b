"""The replication slots that connectors hold. The log piles up most while Kafka or a connector stands still."""

from collections.abc import Iterator, Mapping
from concurrent.futures import as_completed
from functools import partial

from reservoir.errors import ReservoirError
from reservoir_connectors.cluster.host import Host
from reservoir_connectors.status import first_few
from reservoir_deploy.monitoring import metrics as m
from reservoir_deploy.monitoring.background import in_background
from reservoir_deploy.monitoring.look import Look
from reservoir_deploy.monitoring.metrics import Sample

_CHANGE_CAPTURE = "io.debezium.connector.postgresql.PostgresConnector"


def measure(look: Look) -> Iterator[Sample]:
    """It needs only the databases, and asks them side by side."""
    host = Host(look.project)
    entries, _ = host.merged(host.mirror().entries)
    asked = {
        in_background(partial(_slots, look, name, entry.keys)): name
        for name, entry in entries.items()
        if entry.keys and entry.kind == _CHANGE_CAPTURE
    }
    failures = []
    for answer in as_completed(asked):
        try:
            yield from answer.result()
        except ReservoirError as error:
            failures.append(f"Connector {asked[answer]}: {error}")
    if failures:
        raise ReservoirError(" ".join(first_few(sorted(failures), 3)))


def _slots(look: Look, name: str, keys: Mapping[str, str]) -> list[Sample]:
    from reservoir_connectors.configs import parse_config
    from reservoir_connectors.postgres.slot import held_slots

    project = look.project
    config = parse_config(keys, project.root)
    try:
        slots = held_slots(config.settings, f"{project.name}.{name}", project.root)
    except ReservoirError as error:
        raise ReservoirError(config.hide(str(error))) from None
    samples = []
    for label, slot in slots.items():
        limit = min(project.settings.monitoring.retained_wal, (slot.most_bytes or float("inf")) / 2)
        samples += [
            m.RETAINED_WAL(slot.retained_bytes, name, label),
            m.RETAINED_WAL_LIMIT(limit, name, label),
        ]
    return samples
