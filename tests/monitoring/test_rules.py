"""`status`, Prometheus and the manual go by one definition."""

import json
import random
import re
import shutil
from pathlib import Path

import yaml
from click.testing import CliRunner
from prometheus_client.parser import text_string_to_metric_families

from monitoring_support import promtool
from reservoir_console.cli import cli
from reservoir_deploy.monitoring import metrics as m
from reservoir_deploy.monitoring.exposition import exposition
from reservoir_deploy.monitoring.measuring import PARTS
from reservoir_deploy.monitoring.rules import RULES, judge

ROOT = Path(__file__).parents[2]
SHIPPED = ROOT / "deploy" / "prometheus"


def test_the_shipped_rules_are_the_printed_ones():
    printed = CliRunner().invoke(cli, ["metrics", "--rules"]).output

    assert (SHIPPED / "alerts.yml").read_text() == printed, "Run `reservoir metrics --rules`."


def test_prometheus_takes_the_shipped_files(tmp_path):
    folder = shutil.copytree(SHIPPED, tmp_path / "prometheus")
    (folder / "token").write_text("secret")

    promtool("check", "config", folder / "prometheus.yml")


def series(name, labels):
    return name + "{" + ",".join(f"{key}={json.dumps(value)}" for key, value in labels.items()) + "}"


def any_samples(chance):
    """Of the metrics that rules use. Values tie often, and some samples are absent."""
    used = {
        one for rule in RULES for one in (rule.metric, rule.limit, rule.unless) if isinstance(one, m.Metric)
    }
    flags = {rule.unless for rule in RULES}
    return [
        metric(chance.randrange(2 if metric in flags else 3), *[subject] * len(metric.labels))
        for metric in sorted(used)
        for subject in ("abcdef" if metric.labels else "a")
        if chance.random() < 0.9
    ]


def test_prometheus_fires_just_the_alerts_that_status_shows(tmp_path):
    """Several projects share one Prometheus, each with its own limits."""
    chance, given, firing = random.Random(15), [], []
    for number in range(8):
        samples, target = any_samples(chance), {"job": "reservoir", "instance": f"project-{number}"}
        given += [
            {"series": series(one.metric.name, one.named | target), "values": f"{one.value}x3"}
            for one in samples
        ]
        for alert in judge(samples):
            [rule] = [rule for rule in RULES if rule.name == alert.name]
            labels = dict.fromkeys(rule.metric.labels, alert.subject) | target | {"alertname": alert.name}
            firing.append({"labels": series("", labels), "value": 1})
    asked = 'sum without (alertstate, severity) (ALERTS{alertstate="firing"})'
    checks = [
        {"expr": asked, "eval_time": at, "exp_samples": alerts} for at, alerts in [("1m", []), ("3m", firing)]
    ]
    cases = {
        "rule_files": [str(SHIPPED / "alerts.yml")],
        "tests": [{"input_series": given, "promql_expr_test": checks}],
    }
    (tmp_path / "cases.yml").write_text(yaml.safe_dump(cases))

    assert all(any(rule.name in one["labels"] for one in firing) for rule in RULES)
    promtool("test", "rules", tmp_path / "cases.yml")


def test_prometheus_words_an_alert_as_status_does(tmp_path):
    samples = [m.REJECT_RATIO(0.25, "orders"), m.REJECT_LIMIT(0.01)]
    summary, remedy = judge(samples)[0].message.split(". ", 1)
    expected = {
        "exp_labels": {"table": "orders", "severity": "warning"},
        "exp_annotations": {"summary": f"{summary}.", "description": remedy},
    }
    case = {
        "input_series": [
            {"series": series(one.metric.name, one.named), "values": f"{one.value}x3"} for one in samples
        ],
        "alert_rule_test": [{"eval_time": "3m", "alertname": "RejectRate", "exp_alerts": [expected]}],
    }
    (tmp_path / "cases.yml").write_text(
        yaml.safe_dump({"rule_files": [str(SHIPPED / "alerts.yml")], "tests": [case]})
    )

    promtool("test", "rules", tmp_path / "cases.yml")


def test_every_metric_follows_the_conventions_and_any_name_stays_a_label():
    name = 'a"} 1\nreservoir_role_up{role="{x}\\ é'
    text = exposition([metric(1, *[f"{name}\udcff"] * len(metric.labels)) for metric in m.METRICS])

    promtool("check", "metrics", stdin=text)
    read = [sample for family in text_string_to_metric_families(text.decode()) for sample in family.samples]
    assert [sample.name for sample in read] == [metric.name for metric in m.METRICS]
    assert {value for sample in read for value in sample.labels.values()} == {f"{name}\\udcff"}
    assert not {"job", "instance"} & {label for metric in m.METRICS for label in metric.labels}


def test_the_manual_has_every_metric_part_and_alert():
    reference, runbook = ((ROOT / "docs" / page).read_text() for page in ("monitoring.md", "runbook.md"))
    rows = [
        f"| `{one.name}` | {', '.join(one.labels)} | {one.help} |".replace("|  |", "| |") for one in m.METRICS
    ]
    alerts = [
        rule["alert"] for rule in yaml.safe_load((SHIPPED / "alerts.yml").read_text())["groups"][0]["rules"]
    ]

    assert re.findall(r"(?m)^\| `reservoir_.*", reference) == rows
    assert [part for part in PARTS if f"`{part}`" not in reference] == []
    assert re.findall(r"\[`(\w+)`\]\(runbook.md#", reference) == alerts
    assert re.findall(r"(?m)^### (\w+)$", runbook) == alerts
