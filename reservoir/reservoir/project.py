"""A project: a folder with `reservoir.toml`, and the way to its broker, registry and lake."""

import os
import warnings
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from reservoir.access.principal import OWNER
from reservoir.errors import ReservoirError, StackStopped
from reservoir.settings import Settings, read_settings
from reservoir.state import USERNAME, LocalState
from reservoir.versions import check_data_folder

if TYPE_CHECKING:
    import pyarrow as pa

    from reservoir.kafka.cluster import Cluster
    from reservoir.lake.lake import Lake
    from reservoir.query.tail import Tails
    from reservoir.registry.client import Registry

SETTINGS_FILE = "reservoir.toml"
RESTORING = "restoring"  # a file in `data/`, from the first change of a restore to its last
_KAFKA_SYNONYMS = {
    "sasl.mechanisms": "sasl.mechanism"
}  # librdkafka takes both, but other clients read this too


class Project:
    def __init__(self, root: Path, settings: Settings) -> None:
        self.root = root
        self.settings = settings
        self.name = settings.project.name
        self.state = LocalState(root / "data")

    def address(self, service: str) -> str:
        """The `host:port` of one of this project's running services."""
        if address := self.state.address(service):
            return address
        raise StackStopped(service)

    def kafka_config(self) -> dict[str, str | int | float | bool]:
        """What any Kafka client needs to reach the project's cluster."""
        kafka = self.settings.kafka
        if kafka.bootstrap_servers is None:
            return {
                "bootstrap.servers": self.address("kafka"),
                "security.protocol": "SASL_PLAINTEXT",
                "sasl.mechanism": "PLAIN",
                "sasl.username": USERNAME,
                "sasl.password": self.state.secrets().kafka_password,
            }
        named = {
            "bootstrap.servers": kafka.bootstrap_servers,
            "security.protocol": kafka.security_protocol,
            "sasl.mechanism": kafka.sasl_mechanism,
            "sasl.username": kafka.sasl_username,
            "sasl.password": kafka.sasl_password,
        }
        client = {_KAFKA_SYNONYMS.get(key, key): value for key, value in kafka.client.items()}
        return client | {key: value for key, value in named.items() if value}

    def registry_url(self) -> str:
        """The registry's URL. That of the built-in one holds its credentials."""
        return self._registry_urls()[0]

    def _registry_urls(self) -> list[str]:
        """One for each copy that is ready just now."""
        if self.settings.registry.url:
            return [self.settings.registry.url]
        if not (addresses := self.state.addresses("registry")):
            raise StackStopped("registry")
        return [f"http://{USERNAME}:{self.state.secrets().token}@{address}" for address in addresses]

    def lake_uri(self) -> str:
        uri = self.settings.lake.uri.removeprefix("file://")
        return uri.rstrip("/") if "://" in uri else str(self.root / at_home(uri))

    def cluster(self) -> "Cluster":
        from reservoir.kafka.cluster import Cluster

        return Cluster(self.kafka_config(), self.name, read_only=self.settings.kafka.read_only)

    @cached_property
    def registry(self) -> "Registry":
        from reservoir.registry.client import Registry

        settings = self.settings
        return Registry(
            lambda: ",".join(self._registry_urls()), settings.registry.client, settings.kafka.read_only
        )

    @cached_property
    def lake(self) -> "Lake":
        from reservoir.lake.lake import Lake
        from reservoir.lake.storage import Folder

        self.state.folder()  # the default lake lies inside, where only the owner can read it
        return Lake(Folder(self.lake_uri(), self.settings.lake.options))

    @cached_property
    def tails(self) -> "Tails":
        from reservoir.query.tail import Tails

        return Tails(self)

    def sql(self, sql: str, *, committed: bool = False, engine: str = "duckdb") -> "pa.Table":
        """Run one statement over tables, tails and views. `committed` leaves the tails out."""
        from reservoir.query.engine import run_query

        with run_query(self, sql, OWNER, committed=committed, engine=engine) as result:
            for note in result.notes:
                warnings.warn(note, stacklevel=2)
            return result.arrow()

    def search(
        self, text: str = "", *, limit: int = 10, offset: int = 0, **filters: str | Sequence[str]
    ) -> Any:
        """The marketplace's `.hits`, `.total` and `.facets`. Each filter is a facet, such as `kind="table"`."""
        return self._marketplace("search", text, filters=filters, limit=limit, offset=offset)

    def show(self, id: str) -> Any:
        """All that the marketplace knows of the hit with this id."""
        return self._marketplace("show", id)

    def _marketplace(self, function: str, *arguments: Any, **options: Any) -> Any:
        from reservoir.plugins import plugins

        return plugins("marketplace")[function].load()(self, OWNER, *arguments, **options)


def at_home(path: str | os.PathLike[str]) -> Path:
    """Expand `~` as a shell does: a name such as `~draft.csv`, which is no user's, stays as it is."""
    return Path(os.path.expanduser(path))  # noqa: PTH111 (pathlib raises for such a name)


def open_project(path: str | os.PathLike[str] = ".") -> Project:
    root = at_home(path).resolve()
    if not (root / SETTINGS_FILE).is_file():
        from reservoir.inside import GATEWAY, SandboxedProject

        if os.access(GATEWAY, os.F_OK):
            return SandboxedProject()
        raise ReservoirError(
            f"{root} is not a project: it has no {SETTINGS_FILE}. "
            "Create one with `reservoir init`, or name one with `--project DIR`."
        )
    check_data_folder(root / "data")
    if (root / "data" / RESTORING).exists():
        raise ReservoirError(
            f"A restore into {root} has not finished, so connectors could repeat records. Wait for it, or run "
            "the same `reservoir restore` again, with --yes."
        )
    return Project(root, settings_in(root))


def settings_in(root: Path, file: Path | None = None) -> Settings:
    """From `file` if given, as though it were the project's."""
    environment = _without_own_stack(os.environ, LocalState(root / "data"))
    return read_settings(file or root / SETTINGS_FILE, environment, root)


def _without_own_stack(environment: Mapping[str, str], state: LocalState) -> Mapping[str, str]:
    """Exporting what `reservoir env` printed must not turn our own services into outside ones."""
    own: list[str] = []
    if secrets := state.saved_secrets():
        if environment.get("RESERVOIR_KAFKA_SASL_PASSWORD") == secrets.kafka_password:
            own.append("RESERVOIR_KAFKA_")
        if secrets.token in environment.get("RESERVOIR_REGISTRY_URL", ""):
            own.append("RESERVOIR_REGISTRY_URL")
    return {name: value for name, value in environment.items() if not name.startswith(tuple(own))}
