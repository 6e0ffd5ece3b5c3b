"""The rules, as Prometheus reads them. The limits are metrics, so one file fits every project's settings."""

import yaml

from reservoir_deploy.monitoring.metrics import Metric
from reservoir_deploy.monitoring.rules import RULES, Rule

PENDING = "2m"  # a restart is over by then
_HEADING = "# Printed by `reservoir metrics --rules`. Set the limits under [monitoring] in reservoir.toml.\n"
_VALUES = {
    "ratio": "{{ $value | humanizePercentage }}",
    "bytes": "{{ $value | humanize1024 }}B",
    "seconds": "{{ $value | humanizeDuration }}",
}
# Only Prometheus can tell this, so `status` has no such rule.
_UNREACHABLE = {
    "alert": "ConsoleDown",
    "expr": 'up{job="reservoir"} == 0',
    "for": PENDING,
    "labels": {"severity": "critical"},
    "annotations": {
        "summary": "The console at {{ $labels.instance }} gives no metrics, so no other alert can fire.",
        "description": "See `reservoir status`, and the target's last error in Prometheus.",
    },
}


def rule_file() -> str:
    groups = {"groups": [{"name": "reservoir", "rules": [*map(_entry, RULES), _UNREACHABLE]}]}
    return _HEADING + yaml.safe_dump(groups, sort_keys=False, width=1000)


def expression(rule: Rule) -> str:
    limit = rule.limit.name if isinstance(rule.limit, Metric) else str(rule.limit)
    if isinstance(rule.limit, Metric) and not rule.limit.labels:
        limit = f"ignoring ({', '.join(rule.metric.labels)}) group_left () {limit}"
    exception = f" unless {rule.unless.name} == 1" if rule.unless else ""
    return f"{rule.metric.name} {rule.comparison} {limit}{exception}"


def _entry(rule: Rule) -> dict[str, object]:
    words = {label: f"{{{{ $labels.{label} }}}}" for label in rule.metric.labels}
    words["value"] = _VALUES.get(rule.metric.name.rpartition("_")[2], "")
    return {
        "alert": rule.name,
        "expr": expression(rule),
        "for": PENDING,
        "labels": {"severity": rule.severity},
        "annotations": {
            "summary": rule.summary.format_map(words),
            "description": rule.remedy.format_map(words),
        },
    }
