"""The console, as `reservoir up` runs it."""

import threading

from reservoir.process import calm_collector, lean_process
from reservoir.project import Project
from reservoir.roles import Duty, Role

PAGES_DELAY = 10


def run(project: Project, duty: Duty) -> None:
    lean_process()
    from reservoir.web import serve
    from reservoir_console.app import console_app

    app = console_app(project)
    calm_collector()
    threading.Thread(target=_keep_tails_warm, args=(project, duty), daemon=True).start()
    threading.Thread(target=_prepare_pages, args=(duty,)).start()
    serve(app, duty)


def _prepare_pages(duty: Duty) -> None:
    """Not at once, so that the other roles start first. A browser that comes sooner loads them itself."""
    from reservoir_console.web.mount import load_site

    if not duty.stop.wait(PAGES_DELAY):
        load_site()


def _keep_tails_warm(project: Project, duty: Duty) -> None:
    from reservoir.avro.decode import warm_up
    from reservoir.query.tail import WARM_INTERVAL

    warm_up()
    while not duty.stop.wait(WARM_INTERVAL):
        project.tails.warm()


ROLE = Role(run, port=lambda project: project.settings.stack.console_port)
