"""The alerts' one definition. `status` judges samples by it, and Prometheus's rule file is printed from it."""

import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from textwrap import shorten
from typing import Literal

import msgspec

from reservoir.units import in_bytes, in_words
from reservoir_deploy.monitoring import metrics as m
from reservoir_deploy.monitoring.metrics import Metric, Sample

_LONGEST_CAUSE = 600


class Alert(msgspec.Struct, frozen=True):
    name: str
    subject: str  # a table, a connector, a job, a role or a part of the metrics
    message: str  # the cause and the remedy


@dataclass(frozen=True)
class Rule:
    """It holds for each sample of `metric` that is beyond its `limit`. The first label is the subject."""

    name: str
    metric: Metric
    comparison: Literal["<", ">"]
    limit: Metric | int  # a metric has either the same labels or none
    summary: str  # this and the remedy may name a label or `value`, in braces
    remedy: str
    severity: Literal["warning", "critical"] = "warning"
    unless: Metric | None = None  # is 1, with the same labels


RULES = (
    Rule(
        "StaleTable",
        m.STALLED,
        ">",
        m.STALLED_LIMIT,
        "Records of topic {topic} have waited for {value}, and table {table} does not store them.",
        "See `reservoir logs persister`.",
        "critical",
    ),
    Rule(
        "IdleTable",
        m.IDLE,
        ">",
        m.IDLE_LIMIT,
        "The rows of table {table} have not changed for {value}, which is longer than its `freshness`.",
        "Check what fills it: `reservoir table show {table}` names that.",
    ),
    Rule(
        "RejectRate",
        m.REJECT_RATIO,
        ">",
        m.REJECT_LIMIT,
        "Table {table} could not decode {value} of its recent records.",
        "`reservoir table rejects {table}` says why. Mend that, and run it again with `--replay`.",
    ),
    Rule(
        "RecordsExpiring",
        m.EXPIRY,
        "<",
        m.EXPIRY_LIMIT,
        "Table {table} lacks records of topic {topic}, and has {value} left before Kafka may delete them.",
        "Raise the topic's retention, and see `reservoir logs persister`.",
        "critical",
        unless=m.CATCHING_UP,
    ),
    Rule(
        "RetainedWal",
        m.RETAINED_WAL,
        ">",
        m.RETAINED_WAL_LIMIT,
        "PostgreSQL keeps {value} of its log for slot {slot} of connector {connector}.",
        "Get the connector running (see `reservoir connect status`), or remove it, which drops the slot.",
        "critical",
    ),
    Rule(
        "MissedRun",
        m.OVERDUE,
        ">",
        m.OVERDUE_LIMIT,
        "Job {job_name} has been due for {value}, and no run has succeeded.",
        "See `reservoir job status NAME`, then run it with `reservoir job run NAME`.",
    ),
    Rule(
        "StreamFailing",
        m.STREAM_FAILING,
        ">",
        0,
        "Streaming job {job_name} is failing, so its outputs stand still.",
        "See `reservoir job logs NAME`.",
    ),
    Rule(
        "RoleDown",
        m.ROLE_UP,
        "<",
        1,
        "No copy of role {role} is running.",
        "See `reservoir logs {role}`.",
        "critical",
    ),
    Rule(
        "ConnectorFailing",
        m.CONNECTOR_FAILING,
        ">",
        0,
        "Connector {connector} is failing.",
        "See `reservoir connect status`.",
    ),
    Rule(
        "NotMeasured",
        m.MEASURED,
        "<",
        1,
        "The metrics' part `{part}` could not be measured in full, so its alerts may be missing.",
        "`reservoir doctor` checks the servers.",
    ),
)


def judge(samples: Sequence[Sample]) -> list[Alert]:
    values = {(sample.metric.name, sample.labels): sample.value for sample in samples}
    return [_alert(rule, sample) for rule in RULES for sample in sorted(_beyond(rule, samples, values))]


def _beyond(
    rule: Rule, samples: Sequence[Sample], values: dict[tuple[str, tuple[str, ...]], float]
) -> Iterator[Sample]:
    is_beyond = operator.gt if rule.comparison == ">" else operator.lt
    for sample in samples:
        if sample.metric is not rule.metric or (
            rule.unless and values.get((rule.unless.name, sample.labels))
        ):
            continue
        limit = (
            values.get((rule.limit.name, sample.labels if rule.limit.labels else ()))
            if isinstance(rule.limit, Metric)
            else rule.limit
        )
        if limit is not None and is_beyond(sample.value, limit):
            yield sample


def _alert(rule: Rule, sample: Sample) -> Alert:
    words = {**sample.named, "value": _shown(sample)}
    cause = sample.cause and shorten(f"{sample.cause.rstrip('. ')}.", _LONGEST_CAUSE, placeholder=" …")
    sentences = [rule.summary.format_map(words), cause, rule.remedy.format_map(words)]
    return Alert(rule.name, sample.labels[0], " ".join(filter(None, sentences)))


def _shown(sample: Sample) -> str:
    if sample.metric.name.endswith("_ratio"):
        return f"{100 * sample.value:.3g}%"
    return in_bytes(sample.value) if sample.metric.name.endswith("_bytes") else in_words(sample.value)
