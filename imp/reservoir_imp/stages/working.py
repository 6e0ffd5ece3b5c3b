"""The role's work once there is a folder."""

import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

from reservoir.meters import Progress, metered
from reservoir.project import Project
from reservoir.roles import Duty
from reservoir_imp.comments import comments_on
from reservoir_imp.meaning.analyst import Analyst
from reservoir_imp.model import Entry
from reservoir_imp.search.indexing import update_index, update_vectors
from reservoir_imp.stages.agents import Agents
from reservoir_imp.stages.chores import Chores
from reservoir_imp.stages.dispatcher import TICK, Dispatcher
from reservoir_imp.stages.parcels import Parcels
from reservoir_imp.stages.pipeline import STAGES, Batch, Tools, open_tools
from reservoir_imp.stages.watcher import Watcher

_CONVERTERS = 2  # so that one slow file keeps no other waiting


class _PacedStop(threading.Event):
    """`revise` asks it between steps. Rewriting is quicker than indexing, and a new file would wait behind all."""

    def __init__(self, project: Project, stop: threading.Event) -> None:
        super().__init__()
        self._project, self._stop = project, stop

    def is_set(self) -> bool:
        update_index(self._project)
        return self._stop.is_set()


def start_working(current: Callable[[], Project], duty: Duty, chores: Chores, held: ExitStack) -> None:
    """Returns once the models are loaded and the agents, if there is a Kafka for them, have their partitions."""
    project = current()
    tools, parcels = held.enter_context(open_tools(project, _CONVERTERS, learns=False)), Parcels(project)
    agents = Agents(tools, parcels, is_leader=duty.leads)
    progress: dict[str, Progress] = {}  # only the leader knows what waits
    if duty.leads:
        held.enter_context(project.state.announce("marketplace", "here"))  # readers may rely on us
        watcher = Watcher(current, duty)
        dispatcher = Dispatcher(tools, parcels, agents, watcher)
        progress = dispatcher.progress
        chores.repeat("scan", watcher.scan_everything, pause=0.25)
        chores.repeat("watch", watcher.scan_changes, TICK)
        chores.repeat("index", lambda: dispatcher.dispatch(duty.stop), pause=0)
        for _ in range(_CONVERTERS):
            chores.repeat("stages", dispatcher.carry, TICK)
    _warm(tools)
    held.enter_context(
        metered(
            project,
            "marketplace",
            progress.copy,
            lambda: time.process_time() + tools.converters.cpu_seconds(),
        )
    )
    if duty.leads:
        trainer, paced = Analyst(project), _PacedStop(project, duty.stop)
        chores.repeat("topics", lambda: trainer.revise(paced), pause=1, rest=1)
        chores.repeat("vectors", lambda: update_vectors(project, duty.stop), pause=0.25)
    if _has_kafka(project):
        chores.repeat("agents", lambda: agents.run(duty.stop), pause=1)
        while not (agents.are_working or agents.have_failed or duty.stop.wait(TICK)):
            pass


def _has_kafka(project: Project) -> bool:
    settings = project.settings
    return not settings.kafka.read_only and bool(not settings.local_broker or project.state.address("kafka"))


def _warm(tools: Tools) -> None:
    """Load what the first document would wait for. A fault shows again when that comes."""
    batch = Batch(
        [], [Entry(id="", kind="document", title="", guard=None, text="The stages are warming up.")]
    )
    with suppress(Exception):
        list(tools.converters.convert([Path("/dev/null")] * _CONVERTERS))
        comments_on(tools.project, [])  # the index reads them
        for stage in STAGES[1:-1]:
            stage(tools, batch)
