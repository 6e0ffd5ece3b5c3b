"""What one process of the role does. The first is the leader: it alone watches, stores, indexes and trains."""

import sys
import threading
from collections.abc import Callable
from contextlib import ExitStack

from reservoir.project import Project
from reservoir.roles import Duty
from reservoir_imp.folders import has_had_folders, watched_folders
from reservoir_imp.stages.chores import Chores

_LOOK = 0.2  # seconds between two looks for a first folder
_HEAD_START = 2.0  # seconds that the other roles have the processor to themselves
_WARMING = 15.0  # the longest that `up` waits for the models and the agents


def serve(current: Callable[[], Project], duty: Duty) -> None:
    """With a folder, it is ready once a dropped file would be quick. Without one, at once."""
    project, chores = current(), Chores(duty)
    sys.setswitchinterval(0.001)  # or each call to SQLite waits 5 ms for a thread that computes
    _later(_WARMING if watched_folders(project) else 0, duty.ready)
    if duty.index == 0:
        _later(_HEAD_START, lambda: _keep_catalogue(project, duty, chores))
    with ExitStack() as held:
        if _await_folder(current, duty):
            from reservoir_imp.stages.working import start_working

            start_working(current, duty, chores, held)
            duty.ready()
            duty.stop.wait()
        chores.finish()


def _await_folder(current: Callable[[], Project], duty: Duty) -> bool:
    """False if the role is stopped first."""
    if duty.index == 0 and has_had_folders(project := current()) and not watched_folders(project):
        from reservoir_imp.stages.indexing import drop_unwatched

        drop_unwatched(project)
    while not watched_folders(current()):
        if duty.stop.wait(_LOOK):
            return False
    return True


def _keep_catalogue(project: Project, duty: Duty, chores: Chores) -> None:
    from reservoir_imp.catalogue.profiles import update_profiles
    from reservoir_imp.catalogue.refresh import refresh_catalogue
    from reservoir_imp.search.freshness import KEEPER
    from reservoir_imp.search.indexing import update_index

    keeping = ExitStack()  # for as long as the process lives

    def refresh() -> None:
        refresh_catalogue(project)
        update_index(project)
        if not project.state.address(KEEPER):  # from now on, searches over HTTP leave this work to us
            keeping.enter_context(project.state.announce(KEEPER, "here"))

    chores.repeat("catalogue", refresh, pause=0.5, rest=4)
    chores.repeat("profiles", lambda: update_profiles(project, duty.stop), pause=5, rest=10)


def _later(seconds: float, deed: Callable[[], None]) -> None:
    timer = threading.Timer(seconds, deed)
    timer.daemon = True
    timer.start()
