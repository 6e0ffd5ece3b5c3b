"""`vault build`: brings each materialised entity's table up to what its sources have stored."""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from functools import partial
from typing import Literal

import pyarrow.compute as pc

from reservoir.access.principal import OWNER
from reservoir.erasure.rewriters import rewriting
from reservoir.errors import ReservoirError, suggestion
from reservoir.lake.table import Commit, Superseded
from reservoir.lineage import Node, record_all
from reservoir.project import Project
from reservoir.query.engine import is_spark
from reservoir.words import ModelError
from reservoir_datavault import derived, derived_increments, increments
from reservoir_datavault.changes import change_of
from reservoir_datavault.definitions import definition
from reservoir_datavault.loader import load_model
from reservoir_datavault.model import Derived, Entity, Reference, Satellite
from reservoir_datavault.progress import BUILDS, Progress
from reservoir_datavault.sessions import Sessions
from reservoir_datavault.stored import Stored
from reservoir_datavault.tables import News
from reservoir_datavault.vault import Standing, Vault, open_vault, raw_inputs
from reservoir_datavault.writing import stage

Action = Literal["built", "rebuilt", "updated", "unchanged", "waiting", "needs --rebuild"]
_ATTEMPTS = 10
_AT_ONCE = 2  # much of a build runs on one core, or waits for the disk
_GROWTH, _SLACK = 4, 100_000  # a table that retracts whole keys is written afresh once it has grown so much


@dataclass(frozen=True)
class Built:
    entity: str
    action: Action
    source_rows: int = 0  # that were read
    rows_written: int = 0  # versions, repeats that a late event could revive, and retractions
    why: list[str] = field(default_factory=list)


def materialised(project: Project, names: Sequence[str] = ()) -> list[Entity]:
    """The entities that the model materialises; only those whose views are named, if any are."""
    entities = {view: entity for view, entity in load_model(project).entities.items() if entity.materialize}
    for view in names:
        if view not in entities:
            hint = suggestion(view, entities) or " Name its view, and give it `materialize: true`."
            raise ReservoirError(f"The model materialises nothing named {view}.{hint}")
    return [entity for view, entity in entities.items() if view in names or not names]


def build(
    project: Project, names: Sequence[str] = (), *, rebuild: bool = False, engine: str = "duckdb"
) -> Iterator[Built]:
    """Build these entities, or all. Each is one commit, which lands whole, once, or not at all.

    A table whose history the model would now alter is left as it is, unless `rebuild` is given. That also
    rewrites the entities in `names` whatever their state. Either engine goes on from the other's builds.
    """
    if on_spark := is_spark(engine):
        from reservoir.spark.engine import for_spark
        from reservoir.spark.session import interrupt

        project = for_spark(project)
    entities, sessions = materialised(project, names), Sessions(project, OWNER)
    one = partial(_built, sessions, rebuild=rebuild, afresh=rebuild and bool(names), on_spark=on_spark)
    with ThreadPoolExecutor(_AT_ONCE) as threads:
        for is_derived in (False, True):  # those read the others' tables
            wave = [entity for entity in entities if isinstance(entity, Derived) == is_derived]
            # Satellites come last in a model and take longest, so they start first.
            jobs = [threads.submit(one, entity) for entity in reversed(wave)]
            try:
                yield from (job.result() for job in reversed(jobs))
            except KeyboardInterrupt:
                threads.shutdown(wait=False, cancel_futures=True)
                while wait([job for job in jobs if job.running()], timeout=0.1).not_done:
                    sessions.interrupt()
                    if on_spark:
                        interrupt()
                raise


def _built(sessions: Sessions, entity: Entity, *, rebuild: bool, afresh: bool, on_spark: bool) -> Built:
    for attempts_left in reversed(range(_ATTEMPTS)):
        with rewriting(sessions.project), sessions.vault(committed=True) as vault:
            try:
                # Its table is opened before any source, which is then at least as far as it has read.
                return _Build(vault, entity, on_spark).run(rebuild, afresh)
            except ModelError:
                return _waiting(vault.relations.project, entity)
            except Superseded as error:  # a rival has done some or all of the work
                if not attempts_left:
                    raise ReservoirError(f"{error} Leave it to the other builds, or try again.") from None
    raise AssertionError


