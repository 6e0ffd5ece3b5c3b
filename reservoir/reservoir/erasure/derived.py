"""Erases purged rows from the tables that were made from theirs: by recomputing those, or else by key."""

from collections.abc import Iterator, Mapping, Set
from dataclasses import dataclass
from functools import partial
from typing import Literal, Protocol

import pyarrow as pa

from reservoir.erasure.beyond import edges_with_topics
from reservoir.erasure.excluding import key_digests
from reservoir.erasure.live_rows import remove_rejects, remove_rows, store_tail
from reservoir.erasure.old_versions import cut_from_history, drop_history
from reservoir.erasure.rewriters import outwait_rewriters
from reservoir.erasure.table_files import Files, Mask, Test, live_paths, places
from reservoir.erasure.traces import RAW_KEYS, KeyTest, Traces, among, mentioning
from reservoir.errors import ReservoirError
from reservoir.jobs.streaming.tables import side_name
from reservoir.lake.rows import POSITION
from reservoir.lake.snapshot import Snapshot
from reservoir.lineage import Node, leading_from
from reservoir.naming import CURRENT, REJECTS
from reservoir.plugins import plugins
from reservoir.project import Project
from reservoir.upkeep.following import Follower, follow, followers
from reservoir.views import provider_of

How = Literal["recomputed", "by key", "by key, then recomputed", "not reached"]
_KEPT_POSITION = ["_at_epoch", "_at_partition", "_at_offset"]  # in a flow's copy of its source's rows


class Flows(Protocol):
    """The entry point `reservoir.erasure: flows`."""

    def renames(self, project: Project, table: str) -> Mapping[str, Set[str]]:
        """The fields that flows make of a table's columns, by column. All is in lower case."""
        ...

    def run_again(self, project: Project, job: str) -> bool:
        """Run the flow whose job this is, or raise. False if there is none."""
        ...


@dataclass
class Derived:
    table: str
    writer: str
    how: How
    rows: int = 0  # that are deleted by key
    left: str | None = None  # what stays, and the remedy


