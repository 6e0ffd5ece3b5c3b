"""What a signed-in user may see of connectors and do to them. It is all for administrators."""

from dataclasses import dataclass

from reservoir.access import audit
from reservoir.access.principal import Principal, require_admin
from reservoir.errors import NotFound
from reservoir.project import Project
from reservoir_connectors import hiding
from reservoir_connectors.cluster import local
from reservoir_connectors.cluster.entries import Target
from reservoir_connectors.cluster.overview import Overview, Status


@dataclass(frozen=True)
class Described:
    status: Status
    kind: str  # empty while its file is invalid
    is_sink: bool
    keys: dict[str, str]  # with secrets hidden


@dataclass(frozen=True)
class Connectors:
    by_name: dict[str, Described]
    outage: str | None  # why this is only what the host last saw

    def named(self, name: str) -> Described:
        if name not in self.by_name:
            raise NotFound(f"There is no connector named {name}. It may have been removed.")
        return self.by_name[name]


def list_connectors(project: Project, by: Principal) -> Connectors:
    overview, found = _overview(project, by), {}
    for name in overview.names():
        entry = overview.find(name)
        found[name] = Described(overview.measured(name), entry.kind, entry.is_sink, hiding.masked(entry.keys))
    return Connectors(found, str(overview.outage) if overview.outage else None)


def add_connector(project: Project, by: Principal, keys: dict[str, str]) -> str:
    """Write a valid config into `connectors/`, and return the connector's name."""
    require_admin(by, "add connectors")
    name = local.add_keys(project, keys).name
    audit.record(project, by, "add connector", f"connector:{name}")
    return name


def aim_connector(project: Project, by: Principal, name: str, target: Target) -> None:
    local.aim(_overview(project, by), name, target)
    audit.record(project, by, "change connector", f"connector:{name}", target)


def removal_of(project: Project, by: Principal, name: str) -> str:
    return f"This will {local.removal(_overview(project, by), name)}."


def remove_connector(project: Project, by: Principal, name: str) -> None:
    local.remove(_overview(project, by), name)
    audit.record(project, by, "remove connector", f"connector:{name}")


def _overview(project: Project, by: Principal) -> Overview:
    require_admin(by, "manage connectors")
    return Overview.take(project)
