"""Whether a job's table was made from rows that have since been deleted or rewound.

Before a table is mended, each job's table downstream gets an empty file in `_stale/`, named after its own input
on the way. That only says where to look: the table is behind while it has seen an older revision of that input.
"""

from collections.abc import Collection
from pathlib import Path

from reservoir.lake.deletions import revision
from reservoir.lake.lake import Lake
from reservoir.lake.snapshot import Snapshot
from reservoir.naming import is_table_name

SEEN = "reservoir/mending/seen/{}"  # the revision of an input that all the table's rows agree with
_WATCHED = "_stale"


def watch(head: Snapshot, source: str) -> None:
    with head.folder.errors("note that an input changes"):
        with head.folder.create(path := f"{_WATCHED}/{source}") as sink:
            sink.write(b"\n")
        head.folder.sync([path])


def watched(head: Snapshot) -> list[str]:
    if not head.facts.job or (head.folder.local and not Path(head.folder.uri, _WATCHED).is_dir()):
        return []
    return sorted(filter(is_table_name, (entry.base_name for entry in head.folder.list(_WATCHED))))


def behind(lake: Lake, head: Snapshot, inputs: Collection[str]) -> dict[str, int]:
    """The newest revision of each of these inputs that has been mended since the table saw it."""
    newest = {source: revision(lake.table(source).snapshot()) for source in inputs}
    return {
        source: number
        for source, number in newest.items()
        if number and number > (head.mark(SEEN.format(source)) or 0)
    }


def stale_by(lake: Lake, head: Snapshot, passed: tuple[str, ...] = ()) -> str | None:
    """A table that has lost rows which this one, directly or not, may still show the results of."""
    inputs = [source for source in watched(head) if source not in passed]
    heads = filter(None, (lake.table(source).snapshot() for source in inputs))
    further = (stale_by(lake, other, (*passed, head.name)) for other in heads)
    return next(iter(behind(lake, head, inputs)), None) or next(filter(None, further), None)


def warning(lake: Lake, head: Snapshot) -> str | None:
    if not (source := stale_by(lake, head)):
        return None
    return (
        f"Table {head.name} may be out of date: rows of {source} were deleted, rewound or backfilled, and its "
        f"job has not recomputed it. `reservoir table recompute {source}` does so, or names the remedy."
    )
