"""Parts that higher packages, or other people's, register through entry points."""

from importlib.metadata import EntryPoint, entry_points
from typing import Literal


def plugins(
    kind: Literal[
        "roles",
        "sources",
        "sinks",
        "loaders",
        "views",
        "readers",
        "steps",
        "listings",
        "marketplace",
        "erasure",
    ],
) -> dict[str, EntryPoint]:
    """The registered parts of one kind, by name. None is imported until its `load()` is called."""
    return {point.name: point for point in entry_points(group=f"reservoir.{kind}")}