def _waiting(project: Project, entity: Entity) -> Built:
    with open_vault(project, OWNER) as vault:
        vault.recipe(entity)  # raises too, unless Kafka has what the files lack
    return Built(entity.view, "waiting", why=["its sources have not stored their first rows yet"])


class _Build:
    def __init__(self, vault: Vault, entity: Entity, on_spark: bool) -> None:
        self.vault, self.entity, self.on_spark = vault, entity, on_spark
        self.table = vault.relations.project.lake.table(entity.view)
        head = self.table.snapshot()
        if head and not head.facts.is_view:
            raise ReservoirError(
                f"Table {entity.view} is written by {head.facts.writer}, so the vault cannot use that name. "
                f"Rename `{entity.name}` at {entity.name.place}."
            )
        self.stored = Stored.of(head)
        self.number = self.stored.progress.builds + 1 if self.stored else 1
        self.definition = definition(vault.model, entity)

    def run(self, rebuild: bool, afresh: bool) -> Built:
        standing = self.vault.standing_of(self.entity, self.stored)
        if self.stored is None:
            return self._full("built", [])
        if self.stored.progress.definition != self.definition:
            change = change_of(self.vault, self.entity, self.stored)
            if change.alters_history and not rebuild:
                return Built(self.entity.view, "needs --rebuild", why=change.lines)
            return self._full("rebuilt", change.lines)
        if afresh or standing is None:
            return self._full(
                "rebuilt", [] if afresh else ["a source's earlier rows or its columns have changed"]
            )
        if standing.behind:
            return self._full("rebuilt", []) if self._is_bloated(self.stored) else self._increment(standing)
        return Built(self.entity.view, "unchanged")

    def _full(self, action: Action, why: list[str]) -> Built:
        vault, entity = self.vault, self.entity
        sources = sorted({str(source.table) for raw in raw_inputs(entity) for source in raw.sources})
        news = {table: vault.tables.everything(table) for table in sources}
        if isinstance(entity, Derived):
            sql = derived_increments.first_rows(entity, derived.content(entity, vault.rows), self.number)
        else:
            sql = vault.first_rows(entity, spread=self.on_spark)
        nodes = [Node("table", table) for table in sources]
        record_all(vault.relations.project, nodes, Node("table", entity.view))
        return self._commit(sql, news, action, why)

    def _increment(self, standing: Standing) -> Built:
        vault, entity = self.vault, self.entity
        if isinstance(entity, Derived):
            sql = derived_increments.appended_rows(entity, *vault.redone(entity, standing), self.number)
        else:
            new = vault.events_in(entity, standing.new_rows)
            sql = increments.appended_rows(vault.shape(entity), standing.stored.rows(vault.relations), new)
        return self._commit(sql, standing.news, "updated", [])

    def _commit(self, sql: str, news: Mapping[str, News], action: Action, why: list[str]) -> Built:
        entity, before = self.entity, self.stored
        sorted_by = (
            entity.hk if isinstance(entity, Derived) else self.vault.shape(entity).sorted_by.strip('"')
        )
        digest = "hashdiff" if isinstance(entity, Satellite | Reference) else entity.hk
        staged = stage(self.table, sorted_by, digest, self.vault.relations, sql, self.on_spark)
        appends = before is not None and action == "updated"
        progress = Progress(
            self.number,
            self.definition,
            self.vault.recipe(entity),
            before.progress.first_rows if before and appends else staged.rows,
            staged.columns,
            {table: each.reached for table, each in news.items()},
        )
        read = sum(each.count for each in news.values())
        self.table.commit(
            Commit(
                (before or staged).head.table_id,
                {BUILDS: before.progress.builds if before else None},
                progress.marks(before.marks if before else {}),
                staged.files,
                before.head.paths if before and not appends and len(before.head.files) else [],
                f"{action} from {read:,} source rows",
            )
        )
        return Built(entity.view, action, read, staged.rows, why)

    def _is_bloated(self, stored: Stored) -> bool:
        if not (isinstance(self.entity, Derived) and len(stored.head.files)):
            return False
        rows: int = pc.sum(stored.head.files["num_records"]).as_py()
        return rows > _GROWTH * stored.progress.first_rows + _SLACK
