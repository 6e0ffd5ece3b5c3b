"""Keeps materialised entities up to date."""

from reservoir.process import lean_process
from reservoir.project import Project
from reservoir.roles import Duty, Role, idle
from reservoir_datavault.files import model_files


def run(project: Project, duty: Duty) -> None:
    lean_process()
    duty.ready()
    while not model_files(project):  # until then it loads nothing, and so costs little memory
        if duty.stop.wait(1):
            return
    from reservoir_datavault.keeping import keep_up

    keep_up(project, duty)


ROLE = Role(run, standby=idle)
