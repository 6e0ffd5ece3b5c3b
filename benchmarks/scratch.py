"""The projects and servers that a benchmark sets up for itself."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks.servers import Hdfs
from reservoir.errors import ReservoirError
from reservoir.project import Project
from reservoir_deploy.scaffold import init_project
from reservoir_deploy.stack import running


@contextmanager
def scratch_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="benchmark-") as folder:
        yield Path(folder)


@contextmanager
def stopped_project(keep: Path | None) -> Iterator[Project]:
    """A project with a broker, a registry and a lake of its own. It is deleted afterwards unless kept."""
    with scratch_folder() as folder:
        project = init_project(keep or folder)
        own_lake = Path(project.lake_uri()).is_relative_to(project.root)
        if not (project.settings.local_broker and project.settings.builtin_registry and own_lake):
            raise ReservoirError(
                f"The benchmarks fill only a project's own broker, registry and lake, but {project.root} uses "
                "others. Unset RESERVOIR_KAFKA_*, RESERVOIR_REGISTRY_* and RESERVOIR_LAKE_*, and give `--keep` "
                "a new folder."
            )
        yield project


@contextmanager
def scratch_project(keep: Path | None) -> Iterator[Project]:
    """Such a project, with its broker and registry running."""
    with stopped_project(keep) as project, running(project, only=["kafka", "registry"]):
        yield project


@contextmanager
def scratch_hdfs() -> Iterator[str]:
    """The URI of a folder on a new HDFS."""
    with scratch_folder() as folder, Hdfs(folder) as hdfs:
        yield f"{hdfs.uri}/lakes"
