"""The `sandboxes` role: it restores those that should run, and stops them all at its end."""

import logging
import threading
from datetime import UTC, datetime

from reservoir.errors import ReservoirError, Unavailable
from reservoir.process import lean_process
from reservoir.project import Project
from reservoir.roles import Duty, Role, idle

INTERVAL = 1
RETRY_AFTER = 30


def run(project: Project, duty: Duty) -> None:
    lean_process()
    from reservoir_deploy.sandbox.wardens import stop_wardens

    duty.ready()
    restoring: dict[str, threading.Thread] = {}  # one sandbox's slow install must not delay the others
    while not duty.stop.is_set():
        for name in _missing(project):
            if name not in restoring or not restoring[name].is_alive():
                restoring[name] = threading.Thread(target=_restore, args=(project, name, duty), daemon=True)
                restoring[name].start()
        duty.stop.wait(INTERVAL)
    stop_wardens(project.state, project.state.names_in("sandboxes"))


def _missing(project: Project) -> list[str]:
    from reservoir_deploy.sandbox.wardens import find_warden

    if not (
        idle := {name for name in project.state.names_in("sandboxes") if not find_warden(project.state, name)}
    ):
        return []
    from reservoir_deploy.sandbox.records import all_sandboxes

    try:
        wanted = [each for each in all_sandboxes(project) if each.state(datetime.now(UTC)) == "approved"]
    except Unavailable:
        return []
    return [each.description.name for each in wanted if each.description.name in idle]


def _restore(project: Project, name: str, duty: Duty) -> None:
    from reservoir_deploy.sandbox.control import settle

    try:
        settle(project, name)
    except (ReservoirError, OSError) as error:
        logging.error("%s", error)
        duty.report(name, str(error))
        duty.stop.wait(RETRY_AFTER)
    duty.report(name, None)


ROLE = Role(run, standby=idle)
