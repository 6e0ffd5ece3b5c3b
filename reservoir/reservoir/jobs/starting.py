"""Starts a run for somebody who will not wait for its end."""

import threading
from concurrent.futures import Future, wait
from dataclasses import replace

from reservoir.access.audit import record
from reservoir.access.jobs import require_job
from reservoir.access.principal import Principal
from reservoir.errors import ReservoirError
from reservoir.jobs.history import store
from reservoir.jobs.overview import job_file, job_name, sound_job
from reservoir.jobs.schedules.children import Child, Outcome
from reservoir.jobs.schedules.occasions import by_hand
from reservoir.project import Project

_LOOK_INTERVAL = 0.1
_starting: dict[str, threading.Lock] = {}  # by job, so that two clicks at once make one run


def start_run(project: Project, principal: Principal, name: str) -> int:
    """Run a job of `jobs/` in a process of its own. Returns the run's number once the history has it."""
    require_job(project, principal, "run", name)
    if not (path := job_file(project, name := job_name(project, name))):
        raise ReservoirError(
            f"Job {name} has no file in jobs/. Put it there, or use `reservoir job run FILE`."
        )
    if (job := sound_job(project, path)).when.streaming:
        raise ReservoirError(f"Job {name} is a streaming job, which `reservoir up` keeps running.")
    with _starting.setdefault(name, threading.Lock()):
        before = store.runs_of(project, name, 1)
        if before and before[0].state == "running":
            raise ReservoirError(f"Run {before[0].number} of job {name} is going on. Wait for its end.")
        occasion = replace(by_hand(project, job), why=f"by hand ({principal.name})")
        record(project, principal, "run job", name)
        ended = _attend(project, name, Child(project, path, occasion))
        while True:
            over = wait([ended], _LOOK_INTERVAL).done
            if (runs := store.runs_of(project, name, 1)) != before:
                return runs[0].number
            if over:
                raise ReservoirError(ended.result().error or f"Job {name} has ended, but left no history.")


def _attend(project: Project, name: str, child: Child) -> Future[Outcome]:
    """What the process could not tell the history itself, such as its death, is told for it."""
    ended: Future[Outcome] = Future()

    def attend() -> None:
        ended.set_result(outcome := child.outcome(threading.Event(), 0, lambda _: None))
        if outcome.error and not outcome.told:
            store.note(project, name, outcome.error.replace("logs jobs", "logs console"))

    threading.Thread(target=attend, daemon=True).start()
    return ended
