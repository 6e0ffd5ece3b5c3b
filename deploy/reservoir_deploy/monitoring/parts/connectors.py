"""Connectors and their tasks."""

from collections import Counter
from collections.abc import Iterator
from typing import get_args

from reservoir.errors import StackStopped
from reservoir_connectors.cluster.overview import Overview
from reservoir_connectors.status import State, first_few
from reservoir_deploy.monitoring import metrics as m
from reservoir_deploy.monitoring.look import Look
from reservoir_deploy.monitoring.metrics import Sample


def measure(look: Look) -> Iterator[Sample]:
    if look.project.settings.kafka.read_only:
        return
    overview = Overview.take(look.project)
    if overview.outage and not isinstance(overview.outage, StackStopped):
        raise overview.outage
    for name in overview.names():
        status = overview.status(name)
        if status.state != "running":  # only running tasks keep their own lag up to date
            status = overview.measured(name)
        tasks = Counter(task.state for task in status.tasks)
        for state in get_args(State):
            yield m.CONNECTOR_STATE(state == status.state, name, state)
            yield m.CONNECTOR_TASKS(tasks[state], name, state)
        is_failing = status.state in ("retrying", "invalid")
        yield m.CONNECTOR_FAILING(is_failing, name, cause=" ".join(first_few(status.problems, 1)))
        yield m.CONNECTOR_RECORDS(status.rows_sent, name)
        if status.lag is not None:
            yield m.CONNECTOR_LAG(status.lag, name)
        if status.last_success:
            yield m.CONNECTOR_SUCCESS(status.last_success.timestamp(), name)
