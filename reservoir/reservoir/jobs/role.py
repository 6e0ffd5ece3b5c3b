"""The `jobs` role: the scheduler."""

from reservoir.jobs.importing import imports_in_turn
from reservoir.process import lean_process
from reservoir.project import Project
from reservoir.roles import Duty, Role, idle


def run(project: Project, duty: Duty) -> None:
    lean_process()
    duty.ready()
    while not any((project.root / "jobs").glob("*.y*ml")):  # until then it loads nothing, and so costs little
        if duty.stop.wait(1):
            return
    from reservoir.jobs.schedules.scheduler import keep_schedules

    with imports_in_turn():
        keep_schedules(project, duty)


ROLE = Role(run, after=("kafka", "registry"), standby=idle)
