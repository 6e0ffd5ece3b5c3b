"""Parts that higher packages, or other people's, register through entry points."""

import sys
from collections.abc import Callable
from functools import lru_cache
from importlib.metadata import EntryPoint, EntryPoints, entry_points
from pathlib import Path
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
    select = _selector(tuple((folder, _changed_at(folder)) for folder in sys.path))
    return {point.name: point for point in select(group=f"reservoir.{kind}")}


@lru_cache(1)
def _selector(stamps: object) -> Callable[..., EntryPoints]:
    """It reads a file of every package, so it is repeated only once a folder of packages has changed."""
    return entry_points().select


def _changed_at(folder: str) -> int | None:
    try:
        return Path(folder).stat().st_mtime_ns
    except OSError:
        return None
