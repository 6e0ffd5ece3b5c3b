"""The persister, as `reservoir up` runs it."""

from functools import partial

from reservoir.naming import persisted_topics
from reservoir.process import calm_collector, lean_process
from reservoir.project import Project
from reservoir.roles import Duty, Role


def run(project: Project, duty: Duty) -> None:
    lean_process()
    from reservoir.persist.group import persist_forever

    calm_collector()
    persist_forever(project, duty, partial(persisted_topics, project.settings), role="persister")


ROLE = Role(run, after=("kafka", "registry"), copies=lambda project: project.settings.persist.workers)
