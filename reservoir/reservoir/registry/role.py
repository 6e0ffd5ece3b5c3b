"""The built-in registry as a role of `reservoir up`."""

from contextlib import closing
from functools import partial

from reservoir.errors import Unavailable
from reservoir.project import Project
from reservoir.roles import Duty, Role

RETRY_SECONDS = 0.25


def run(project: Project, duty: Duty) -> None:
    """Wait for Kafka, load every schema, and only then answer requests."""
    from reservoir.registry.app import registry_app
    from reservoir.registry.ledger import Ledger
    from reservoir.web import serve

    report = partial(duty.report, "schemas")
    while not duty.stop.is_set():
        try:
            ledger = Ledger(project, report)
        except Unavailable as error:
            report(str(error))
            duty.stop.wait(RETRY_SECONDS)
        else:
            with closing(ledger):
                return serve(registry_app(project.state.secrets().token, ledger), duty)
    return None


ROLE = Role(
    run,
    after=("kafka",),
    copies=lambda project: int(project.settings.builtin_registry),
    port=lambda project: project.settings.stack.registry_port,
)
