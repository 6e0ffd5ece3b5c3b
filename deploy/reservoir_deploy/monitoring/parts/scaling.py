"""The load on the roles that scale."""

from collections.abc import Iterator

from reservoir_deploy.monitoring import metrics as m
from reservoir_deploy.monitoring.look import Look
from reservoir_deploy.monitoring.metrics import Sample
from reservoir_deploy.scaling.demand import demands


def measure(look: Look) -> Iterator[Sample]:
    for demand in demands(look.project):
        yield m.WORKERS(demand.workers, demand.role)
        yield m.WORKERS_WANTED(demand.wanted, demand.role)
        yield m.WORK_LAG(demand.lag, demand.role)
        yield m.WORK_ARRIVALS(demand.arrival_rate, demand.role)
        yield m.WORK_COST(demand.cost, demand.role)
