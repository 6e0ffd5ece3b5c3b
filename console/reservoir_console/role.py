"""The `console` role."""

import threading

from reservoir.process import calm_collector, lean_process
from reservoir.project import Project
from reservoir.roles import Duty, Role

_LOOK_SECONDS = 0.1


def run(project: Project, duty: Duty) -> None:
    lean_process()
    from reservoir.query.connecting import open_ahead
    from reservoir.web import serve
    from reservoir_console.app import console_app

    app = console_app(project, duty.stop)
    open_ahead()
    calm_collector()
    threading.Thread(target=_keep_tails_warm, args=(project, duty), daemon=True).start()
    threading.Thread(target=_prepare_pages, args=(project, duty)).start()
    serve(app, duty)


def _prepare_pages(project: Project, duty: Duty) -> None:
    """Once the other roles have started, which is when `up` prints the link. An earlier browser loads them itself."""
    from reservoir_console.web.mount import load_site
    from reservoir_deploy.status import read_status

    while not duty.stop.wait(_LOOK_SECONDS):
        if read_status(project.state).state != "starting":
            load_site()
            break


def _keep_tails_warm(project: Project, duty: Duty) -> None:
    from reservoir.avro.decode import warm_up
    from reservoir.query.tail import WARM_INTERVAL

    warm_up()
    while not duty.stop.wait(WARM_INTERVAL):
        project.tails.warm()


ROLE = Role(run, port=lambda project: project.settings.stack.console_port)
