"""What the names in grants stand for at one moment."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property, lru_cache
from pathlib import Path

from reservoir.access.principal import TOKEN_HOLDER
from reservoir.access.terms import is_guard
from reservoir.catalog import view_files
from reservoir.errors import StackStopped
from reservoir.jobs.sql_text import parser_rows
from reservoir.lake.snapshot import Snapshot
from reservoir.naming import CURRENT, REJECTS, is_table_name, topic_of
from reservoir.project import Project
from reservoir.query import scans
from reservoir.query.connecting import connect
from reservoir.query.relations import Relations
from reservoir.query.showing import own_rows, select_list
from reservoir.query.sql import name, text
from reservoir.query.time_travel import split_at
from reservoir.views import AS_OF, provider_of

VIEW = "view"  # the identity of every view: only administrators can change one
Types = Mapping[str, str]  # DuckDB's, by column


class Resources:
    """With `committed`, it never contacts Kafka, and so knows no topic that has no table yet."""

    def __init__(self, project: Project, committed: bool) -> None:
        self.project, self.committed = project, committed
        self._heads: dict[str, Snapshot | None] = {}
        self._types: dict[str, Types] = {}

    @cached_property
    def relations(self) -> Relations:
        """Unguarded: it holds every row."""
        return Relations(self.project, connect(self.project, TOKEN_HOLDER), self.committed, prune=True)

    @cached_property
    def views(self) -> Mapping[str, Path]:
        return view_files(self.project)

    def head(self, table: str) -> Snapshot | None:
        """Of a table that holds rows of its own, and not a materialised view's."""
        if table not in self._heads:
            head = (
                self.project.lake.table(table).snapshot()
                if is_table_name(table) and not table.endswith(REJECTS)
                else None
            )
            self._heads[table] = None if head and head.facts.is_view else head
        return self._heads[table]

    def is_view(self, label: str) -> bool:
        return not self.head(label) and bool(label in self.views or provider_of(self.project, label))

    def current_of(self, label: str) -> str | None:
        """The table whose latest rows `label` names, if it does."""
        if (
            is_table_name(label)
            and label.endswith(CURRENT)
            and not (self.head(label) or self.is_view(label) or self._topic(label))
        ):
            return label.removesuffix(CURRENT)
        return None

    def identity(self, resource: str) -> str | None:
        """Text that changes when a table is deleted and made anew. None if there is no such thing."""
        if is_guard(resource):
            return ""
        if head := self.head(resource):
            return head.facts.topic_ids[0] if head.facts.topic and head.facts.topic_ids else head.table_id
        if self.is_view(resource):
            return VIEW
        if table := self.current_of(resource):
            return (found := self.identity(table)) and found + CURRENT
        return self._topic(resource)

    def identities(self, resource: str) -> Iterator[str]:
        """Each identity that it has had: a backfilled table and its topic become one, whichever came first."""
        if (found := self.identity(resource)) is not None:
            yield found
        if (head := self.head(resource)) and head.facts.topic:
            yield head.table_id
            if not head.facts.topic_ids and (topic := self._topic(resource)):
                yield topic
        elif table := self.current_of(resource):
            yield from (each + CURRENT for each in self.identities(table))

    def types(self, label: str) -> Types:
        if label not in self._types:
            if reading := self.relations.reading(label):
                shown = f"SELECT {select_list(reading.shown)} FROM ({scans.no_rows(reading.columns)})"
                self._types[label] = _described(own_rows(reading.shown, shown))
            else:
                self.relations.override_built_ins(label)
                rows = self.relations.binding(
                    lambda: self.relations.database.sql(f"FROM {self.source(label)}")
                )
                self._types[label] = dict(zip(rows.columns, map(str, rows.types), strict=True))
        return self._types[label]

    def source(self, label: str) -> str:
        """What follows FROM. A view that takes a time is named `NAME@TIME`."""
        plain, _, moment = split_at(label)
        if self.takes_time(plain):
            return f"{name(plain)}({f'TIMESTAMPTZ {text(moment.upper())}' if moment else 'now()'})"
        return name(label)

    def takes_time(self, label: str) -> bool:
        if not label.endswith(AS_OF) or label in self.views or not self.is_view(label):
            return False
        return self.relations.takes_time(label)

    def _topic(self, table: str) -> str | None:
        """The id of the topic whose table this will be."""
        if self.committed or not is_table_name(table):
            return None
        with suppress(StackStopped):
            self.project.kafka_config()  # a stopped stack is found before the Kafka client is loaded
            cluster = self.project.tails.cluster()
            if topic := topic_of(self.project.settings, table, cluster.topic_names()):
                return found.id if (found := cluster.describe(topic)) else None
        return None


@lru_cache(256)
def _described(select: str) -> Types:
    return {column: kind for column, kind, *_ in parser_rows(f"DESCRIBE {select}")}
