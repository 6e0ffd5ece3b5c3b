"""History from any source. Its rows have no place in the topic, so they form an epoch before the first."""

from collections.abc import Sequence
from contextlib import suppress

from reservoir.backfill.converting import offsets_of, placed
from reservoir.backfill.filling import Backfilled, Filling, OnRows, find_topic
from reservoir.errors import ReservoirError
from reservoir.lake.table import Superseded
from reservoir.lineage import Node
from reservoir.persist.marks import HISTORY, HISTORY_ROWS
from reservoir.project import Project
from reservoir.sources import Input
from reservoir.upkeep.delta_log import all_marks

# Their marks are 1 for each digest and each path that was loaded.
_CONTENT = "reservoir/backfill/content/{}"
_PATH = "reservoir/backfill/path/{}"


def backfill(
    project: Project,
    inputs: Sequence[Input],
    table: str,
    *,
    append: bool = False,
    on_rows: OnRows = lambda count: None,
) -> Backfilled:
    """Store the inputs that the table lacks, all in one commit or not at all. No position moves."""
    digests = [source.digest() for source in inputs]
    while True:
        topic_name, topic = find_topic(project, table)
        with suppress(Superseded):
            filling = Filling(project, table, topic_name, topic, on_rows)
            if not (filling.before or topic):
                filling.result.notes.append(f"The new table waits for a topic named {topic_name}.")
            _fill(filling, list(zip(inputs, digests, strict=True)), append)
            return filling.result


def _fill(filling: Filling, inputs: list[tuple[Input, str]], append: bool) -> None:
    result, stored = filling.result, all_marks(filling.before) if filling.before else {}
    new = {digest: source for source, digest in reversed(inputs) if _CONTENT.format(digest) not in stored}
    result.inputs, result.already_loaded = len(new), len(inputs) - len(new)
    for source in () if append else new.values():
        if _PATH.format(source.name) in stored:
            raise ReservoirError(
                f"{source.name} has changed since it was loaded into {result.table}. Add --append to keep both, "
                "after `reservoir table delete` if its earlier rows must go. Nothing was written."
            )
    marks: dict[str, int] = {}
    for digest, source in reversed(new.items()):
        first = stored.get(HISTORY_ROWS, 0) + result.rows
        for rows in filling.converter.convert(source.name, source.batches(filling.converter.known)):
            filling.add(placed(rows, 0, offsets_of(rows) + first), HISTORY)
        if source.digest() != digest:
            raise ReservoirError(f"{source.name} changed while it was read. Load it again once it is whole.")
        marks |= {_CONTENT.format(digest): 1, _PATH.format(source.name): 1}
    if new:
        result.revised = bool(result.rows)
        marks[HISTORY_ROWS] = stored.get(HISTORY_ROWS, 0) + result.rows
        sources = [Node(getattr(source, "kind", "file"), source.name) for source in new.values()]
        filling.commit(filling.stage(), {}, marks, sources)
