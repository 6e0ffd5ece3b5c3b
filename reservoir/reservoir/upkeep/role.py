"""The `upkeep` role."""

from reservoir.process import lean_process
from reservoir.project import Project
from reservoir.roles import Duty, Role, idle


def run(project: Project, duty: Duty) -> None:
    lean_process()
    from reservoir.upkeep.chores import keep_up

    duty.ready()
    keep_up(project, duty)


ROLE = Role(run, after=("kafka",), standby=idle)
