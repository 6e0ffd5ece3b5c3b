"""The `marketplace` role. Until there is a folder it only keeps the catalogue, and imports little."""

from msgspec.structs import replace

from reservoir.errors import ReservoirError
from reservoir.process import calm_collector, lean_process
from reservoir.project import SETTINGS_FILE, Project, open_project
from reservoir.roles import Duty, Role


class _Current:
    """Gives the project with the folders that its settings name by now. Other settings wait for a restart."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._read_at: int | None = None

    def __call__(self) -> Project:
        root, settings = self._project.root, self._project.settings
        try:
            if (changed_at := (root / SETTINGS_FILE).stat().st_mtime_ns) != self._read_at:
                imp = replace(settings.imp, folders=open_project(root).settings.imp.folders)
                self._project, self._read_at = Project(root, replace(settings, imp=imp)), changed_at
        except (ReservoirError, OSError):
            pass  # it is being edited, and every command says what is wrong with it
        return self._project


def run(project: Project, duty: Duty) -> None:
    lean_process()
    from reservoir_imp.stages.serving import serve

    calm_collector()
    serve(_Current(project), duty)


ROLE = Role(
    run,
    after=("kafka",),
    copies=lambda project: 1 if project.settings.kafka.read_only else project.settings.imp.workers,
    standby=run,  # the others share the stages
)
