"""Measuring a project at any time, and Prometheus's own checker."""

import subprocess
import time

from reservoir_deploy.monitoring.measuring import measure
from reservoir_deploy.monitoring.rules import judge
from support import program_of

MINUTE, HOUR, DAY = 60, 3600, 86400


class Scrape:
    """Some parts, `later` seconds from now."""

    def __init__(self, project, *parts, later=0, patience=120):
        self.samples = measure(project, parts, patience=patience, now=time.time() + later)
        self.alerts = {(alert.name, alert.subject): alert.message for alert in judge(self.samples)}

    def __getitem__(self, key):
        """By a metric and its first labels. None if there is no such sample."""
        metric, *labels = key
        found = (
            one for one in self.samples if one.metric is metric and list(one.labels[: len(labels)]) == labels
        )
        return next((one.value for one in found), None)


def promtool(*arguments, stdin=b"", folder=None):
    program = program_of("prometheus", "promtool")
    done = subprocess.run([program, *arguments], input=stdin, cwd=folder, capture_output=True, check=False)
    assert done.returncode == 0, (done.stdout + done.stderr).decode()