class Family:
    """The tables that were made from one, directly or not."""

    def __init__(self, project: Project, table: str, traces: Traces) -> None:
        self._project, self._table, self._traces = project, table, traces
        self._edges = edges_with_topics(project)
        self._flows: Flows = plugins("erasure")["flows"].load()
        self._renames = self._flows.renames(project, table)
        self._planned = {each.table: each for each in self._followers()}
        self.names = list(self._planned)
        self._by_key = [
            name for name, each in self._planned.items() if each.remedy and not self._is_view(name)
        ]

    def preview(self) -> list[Derived]:
        found = []
        for name, planned in self._planned.items():
            head = self._project.lake.existing(name)
            if name in self._by_key:
                rows = len(places(head, live_paths(head), self._test(head)))
                how: How = "by key, then recomputed" if _is_flows(head) else "by key"
                found.append(Derived(name, planned.writer, how, rows))
            else:
                found.append(Derived(name, planned.writer, "recomputed"))
        return found

    def erase(self) -> list[Derived]:
        """Call once the rows have left their own table. It is harmless to repeat."""
        project = self._project
        found = {name: Derived(name, each.writer, "recomputed") for name, each in self._planned.items()}
        for name in self._by_key:
            self._delete_by_key(found[name])
        outwait_rewriters(project)
        self._recompute(found)
        outwait_rewriters(project)
        for each in found.values():
            self._erase_history(each)
            each.left = self._mentions(each.table) or each.left
        return list(found.values())

    def _followers(self) -> Iterator[Follower]:
        after = {edge.target for edge in leading_from(self._edges, Node("table", self._table))}
        heads = list(
            filter(None, (self._project.lake.table(name).snapshot() for name in self._project.lake.names()))
        )
        # Nothing recomputes the topics that jobs write, nor the records that streaming jobs set aside.
        streamed = [
            Follower(head.name, head.facts.writer, "needs you", "It is fed by a stream.")
            for head in heads
            if (head.facts.topic and Node("table", head.name) in after)
            or (
                Node("job", job := head.facts.job or "") in after and head.name.startswith(side_name(job, ""))
            )
        ]
        for source in (reached := [self._table]):  # it grows meanwhile
            for each in (*followers(self._project, source), *streamed):
                if each.table not in reached:
                    reached.append(each.table)
                    yield each

    def _delete_by_key(self, each: Derived) -> None:
        project, name = self._project, each.table
        store_tail(project, name)
        each.how, each.rows = (
            "by key",
            each.rows + remove_rows(project, name, self._test(project.lake.existing(name))),
        )
        remove_rejects(project, name, reject_test(self._traces), "purged")
        each.left = "Rows that bear none of their keys stay, such as totals that counted them."

    def _recompute(self, found: Mapping[str, Derived]) -> None:
        project = self._project
        self._follow(self._table, found)  # a flow may read what this recomputes
        for job in dict.fromkeys(
            filter(None, (project.lake.existing(name).facts.job for name in self._by_key))
        ):
            ours = [each for each in found.values() if each.writer == f"job {job}"]
            try:
                if self._is_touched(ours) and self._flows.run_again(project, job):
                    for each in ours:
                        each.how, each.left = "by key, then recomputed", None
            except ReservoirError as error:
                for each in ours:
                    each.left = f"{each.left} Its flow was not run again: {error}"
        for name in self._by_key:
            self._follow(name, found)
        for each in found.values():
            if self._is_view(each.table):
                self._refresh(each)

    def _follow(self, source: str, found: Mapping[str, Derived]) -> None:
        for outcome in follow(self._project, source):
            each = found.get(outcome.table)
            if each and outcome.remedy and each.how == "recomputed" and not self._is_view(each.table):
                self._delete_by_key(each)
                each.left = f"{each.left} It was not recomputed: {outcome.remedy}"

    def _refresh(self, each: Derived) -> None:
        try:
            if not (views := provider_of(self._project, each.table)):
                raise ReservoirError(self._planned[each.table].remedy)
            views.refresh(self._project, each.table)
        except ReservoirError as error:
            each.how, each.left = "not reached", f"{error} Then purge again."

    def _erase_history(self, each: Derived) -> None:
        project, table = self._project, self._project.lake.table(each.table)
        head = project.lake.existing(each.table)
        if each.how == "by key":
            cut_from_history(project, table, self._test(head))
        elif head.facts.is_view or self._is_touched([each]):
            drop_history(project, table)
        if (rejects := project.lake.table(each.table + REJECTS)).snapshot():
            cut_from_history(project, rejects, reject_test(self._traces))

    def _is_touched(self, tables: list[Derived]) -> bool:
        """A purge that has found nothing anywhere, as after a typing error, must cost no history."""
        if self._traces.ranges or any(each.rows for each in tables):
            return True
        every = (Files.of(self._project.lake.table(each.table)) for each in tables)
        return any(len(places(files.head, files.old, self._test(files.head))) for files in every)

    def _mentions(self, name: str) -> str | None:
        files = Files.of(self._project.lake.table(name))
        test = partial(mentioning, values=self._traces.all_values())
        if not len(found := places(files.head, [*files.live, *files.old], test)):
            return None
        count = len(found.group_by(POSITION).aggregate([]))
        return (
            f"{count:,} row(s) in its versions hold a value that only the purged rows had, but may be somebody "
            f"else's, or come from another table. Look at them, and purge {name} or that table."
        )

    def _test(self, head: Snapshot) -> Test:
        stored = {column.name for column in head.facts.columns}
        if head.name.endswith("__rejected") and {"value", "reason"} <= stored:
            return reject_test(self._traces)
        writer = Node("job", head.facts.job) if head.facts.job else Node("topic", head.facts.topic or "")
        sources = {edge.source for edge in self._edges if edge.target == writer}
        others = {node for node in sources if node.name not in (self._table, *self.names)}
        is_flow = _is_flows(head)
        by_key = KeyTest(self._traces, self._renames if is_flow else {}, sole_source=not others)
        if not (is_flow and stored.issuperset(_KEPT_POSITION)):
            return by_key
        if any(head.name.endswith(f"_from_{node.name}") for node in others):
            return KeyTest(Traces(), {}, sole_source=False)  # these are another table's rows
        if not head.name.endswith((f"_from_{self._table}", f"_from_{self._table}{CURRENT}")):
            return by_key
        hold = self._traces.positions().hold
        return lambda rows: (
            by_key(rows)
            | hold(pa.table([rows[column].fill_null(-1) for column in _KEPT_POSITION], names=POSITION))
        )

    def _is_view(self, name: str) -> bool:
        return self._project.lake.existing(name).facts.is_view


def _is_flows(head: Snapshot) -> bool:
    return head.facts.writer.startswith("job flow_")


def reject_test(traces: Traces) -> Test:
    """Finds the records that have the key of purged rows, or whose bytes spell what identifies them."""
    keys, values = pa.array(traces.record_keys, pa.binary()), traces.telling()
    keys = pa.concat_arrays([keys, key_digests(keys)])  # as a table with `exclude` keeps them

    def test(rows: pa.Table) -> Mask:
        raw = [name for name in rows.column_names if name in ("value", *RAW_KEYS)]
        found = mentioning(rows.select(raw), values)
        for name in RAW_KEYS:
            if name in raw:
                found |= among(rows[name], keys)
        return found

    return test
