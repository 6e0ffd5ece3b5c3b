"""What one principal may read. Every answer about a table, a folder or a project comes from here."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace
from datetime import UTC, datetime
from functools import cached_property, partial

import duckdb
import msgspec
from sqlalchemy import select

from reservoir.access import origins
from reservoir.access.claims import claim_on
from reservoir.access.permits import ALL, Permit
from reservoir.access.principal import Principal
from reservoir.access.resources import Resources
from reservoir.access.terms import FOLDER, Grant, is_guard, resource_name
from reservoir.access.traces import sources_remain, traces_of
from reservoir.errors import ReservoirError, Unavailable
from reservoir.jobs.sql_text import sql_type
from reservoir.lake.columns import KEY_FIELDS, SYSTEM_NAMES
from reservoir.naming import REJECTS
from reservoir.project import Project
from reservoir.query.derived import is_change_capture
from reservoir.query.sql import name
from reservoir.store import tables
from reservoir.store.database import reading
from reservoir.views import provider_of

_POSITION = "row(_epoch, _partition, _offset)"


def rights_of(project: Project, principal: Principal, *, committed: bool = False) -> "Rights":
    """As they are now. Keep them for one request only, so that a revocation counts at once."""
    resources = Resources(project, committed)
    if principal.unlimited:
        return Rights(resources, True, {}, {})
    names, now = sorted(principal.grantees), datetime.now(UTC)
    held: dict[str, list[Grant]] = {}
    owned: dict[str, set[str]] = {}
    with reading(project) as store:
        for record in store.scalars(select(tables.grants.c.record).where(tables.grants.c.grantee.in_(names))):
            if (grant := msgspec.json.decode(record, type=Grant)).holds(now):
                held.setdefault(grant.resource, []).append(grant)
        for row in store.execute(select(tables.owners).where(tables.owners.c.owner.in_(names))):
            owned.setdefault(row.resource, set()).add(row.identity)
    return Rights(resources, False, held, owned, principal.sandbox)


class Rights:
    def __init__(
        self,
        resources: Resources,
        everything: bool,
        held: Mapping[str, list[Grant]],
        owned: Mapping[str, Collection[str]],
        sandbox: str | None = None,
    ) -> None:
        self.resources, self.everything = resources, everything
        self._held, self._owned, self._sandbox = held, owned, sandbox
        self._permits: dict[str, list[Permit]] = {}
        self._opened: dict[str, bool] = {}

    @cached_property
    def guards(self) -> frozenset[str]:
        """Each `folder:…` and `project:…` that they may read. It does not list what `everything` adds."""
        return frozenset(filter(is_guard, [*self._held, *self._owned]))

    @cached_property
    def folders(self) -> frozenset[str]:
        return frozenset(guard.removeprefix(FOLDER) for guard in self.guards if guard.startswith(FOLDER))

    @property
    def granted(self) -> frozenset[str]:
        """What their grants name, whether it still exists or not."""
        return frozenset(self._held)

    def keeps(self, earlier: "Rights") -> bool:
        """Whether they still have every grant and ownership that they had then."""
        return self.everything or (
            not earlier.everything
            and all(each in self._held.get(key, ()) for key, held in earlier._held.items() for each in held)
            and earlier._owned.keys() <= self._owned.keys()
        )

    @cached_property
    def owned(self) -> frozenset[str]:
        """What they were made an owner of. It does not list what `everything` adds."""
        return frozenset(filter(self.owns, self._owned))

    def owns(self, resource: str) -> bool:
        resource = resource_name(resource)
        if self.everything or not self._owned:
            return self.everything
        if resource in self._owned and any(
            each in self._owned[resource] for each in self.resources.identities(resource)
        ):
            return True
        return bool(table := self.resources.current_of(resource)) and self.owns(str(table))

    def reads(self, table: str) -> bool:
        """Whether they may read some of it."""
        return _unless_broken(lambda: bool(self.permits(table)) or self.opens(table))

    def whole(self, table: str) -> bool:
        """Whether they may read all that it holds now, keys and headers too."""
        return _unless_broken(
            lambda: any(
                permit is ALL or (permit.unrestricted and self._covers(permit, table))
                for permit in self.permits(table)
            )
        )

    def plain_columns(self, table: str, columns: Iterable[str]) -> list[str]:
        """Those of which they may see every row, unmasked."""
        return [column for column in columns if _unless_broken(partial(self._is_plain, table, column))]

    def names(self) -> list[str]:
        """The tables and views of which they may read some. A view among them may yet need a column they lack."""
        return sorted(filter(self.reads, {*self.resources.relations.names(), *self._held} - self.guards))

    def permits(self, table: str) -> list[Permit]:
        """What they may be given of a table or view, by grants on it or on what it comes from."""
        if self.everything or not (self._held or self._owned):
            return [ALL] * self.everything
        if table not in self._permits:
            self._permits[table] = []  # what depends on itself gives nothing
            try:
                self._permits[table] = [ALL] if self.owns(table) else self._granted(table)
            except ReservoirError:
                del self._permits[table]
                raise
        return self._permits[table]

    def past_permits(self, table: str) -> list[Permit]:
        """Earlier versions hold rows that were since changed or deleted, so they need an unrestricted grant."""
        if base := self.resources.current_of(table):
            return [each for each in self._of_current(base) if each.unrestricted]
        return [each for each in self.permits(table) if each.unrestricted]

    def opens(self, view: str) -> bool:
        """Whether a view of `views/` may be run for them, over what they may read of its tables."""
        if view not in self._opened:
            self._opened[view] = False
            named = self._named_by(view)
            self._opened[view] = bool(named and all(map(self.reads, named)))
        return self._opened[view]

    def reads_sources(self, job: str, by_column: bool = False) -> bool:
        """Whether they may read all that a job has ever read, or at least the columns that it has named."""
        read = origins.ever_read_by(self.resources.project, job)
        if not read or not sources_remain(self.resources, traces := traces_of(self.resources.project, job)):
            return False
        if not (by_column and traces) or any(trace.names is None for trace in traces):
            return all(map(self.whole, read))
        names = {name for trace in traces for name in trace.names or ()}
        return all(self.whole(table) or self._reads_named(table, names) for table in read)

    def _reads_named(self, table: str, names: Collection[str]) -> bool:
        """Only for a table that keeps its columns, or the job may have read one that has since gone."""
        head = self.resources.head(table)
        if not head or head.facts.job or all(permit.condition for permit in self.permits(table)):
            return False
        if head.facts.topic and self.resources.committed:  # the job may have named a column of the tail
            return False
        return all(
            self._is_plain(table, each) for each in self.resources.types(table) if each.lower() in names
        )

    def _granted(self, table: str) -> list[Permit]:
        own = [
            Permit(grant.types, grant.condition, grant.terms.masks, grant.terms.unrestricted)
            for grant in self._held.get(table, ())
            if grant.identity in self.resources.identities(table) and not is_guard(table)
        ]
        if base := self.resources.current_of(table):
            return [*own, *self._of_current(base)]
        return [ALL] if _unless_broken(lambda: self._reads_origins(table)) else own

    def _reads_origins(self, table: str) -> bool:
        project = self.resources.project
        read: Collection[str] | None
        if head := self.resources.head(table):
            job = head.facts.job
            return bool(job and (self._has_made(job, table) or self.reads_sources(job, by_column=True)))
        if table in self.resources.views:
            read = self._named_by(table)
        elif provider := provider_of(project, table):
            return all(
                self.whole(source) if columns is None else all(self._is_plain(source, c) for c in columns)
                for source, columns in provider.sources(self.resources.relations, table).items()
            )
        else:
            read = {table.removesuffix(REJECTS)} if table.endswith(REJECTS) else None
        return bool(read and all(map(self.whole, read)))

    def _has_made(self, job: str, table: str) -> bool:
        """A sandbox reads what its own job wrote, for as long as it reads what that was made from."""
        project = self.resources.project
        claim = claim_on(project, job) if self._sandbox else None
        if not claim or claim.sandbox != self._sandbox or table not in claim.tables:
            return False
        return all(
            map(self.reads, {node.name for node in origins.recorded_inputs(project, job)} - claim.tables)
        )

    def _named_by(self, view: str) -> frozenset[str] | None:
        path = self.resources.views.get(view)
        return origins.named_in(origins.view_sql(path)) if path and not self.resources.head(view) else None

    def _of_current(self, table: str) -> list[Permit]:
        """A table's permits apply once the latest rows are chosen, so that none brings an older row back."""
        if not (permits := self.permits(table)) or not (found := self.resources.relations.reading(table)):
            return []
        if not is_change_capture(found.columns):
            return permits
        return [each for permit in permits if (each := _unwrapped(permit, table))]

    def _covers(self, permit: Permit, table: str) -> bool:
        return all(permit.is_plain(column, kind) for column, kind in self.resources.types(table).items())

    def _is_plain(self, table: str, column: str) -> bool:
        if not (permits := self.permits(table)) or ALL in permits:
            return bool(permits)
        kind = self.resources.types(table).get(column)
        return kind is not None and any(permit.is_plain(column, kind) for permit in permits)


def _unwrapped(permit: Permit, table: str) -> Permit | None:
    """A permit on rows in Debezium's envelope, as one on the fields of `after`."""
    if permit.types is None:
        return permit
    if "after" not in permit.types or "after" in permit.masks:
        return None
    system = (*SYSTEM_NAMES, KEY_FIELDS)
    types = {
        f"{label}__field" if label.lower() in system else label: str(kind)
        for label, kind in sql_type(permit.types["after"]).children
    }
    types |= {column: kind for column, kind in permit.types.items() if column in system}
    rows = (
        permit.condition
        and f"{_POSITION} IN (SELECT {_POSITION} FROM {name(table)} WHERE {permit.condition})"
    )
    return replace(permit, types=types, condition=rows, masks=set(permit.masks).intersection(system))


def _unless_broken(answer: Callable[[], bool]) -> bool:
    """A broken view or model gives no rights, and hides nothing else."""
    try:
        return answer()
    except Unavailable:
        raise
    except (ReservoirError, duckdb.Error):
        return False
