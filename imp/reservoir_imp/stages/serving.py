"""What one process of the role does. The leader alone watches, stores, indexes and trains."""

import math
import sys
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress

from reservoir.errors import ReservoirError
from reservoir.project import Project
from reservoir.roles import Duty
from reservoir_imp.folders import has_had_folders, watched_folders
from reservoir_imp.stages.chores import Chores

_LOOK = 0.2  # seconds between two looks for a first folder
_HEAD_START = 2.0  # seconds for which the other roles have the processor to themselves
_WARMING = 15.0  # the longest that `up` waits for the models and the agents
_PAUSE_PER_TABLE = (
    0.025  # seconds. A look at the catalogue costs more with each table, so it comes less often
)


def serve(current: Callable[[], Project], duty: Duty) -> None:
    """With a folder, it is ready once a dropped file would be quick. Without one, at once."""
    project, chores = current(), Chores(duty)
    sys.setswitchinterval(0.001)  # or each call to SQLite waits 5 ms for a thread that computes
    ready_anyway = threading.Timer(_WARMING if watched_folders(project) else 0, duty.ready)
    ready_anyway.daemon = True
    ready_anyway.start()
    _await_folder(current, duty, _HEAD_START)
    if duty.leads and not duty.stop.is_set():
        _keep_catalogue(current(), duty, chores)
    _await_folder(current, duty, math.inf)
    with ExitStack() as held:
        if not duty.stop.is_set():
            from reservoir_imp.stages.working import start_working

            start_working(current, duty, chores, held)
            duty.ready()
            duty.stop.wait()
        chores.finish()


def _await_folder(current: Callable[[], Project], duty: Duty, seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while not (watched_folders(current()) or time.monotonic() > deadline or duty.stop.wait(_LOOK)):
        pass


def _keep_catalogue(project: Project, duty: Duty, chores: Chores) -> None:
    from reservoir_imp.catalogue.profiles import update_profiles
    from reservoir_imp.catalogue.refresh import refresh_catalogue
    from reservoir_imp.catalogue.shelves import open_shelves
    from reservoir_imp.search.freshness import KEEPER
    from reservoir_imp.search.indexing import update_index
    from reservoir_imp.stages.indexing import drop_unwatched

    keeping = ExitStack()  # for as long as the process lives

    pause = 0.5

    def refresh() -> None:
        nonlocal pause
        refresh_catalogue(project)
        with open_shelves(project) as shelves:
            pause = min(max(len(shelves.listed.stamps()) * _PAUSE_PER_TABLE, 0.5), 30)
        update_index(project)
        if not project.state.address(KEEPER):  # from now on, searches over HTTP leave this work to us
            keeping.enter_context(project.state.announce(KEEPER, "here"))

    if has_had_folders(project) and not watched_folders(project):  # no scan will see that the last has gone
        with suppress(ReservoirError):  # it is the index's or the catalogue's, which `refresh` reports
            drop_unwatched(project)
    chores.repeat("catalogue", refresh, pause=lambda: pause, rest=4)
    chores.repeat(
        "profiles", lambda: update_profiles(project, duty.stop, turns=1), pause=lambda: 10 * pause, rest=10
    )
