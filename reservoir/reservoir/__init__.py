"""Reservoir's Python API: `reservoir.open(path).sql("...")` returns an Arrow table."""

from reservoir.errors import ReservoirError
from reservoir.project import Project
from reservoir.project import open_project as open

__all__ = ["Project", "ReservoirError", "open"]
