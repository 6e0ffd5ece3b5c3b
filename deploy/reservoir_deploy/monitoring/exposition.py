"""Samples in Prometheus's text format."""

from collections.abc import Iterator, Sequence

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from reservoir_deploy.monitoring.metrics import METRICS, Sample

_FAMILIES = {"counter": CounterMetricFamily, "gauge": GaugeMetricFamily}


class _Taken(Collector):
    def __init__(self, samples: Sequence[Sample]) -> None:
        self._samples = samples

    def collect(self) -> Iterator[CounterMetricFamily | GaugeMetricFamily]:
        families = {one.name: _FAMILIES[one.kind](one.name, one.help, labels=one.labels) for one in METRICS}
        for sample in self._samples:
            families[sample.metric.name].add_metric(sample.labels, sample.value)
        return (family for family in families.values() if family.samples)


def exposition(samples: Sequence[Sample]) -> bytes:
    return generate_latest(_Taken(samples))
