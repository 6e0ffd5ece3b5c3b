"""The console's HTTP app."""

import threading

from fastapi import FastAPI

from reservoir.access.api import access_router
from reservoir.access.users_api import users_router
from reservoir.jobs.api import jobs_router
from reservoir.project import Project
from reservoir.query.api import query_router
from reservoir.web import create_app
from reservoir_console.probes import probes_router
from reservoir_console.web.mount import mount_pages
from reservoir_datavault.api.router import vault_router
from reservoir_deploy.monitoring.api import metrics_router
from reservoir_deploy.sandbox.api import sandboxes_router
from reservoir_deploy.sandbox.shell_api import shell_router
from reservoir_imp.api import marketplace_router
from reservoir_planner.api import planner_router


def console_app(project: Project, stop: threading.Event | None = None) -> FastAPI:
    """Once `stop` is set, it says that it is not ready."""
    app = create_app(
        project,
        [
            users_router(project),
            access_router(project),
            query_router(project),
            jobs_router(project),
            vault_router(project),
            planner_router(project),
            marketplace_router(project),
            sandboxes_router(project),
            shell_router(project),
            metrics_router(project),
        ],
        public=[probes_router(project, stop or threading.Event())],
        pages=True,
    )
    mount_pages(app, project)
    return app
