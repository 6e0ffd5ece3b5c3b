"""The alerts that hold now."""

from reservoir.project import Project
from reservoir_deploy.monitoring.measuring import ALERTING_PARTS, measure
from reservoir_deploy.monitoring.rules import Alert, judge
from reservoir_deploy.status import read_status

__all__ = ["Alert", "alerts"]


def alerts(project: Project) -> list[Alert]:
    """None unless the stack is running, and then nothing is contacted. A server's failure is an alert too."""
    if read_status(project.state).state != "running":
        return []
    return judge(measure(project, ALERTING_PARTS))
