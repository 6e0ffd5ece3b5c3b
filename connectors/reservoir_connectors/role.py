"""The `connect` role: one worker, and Kafka Connect's REST API."""

import select
import threading
from contextlib import closing
from dataclasses import replace
from typing import TYPE_CHECKING

from reservoir.meters import metered
from reservoir.project import Project
from reservoir.roles import Duty, Role

if TYPE_CHECKING:
    from reservoir_connectors.cluster.worker import Worker


def run(project: Project, duty: Duty) -> None:
    from reservoir_connectors.cluster.worker import Worker

    with closing(Worker(project, duty)) as worker, metered(project, "connect", worker.progress):
        if duty.listener:
            threading.Thread(target=_serve_when_called, args=(project, worker, duty), daemon=True).start()
        worker.run()


def _serve_when_called(project: Project, worker: "Worker", duty: Duty) -> None:
    """The web server is loaded for the first caller, so a project that has none does not pay for it."""
    assert duty.listener
    while not select.select([duty.listener], [], [], 0.5)[0]:
        if duty.stop.is_set():
            return
    try:
        from reservoir.web import serve
        from reservoir_connectors.rest.app import connect_app

        serve(connect_app(project, worker), replace(duty, ready=lambda: None))
    finally:
        duty.stop.set()  # should the server fail, the supervisor starts this process again


ROLE = Role(
    run,
    after=("kafka", "registry"),
    copies=lambda project: 0 if project.settings.kafka.read_only else project.settings.connect.workers,
    port=lambda project: project.settings.stack.connect_port,
)
