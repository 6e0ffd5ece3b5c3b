"""Of the copies of a role that has a `standby`, one leads. The others take over when its process ends."""

import logging
import os
import threading
from collections.abc import Callable
from dataclasses import replace

from reservoir.locks import try_lock
from reservoir.project import Project
from reservoir.roles import Duty, Role

_LOOK_SECONDS = 0.2


def perform(
    name: str, role: Role, project: Project, duty: Duty, on_standby: Callable[[bool], None] = lambda _: None
) -> None:
    """Run this process's copy of a role until it is told to stop."""
    logging.info("Starting %s", name)
    if role.standby:
        # Never closed, since the role's threads may go on until the process ends.
        lead = os.open(project.state.folder("run", "copies") / f"{name}.lead", os.O_RDWR | os.O_CREAT, 0o600)
        if not try_lock(lead):
            logging.info("Another copy of %s leads, so this one stands by", name)
            on_standby(True)
            if not _stand_by(role.standby, project, duty, lead):
                return
            logging.info("This copy of %s leads now", name)
            on_standby(False)
    role.run(project, duty)


def _stand_by(standby: Callable[[Project, Duty], None], project: Project, duty: Duty, lead: int) -> bool:
    """Whether the lead has come to us."""
    relieved = threading.Event()
    parts: set[str] = set()

    def watch() -> None:
        while not (relieved.wait(_LOOK_SECONDS) or duty.stop.is_set() or try_lock(lead)):
            pass
        relieved.set()

    def report(part: str, problem: str | None) -> None:
        parts.add(part)
        duty.report(part, problem)

    threading.Thread(target=watch, daemon=True).start()
    standby(project, replace(duty, stop=relieved, report=report, leads=False))
    for part in list(parts):
        duty.report(part, None)
    return not duty.stop.is_set() and try_lock(lead)
