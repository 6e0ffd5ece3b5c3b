"""Views that a higher package defines, through the entry point group `reservoir.views`."""

from collections.abc import Collection, Mapping
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Protocol

from reservoir.project import Project

if TYPE_CHECKING:
    from reservoir.query.relations import Relations

AS_OF = "_as_of"  # a name that ends so takes a time, as in `FROM prices_as_of('2024-01-31')`
MOMENT = '"as of"'  # that time, in such a view's SELECT


class Outline(NamedTuple):
    file: str  # that defines the view
    description: str
    reads: tuple[str, ...]  # the tables and views that it is computed from


class Views(Protocol):
    """Asked only about names that are neither a table of a topic or of `load`, nor a file in `views/`."""

    def has(self, project: Project, name: str) -> bool:
        """Whether `name` is one of ours. For a name that cannot be, it costs nothing and never raises."""
        ...

    def names(self, project: Project) -> Collection[str]: ...

    def sources(self, relations: "Relations", name: str) -> Mapping[str, Collection[str] | None]:
        """The columns of each table that one of our views is made from. None stands for all of a table."""
        ...

    def files(self, project: Project) -> Collection[Path]:
        """Our views change only with these. It costs nothing."""
        ...

    def outlines(self, project: Project) -> Mapping[str, Outline]:
        """For the catalogue: each of our names that takes no time."""
        ...

    def refresh(self, project: Project, name: str) -> None:
        """Bring the table that materialises one of our views up to its sources, or raise."""
        ...

    def select(self, relations: "Relations", name: str) -> str:
        """DuckDB's SQL for one of our names, over what the query reads through `relations`."""
        ...


@cache
def providers() -> list[Views]:
    from reservoir.plugins import plugins

    return [point.load() for point in plugins("views").values()]


def provider_of(project: Project, name: str) -> Views | None:
    return next((views for views in providers() if views.has(project, name)), None)
