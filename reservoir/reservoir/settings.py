"""The settings in `reservoir.toml`, with their overrides from the environment."""

import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin, get_type_hints

import msgspec
from msgspec import Meta, field

from reservoir.errors import ReservoirError, suggestion
from reservoir.providers import FROM_FILES, REFERENCE, fetch
from reservoir.start import Start
from reservoir.units import Bytes, Quantity, Seconds

Period = Literal["hour", "day", "month"]
Options = dict[str, str | int | float | bool]
_LISTS = ("topics", "oidc_admit")  # a variable gives them with commas
Port = Annotated[int, Meta(ge=0, le=65535)]


class Section(msgspec.Struct, frozen=True, kw_only=True):
    pass


class ProjectSettings(Section, frozen=True):
    name: Annotated[str, Meta(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]*$", max_length=100)]


class KafkaSettings(Section, frozen=True):
    bootstrap_servers: str | None = None
    read_only: bool = False
    dedicated: bool = False
    security_protocol: str | None = None
    sasl_mechanism: str | None = None
    sasl_username: str | None = None
    sasl_password: str | None = None
    client: Options = field(default_factory=dict)


class RegistrySettings(Section, frozen=True):
    url: str | None = None
    builtin: bool = False
    client: Options = field(default_factory=dict)


class LakeSettings(Section, frozen=True):
    uri: str = "data/lake"
    options: Options = field(default_factory=dict)
    history: Seconds = Seconds(7 * 86400)


class PersistSettings(Section, frozen=True):
    topics: list[str] | None = None
    commit_interval: Seconds = Seconds(30)
    workers: Annotated[int, Meta(ge=1)] = 1
    memory: Bytes = Bytes(512 * 2**20)
    session_timeout: Seconds = Seconds(6)


class ConnectSettings(Section, frozen=True):
    workers: Annotated[int, Meta(ge=1)] = 1


class QuerySettings(Section, frozen=True):
    max_tail: Annotated[int, Meta(ge=0)] = 5_000_000
    tail_memory: Bytes = Bytes(1024 * 2**20)
    cache: Bytes = Bytes(4 * 2**30)


class JobsSettings(Section, frozen=True):
    attempts: Annotated[int, Meta(ge=1)] = 10
    retry_pause: Seconds = Seconds(1)
    batch_rows: Annotated[int, Meta(ge=1)] = 65_536
    parallel: Annotated[int, Meta(ge=1)] = 8
    wait: Seconds = Seconds(3600)
    resume_within: Seconds = Seconds(3600)
    scheduled_runs: Annotated[int, Meta(ge=1)] = 8
    webhook: str | None = None


class SparkSettings(Section, frozen=True):
    master: str = "local[*]"
    remote: str | None = None
    partition_size: Bytes = Bytes(32 * 2**20)
    max_partitions: Annotated[int, Meta(ge=1)] = 200
    task_memory: Bytes = Bytes(2 * 2**30)
    options: Options = field(default_factory=dict)


class SearchSettings(Section, frozen=True):
    url: str | None = None


class ImpSettings(Section, frozen=True):
    folders: dict[str, str] = field(default_factory=dict)
    semantic: bool = True
    workers: Annotated[int, Meta(ge=1, le=64)] = 1
    model: str = "Xenova/all-MiniLM-L6-v2"


class AccessSettings(Section, frozen=True):
    query_time: Seconds = Seconds(30)
    long_query_time: Seconds = Seconds(300)
    query_memory: Bytes = Bytes(2**30)
    result_size: Bytes = Bytes(2**30)
    queries: Annotated[int, Meta(ge=1)] = 4
    audit_history: Seconds = Seconds(400 * 86400)
    session: Seconds = Seconds(12 * 3600)
    url: Annotated[str, Meta(pattern=r"^https?://[^/]+/?$")] | None = None
    webhook: Annotated[str, Meta(pattern=r"^https?://")] | None = None
    smtp: Annotated[str, Meta(pattern=r"^smtps?://([^/]*@)?[\w.-]+(:\d{1,5})?/?$")] | None = None
    mail_from: str = "reservoir@localhost"
    oidc_issuer: str | None = None
    oidc_client_id: str | None = None
    oidc_client_secret: str | None = None
    oidc_scope: str = "openid profile email"
    oidc_groups_claim: str = "groups"
    oidc_admit: list[str] = field(default_factory=list)


class SandboxSettings(Section, frozen=True):
    runtime: Literal["bubblewrap", "docker"] = "bubblewrap"
    image: str = "debian:stable-slim"
    job_time: Seconds = Seconds(6 * 3600)
    job_output: Bytes = Bytes(50 * 2**30)


class StoreSettings(Section, frozen=True):
    url: str | None = None


class ScalingSettings(Section, frozen=True):
    enabled: bool = True
    cpus: Annotated[float, Meta(gt=0)] | None = None
    drain_time: Seconds = Seconds(30)
    cool_down: Seconds = Seconds(120)


class MonitoringSettings(Section, frozen=True):
    stalled: Seconds = Seconds(900)
    reject_ratio: Annotated[float, Meta(ge=0, le=1)] = 0.01
    reject_window: Seconds = Seconds(900)
    expiry: Seconds = Seconds(86400)
    retained_wal: Bytes = Bytes(5 * 2**30)
    overdue: Seconds = Seconds(900)
    scraper: str | None = None


class StackSettings(Section, frozen=True):
    host: str = "127.0.0.1"
    advertised_host: str | None = None
    health_port: Port | None = None
    log_format: Literal["text", "json"] = "text"
    kafka_port: Port = 9092
    registry_port: Port = 8081
    connect_port: Port = 8083
    console_port: Port = 8080
    sql_port: Port = 5439
    sql_host: str | None = None
    sql_certificate: str | None = None
    sql_key: str | None = None
    kafka_heap: Bytes = Bytes(512 * 2**20)
    maven_repository: str | None = None


class TableSettings(Section, frozen=True):
    topic: str | None = None
    description: str | None = None
    event_time: str | None = None
    partition: Period = "month"
    start: Start = Start("earliest")
    lateness: Seconds = Seconds(3600)
    format: Literal["avro", "protobuf", "json_schema", "json"] | None = None
    columns: dict[str, str] = field(default_factory=dict)
    exclude: tuple[Annotated[str, Meta(min_length=1)], ...] = ()
    retain: Seconds | None = None
    freshness: Seconds | None = None


class Settings(Section, frozen=True):
    project: ProjectSettings
    kafka: KafkaSettings = KafkaSettings()
    registry: RegistrySettings = RegistrySettings()
    lake: LakeSettings = LakeSettings()
    connect: ConnectSettings = ConnectSettings()
    persist: PersistSettings = PersistSettings()
    query: QuerySettings = QuerySettings()
    jobs: JobsSettings = JobsSettings()
    spark: SparkSettings = SparkSettings()
    search: SearchSettings = SearchSettings()
    imp: ImpSettings = ImpSettings()
    access: AccessSettings = AccessSettings()
    sandbox: SandboxSettings = SandboxSettings()
    store: StoreSettings = StoreSettings()
    scaling: ScalingSettings = ScalingSettings()
    monitoring: MonitoringSettings = MonitoringSettings()
    stack: StackSettings = StackSettings()
    tables: dict[str, TableSettings] = field(default_factory=dict)

    @property
    def local_broker(self) -> bool:
        return self.kafka.bootstrap_servers is None

    @property
    def owns_cluster(self) -> bool:
        return self.local_broker or self.kafka.dedicated

    @property
    def builtin_registry(self) -> bool:
        return self.registry.url is None


def read_settings(path: Path, environment: Mapping[str, str], root: Path | None = None) -> Settings:
    try:
        written = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        _check_keys(written, Settings, "")
        _override(written, environment)
        settings = msgspec.convert(
            expand(written, environment, root or path.parent), Settings, strict=False, dec_hook=_parsed
        )
        _check_together(settings, written)
    except UnicodeDecodeError:
        raise ReservoirError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise ReservoirError(f"{path} is not valid TOML: {error}.") from None
    except ValueError as error:
        raise ReservoirError(f"Bad setting in {path}: {str(error).replace('`$.', '`')}") from None
    return settings


def _parsed(kind: type[Quantity | Start], written: object) -> Quantity | Start:
    return kind.parse(written)


def _check_keys(written: object, kind: Any, prefix: str) -> None:
    """Refuse unknown keys and choices. Other values are left to msgspec."""
    choices = [
        choice for part in (kind, *get_args(kind)) if get_origin(part) is Literal for choice in get_args(part)
    ]
    if choices and written not in choices and "${" not in str(written):
        raise ValueError(f"`{prefix.rstrip('.')}` is {written!r}, but must be one of {', '.join(choices)}.")
    if not isinstance(written, dict):
        return
    if get_origin(kind) is dict:
        for name, value in written.items():
            if kind == Options and isinstance(value, dict):
                dotted = f"{name}.{next(iter(value), '')}"
                raise ValueError(f'a key with dots in [{prefix.rstrip(".")}] needs quotes, as in "{dotted}".')
            _check_keys(value, get_args(kind)[1], f"{prefix}{name}.")
    elif isinstance(kind, type) and issubclass(kind, Section):
        known = get_type_hints(kind)
        for key, value in written.items():
            if key not in known:
                hint = suggestion(key, known) or f" The keys here are {', '.join(known)}."
                raise ValueError(f"`{prefix}{key}` is unknown.{hint}")
            _check_keys(value, known[key], f"{prefix}{key}.")


def _override(written: dict[str, Any], environment: Mapping[str, str]) -> None:
    sections = {name: kind for name, kind in get_type_hints(Settings).items() if name != "tables"}
    for variable, value in environment.items():
        match = re.fullmatch(r"RESERVOIR_([A-Z]+)_(\w+)", variable)
        if not match or (section := match[1].lower()) not in sections:
            continue
        key, known = match[2].lower(), sections[section].__struct_fields__
        if variable == "RESERVOIR_CONNECT_URL":  # `reservoir env` prints it for other programs
            continue
        if key not in known:
            hint = suggestion(variable, [f"RESERVOIR_{section}_{name}".upper() for name in known])
            raise ReservoirError(f"The environment variable {variable} names no setting.{hint}")
        if isinstance(values := written.setdefault(section, {}), dict):
            values[key] = [part.strip() for part in value.split(",")] if key in _LISTS else value


def expand(written: Any, environment: Mapping[str, str], root: Path | None = None) -> Any:
    """Replace each `${env:NAME}` with the variable's value and, given a `root`, each reference to a file too."""

    def value(reference: re.Match[str]) -> str:
        if reference[1] != "env" and not (root and reference[1] in FROM_FILES):
            return reference[0]
        try:
            return fetch(reference, root or Path(), environment)
        except ValueError as error:
            raise ValueError(f"it {error}") from None

    if isinstance(written, dict):
        return {key: expand(part, environment, root) for key, part in written.items()}
    if isinstance(written, list):
        return [expand(part, environment, root) for part in written]
    return REFERENCE.sub(value, written) if isinstance(written, str) else written


def _check_together(settings: Settings, written: Mapping[str, Any]) -> None:
    if not settings.lake.uri.strip():
        raise ValueError('`lake.uri` is empty. Name a folder or a URL, or leave it out for "data/lake".')
    if settings.spark.remote and "master" in written["spark"]:
        raise ValueError("[spark] has both `master` and `remote`. Keep one.")
    if settings.spark.remote and not settings.spark.remote.startswith("sc://"):
        raise ValueError(
            "`spark.remote` must have the form sc://HOST:PORT. A master's URL goes in `spark.master`."
        )
    if settings.spark.master.startswith("sc://"):
        raise ValueError("`spark.master` is a Spark Connect URL. Put it in `spark.remote`.")
    if settings.registry.url and settings.registry.builtin:
        raise ValueError("[registry] has both `url` and `builtin = true`. Keep one.")
    if settings.local_broker:
        if written.get("kafka"):
            raise ValueError("[kafka] needs `bootstrap_servers`. Leave the section out for a local broker.")
    elif not settings.registry.url and not settings.registry.builtin:
        raise ValueError('with [kafka] set, [registry] needs `url = "http://..."` or `builtin = true`.')
    if settings.kafka.read_only and settings.kafka.dedicated:
        raise ValueError(
            "[kafka] has both `read_only` and `dedicated`, which lets upkeep delete records. Keep one."
        )
    if settings.kafka.read_only and settings.registry.builtin:
        raise ValueError(
            "the built-in registry writes to Kafka, which `kafka.read_only` forbids. Set `registry.url`."
        )
    if issuer := settings.access.oidc_issuer:
        if not re.match(r"https://|http://(127\.0\.0\.1|localhost|\[::1\])([:/]|$)", issuer):
            raise ValueError("`access.oidc_issuer` must begin with https://, unless it is on this machine.")
        if not settings.access.oidc_client_id:
            raise ValueError("`access.oidc_issuer` needs `oidc_client_id`, as registered with the provider.")
    named: dict[str, str] = {}
    for name, table in settings.tables.items():
        if table.topic and named.setdefault(table.topic, name) != name:
            raise ValueError(
                f"[tables.{named[table.topic]}] and [tables.{name}] both name topic {table.topic}. Keep one."
            )
        if table.retain is not None and not 3600 <= table.retain <= 1e11:
            raise ValueError(
                f'`tables.{name}.retain` must be an hour or more, such as "90d". Leave it out for ever.'
            )
        if not re.fullmatch(r"[a-z0-9_]+", name):
            raise ValueError(
                f"[tables.{name}] is not a table name. Use lower-case letters, digits and `_`, "
                'and name the topic inside it: `topic = "..."`.'
            )
