"""What commands do to connectors. Whatever can wait for Kafka works with the stack down."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from reservoir.errors import ReservoirError, Unavailable
from reservoir.lineage import Node, forget
from reservoir.project import Project
from reservoir_connectors.catalog import Catalog, Listing
from reservoir_connectors.cluster.control import Control, must_free
from reservoir_connectors.cluster.entries import Entry, Target
from reservoir_connectors.cluster.host import Host
from reservoir_connectors.cluster.overview import Overview
from reservoir_connectors.cluster.store import Store
from reservoir_connectors.configs import Config, parse_config, read_config


@contextmanager
def controlling(project: Project, name: str = "") -> Iterator[Control]:
    """Needs Kafka. This host's wishes, and its file of that connector, are stored first."""
    with closing(Store(project.cluster())) as store:
        Host(project).settle(store, name.__eq__)
        yield Control(project, store)


def add(project: Project, file: Path) -> Listing:
    return _add(project, read_config(file, project.root), lambda catalog: catalog.add(file))


def add_keys(project: Project, keys: dict[str, str]) -> Listing:
    """As `add`, for a config that is in no file yet. Raises `BadKeys` with every fault."""
    config = parse_config(keys, project.root)
    Entry().defined(keys, config)
    return _add(project, config, lambda catalog: catalog.write({**keys, "name": config.name}))


def _add(project: Project, config: Config, file: Callable[[Catalog], Listing]) -> Listing:
    host = Host(project)
    entry = host.mirror().entries.get(config.name)
    is_unfiled = entry and entry.exists and not entry.has_file
    if entry and is_unfiled and parse_config(entry.keys, project.root) != config:
        raise ReservoirError(
            f"Cannot add connector {config.name}: one of that name was made over REST, with other settings. "
            "Remove that one, or give the new connector another name."
        )
    listing = file(host.catalog)
    if entry and not entry.keys:
        host.wish(listing.name, "add")
    return listing


def aim(overview: Overview, name: str, target: Target) -> None:
    """Unless the target is `running`, return when the connector's tasks have ended."""
    overview.find(name)
    Host(overview.project).wish(name, target)
    if _can_write(overview):
        with controlling(overview.project, name) as control:
            if target != "running":
                control.await_end(name)


def removal(overview: Overview, name: str) -> str:
    """What `remove` would do, to follow the words `This would`."""
    entry, listing = _removable(overview, name), overview.listings.get(name)
    gone = f"delete {listing.path}" if listing else f"remove connector {name}"
    if must_free(entry):
        return (
            f"{gone}, and free what it holds on other servers, such as a replication slot. "
            "Its positions go too if they depend on that. Its topics stay"
        )
    return f"{gone}, and keep its topic and positions"


def remove(overview: Overview, name: str) -> str | None:
    """Returns why the connector's positions were cleared, if they were."""
    entry, listing, host = _removable(overview, name), overview.listings.get(name), Host(overview.project)
    if (entry.keys or entry.unfreed) and _can_write(overview):
        with controlling(overview.project, name) as control:
            try:
                return control.remove(name)
            finally:
                if listing and not control.store.entries().get(name, Entry()).keys:
                    listing.path.unlink(missing_ok=True)
                    host.settle(control.store, name.__eq__)
                host.reflect(control.store.view())
    if must_free(entry) and overview.outage:
        raise Unavailable(
            f"Nothing was removed: connector {name} holds something on another server, and its positions "
            f"in Kafka must go with that. {overview.outage}"
        )
    if listing:
        listing.path.unlink(missing_ok=True)
    host.wish(name, "remove")
    with suppress(ReservoirError):
        forget(overview.project, Node("connector", name))
    return None


def _removable(overview: Overview, name: str) -> Entry:
    """One whose file has gone may still hold something elsewhere."""
    entry = overview.view.entries.get(name, Entry())
    return entry if entry.keys or entry.unfreed else overview.find(name)


def _can_write(overview: Overview) -> bool:
    return not overview.outage and not overview.project.settings.kafka.read_only
