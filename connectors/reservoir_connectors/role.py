"""The `connect` role: every connector in `connectors/`, each on its own thread."""

import threading
import time

from reservoir.process import calm_collector
from reservoir.project import Project
from reservoir.roles import Duty, Role
from reservoir_connectors.catalog import Catalog, Listing

_RESCAN_SECONDS = 0.5
_FIRST_PASS_SECONDS = 10  # `up` waits this long for what the sources hold, so that a query after it sees that
_FAREWELL_SECONDS = 3  # a connector cut off after this loses nothing: its transaction is aborted


class _Worker:
    """Runs one version of one config, or reports why it cannot."""

    def __init__(self, project: Project, listing: Listing, duty: Duty) -> None:
        self.listing = listing
        self.stop = threading.Event()
        self.reported = threading.Event()
        self._duty = duty
        self.thread = threading.Thread(target=self._run, args=[project], name=listing.name, daemon=True)
        self.thread.start()

    def _report(self, problem: str | None) -> None:
        self._duty.report(f"connector {self.listing.name}", problem)
        self.reported.set()

    def _run(self, project: Project) -> None:
        if self.listing.config is None:
            self._report(self.listing.problem)
            self.stop.wait()
        else:
            from reservoir_connectors.runner import follow  # a project with no connector loads no Numba

            calm_collector()
            follow(project, self.listing.config, self.stop, self._report)
        self._report(None)


def run(project: Project, duty: Duty) -> None:
    catalog = Catalog(project)
    workers: dict[str, _Worker] = {}
    ready_by: float | None = time.monotonic() + _FIRST_PASS_SECONDS
    try:
        while not duty.stop.is_set():
            listings = catalog.listings()
            for name, worker in list(workers.items()):
                if listings.get(name) != worker.listing:
                    worker.stop.set()
                if not worker.thread.is_alive():  # a successor that started sooner could be fenced by it
                    del workers[name]
            for name in listings.keys() - workers.keys():
                workers[name] = _Worker(project, listings[name], duty)
            if ready_by and (
                time.monotonic() > ready_by or all(one.reported.is_set() for one in workers.values())
            ):
                duty.ready()
                ready_by = None
            duty.stop.wait(0.05 if ready_by else _RESCAN_SECONDS)
    finally:
        for worker in workers.values():
            worker.stop.set()
        deadline = time.monotonic() + _FAREWELL_SECONDS
        for worker in workers.values():
            worker.thread.join(max(deadline - time.monotonic(), 0))


ROLE = Role(
    run, after=("kafka", "registry"), copies=lambda project: int(not project.settings.kafka.read_only)
)
