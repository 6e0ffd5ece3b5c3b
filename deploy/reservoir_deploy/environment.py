"""How other programs and people reach a project's services."""

from collections.abc import Callable

from reservoir.access.principal import OWNER
from reservoir.errors import StackStopped
from reservoir.project import Project
from reservoir.roles import LOOPBACK
from reservoir.state import USERNAME

_KAFKA_KEYS = ("bootstrap.servers", "security.protocol", "sasl.mechanism", "sasl.username", "sasl.password")


def _kafka(project: Project) -> dict[str, str]:
    config = project.kafka_config()
    if "sasl.mechanisms" in config:  # the client's other name for it
        config.setdefault("sasl.mechanism", config["sasl.mechanisms"])
    config.setdefault("security.protocol", "PLAINTEXT")
    return {
        f"KAFKA_{key.upper().replace('.', '_')}": str(config[key]) for key in _KAFKA_KEYS if key in config
    }


def _connect(project: Project) -> dict[str, str]:
    if project.settings.kafka.read_only:
        return {}
    address = project.address("connect")
    return {"CONNECT_URL": f"http://{USERNAME}:{project.state.secrets().token}@{address}"}


def _sql(project: Project) -> dict[str, str]:
    address, options = (
        project.address("sql"),
        "?sslmode=require" * bool(project.settings.stack.sql_certificate),
    )
    return {
        "SQL_URL": f"postgresql://{OWNER.name}:{project.state.secrets().token}@{address}/{project.name}{options}"
    }


_VARIABLES: dict[str, Callable[[Project], dict[str, str]]] = {
    "kafka": _kafka,
    "registry": lambda project: {"REGISTRY_URL": project.registry_url()},
    "connect": _connect,
    "console": lambda project: {"CONSOLE_URL": f"http://{project.address('console')}"},
    "token": lambda project: {"TOKEN": project.state.secrets().token},
    "sql": _sql,
    "lake": lambda project: {"LAKE_URI": project.lake_uri()},
}


def environment(project: Project) -> tuple[dict[str, str], list[str]]:
    """The `RESERVOIR_*` variables, and the services that have none since they are not running."""
    variables: dict[str, str] = {}
    stopped = []
    for service, find in _VARIABLES.items():
        try:
            variables |= {f"RESERVOIR_{name}": value for name, value in find(project).items()}
        except StackStopped:
            stopped.append(service)
    return variables, stopped


def console_link(project: Project) -> str | None:
    """A link that opens the console, signed in; None if the console is not running."""
    if not (address := project.state.address("console")):
        return None
    public = project.settings.access.url  # if that is https, only loopback still takes a session over http
    console = public.rstrip("/") if public and not address.startswith(f"{LOOPBACK}:") else f"http://{address}"
    return f"{console}/?token={project.state.secrets().token}"
