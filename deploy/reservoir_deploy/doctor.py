"""Checks of the machine, the settings and the servers.

A check returns a line on what it found, or raises `ReservoirError` with the cause and the remedy.
"""

import os
import platform
import shutil
import time
from collections.abc import Callable
from pathlib import Path
from typing import Literal

import msgspec
from confluent_kafka import KafkaError, KafkaException

from reservoir.errors import ReservoirError, StackStopped
from reservoir.java import find_java
from reservoir.kafka.cluster import TIMEOUT
from reservoir.naming import may_persist, persisted_topics
from reservoir.project import Project, open_project
from reservoir_deploy.broker import PINS
from reservoir_deploy.jars import missing_jars, read_pins
from reservoir_deploy.status import read_status

LEAST_FREE_SPACE = 2**30


class Finding(msgspec.Struct, frozen=True):
    name: str
    result: Literal["ok", "warning", "failed", "skipped"]
    detail: str


class NotNeeded(Exception):
    """Raised by a check that does not apply to this project."""


class Risk(Exception):
    """Raised by a check that finds nothing broken, but something that may break."""


def check_python(project: Project) -> str:
    return f"Python {platform.python_version()} on {platform.system()} {platform.machine()}"


def check_java(project: Project) -> str:
    _require_local_broker(project)
    java = find_java()
    return f"Java {java.version} at {java.path}"


def check_jars(project: Project) -> str:
    _require_local_broker(project)
    if absent := missing_jars(PINS):
        raise NotNeeded(f"The next `reservoir up` fetches {len(absent)} of Kafka's jars from Maven.")
    jars = read_pins(PINS)
    return f"{len(jars)} jars in {jars[0].path.parent} match their SHA-256"


def check_disk(project: Project) -> str:
    data = project.root / "data"
    free = shutil.disk_usage(data if data.exists() else project.root).free
    if free < LEAST_FREE_SPACE:
        raise ReservoirError(f"Only {free / 2**20:,.0f} MB are free for {data}. Free at least 1 GB.")
    return f"{free / 2**30:,.1f} GB free"


def check_permissions(project: Project) -> str:
    data = project.root / "data"
    was_open = data.exists() and data.stat().st_mode & 0o077
    if not os.access(project.state.folder(), os.R_OK | os.W_OK | os.X_OK):
        raise ReservoirError(f"You cannot write to {data}. Run as its owner, {data.owner()}.")
    if data.stat().st_mode & 0o077:
        raise ReservoirError(f"Its file system leaves {data} open to other users. Move the project.")
    if was_open:
        raise ReservoirError(
            f"{data} was open to other users, and is now closed. If they may have read the password and "
            "token, run `reservoir down` and delete secrets.json there: new ones will be made."
        )
    return f"Only its owner can enter {data}"


def check_roles(project: Project) -> str:
    status = read_status(project.state)
    if status.state == "stopped":
        raise StackStopped("stack")
    if status.problems:
        raise ReservoirError(
            " ".join(f"{each.part or each.role}: {each.problem}" for each in status.problems)
        )
    return ", ".join(f"{role.name} {role.state}" for role in status.roles)


def check_broker(project: Project) -> str:
    # A failed request says only that it timed out. The cause comes by the error callback.
    cluster = project.cluster()
    errors = cluster.troubles
    deadline = time.monotonic() + TIMEOUT
    wait = 0.5
    while not any(error.code() == KafkaError._AUTHENTICATION for error in errors):
        try:
            found = cluster.admin.list_topics(timeout=wait)
            return f"{cluster.servers} answers (brokers: {len(found.brokers)}, topics: {len(found.topics)})"
        except KafkaException as failure:
            errors.append(failure.args[0])
            cluster.admin.poll(0)
        if time.monotonic() > deadline:
            break
        wait *= 2
    cause = max(reversed(errors), key=_telling).str()
    remedy = "Check the address, `security_protocol` and credentials under [kafka] in reservoir.toml"
    if project.settings.local_broker:
        remedy = "See `reservoir logs kafka`"
    raise ReservoirError(f"Cannot use Kafka at {cluster.servers}: {cause.rstrip('.')}. {remedy}.")


def check_registry(project: Project) -> str:
    address = project.registry_url().rpartition("@")[2]
    return f"{address} answers (subjects: {len(project.registry.subjects())})"


def check_retention(project: Project) -> str:
    if not may_persist(project.settings):
        raise NotNeeded("No topic is persisted.")
    cluster = project.cluster()
    try:
        topics = persisted_topics(project.settings, cluster.topic_names())
    except ReservoirError:
        raise NotNeeded("Kafka does not answer.") from None
    if not topics:
        raise NotNeeded("No topic is persisted.")
    from reservoir.upkeep.retention import retention_risks

    try:
        risks = [risk for topic in topics for risk in retention_risks(project, cluster, topic, time.time())]
    except ReservoirError as error:  # a guest may lack the right to read a topic's settings
        raise Risk(f"Could not tell. {error}") from None
    if risks:
        raise Risk(" ".join(risks))
    return f"Kafka keeps records long enough for the persister (topics: {len(topics)})"


def check_lake(project: Project) -> str:
    from reservoir.lake import storage

    return storage.check_lake(project.lake.folder)


def check_isolation(project: Project) -> str:
    from reservoir_deploy.sandbox import running

    try:
        limits = running.check_isolation(project)
    except ReservoirError as error:  # all else works without sandboxes
        raise Risk(str(error)) from None
    held = ", ".join(f"{limit}: {means}" for limit, means in limits.items())
    return f"Sandboxes run on {project.settings.sandbox.runtime}. Limits on {held}"


CHECKS: list[Callable[[Project], str]] = [
    check_python,
    check_java,
    check_jars,
    check_permissions,
    check_disk,
    check_lake,
    check_isolation,
    check_roles,
    check_broker,
    check_registry,
    check_retention,
]


def examine(root: Path) -> list[Finding]:
    """Read the settings and, if they are good, run every check. A stopped stack is no failure."""
    try:
        project = open_project(root)
    except (ReservoirError, OSError) as error:
        return [Finding("settings", "failed", str(error))]
    return [Finding("settings", "ok", f"Project {project.name}"), *(_run(check, project) for check in CHECKS)]


def _run(check: Callable[[Project], str], project: Project) -> Finding:
    name = check.__name__.removeprefix("check_")
    try:
        return Finding(name, "ok", check(project))
    except Risk as risk:
        return Finding(name, "warning", str(risk))
    except (NotNeeded, StackStopped) as reason:
        return Finding(name, "skipped", str(reason))
    except (ReservoirError, OSError) as error:
        return Finding(name, "failed", str(error))


def _require_local_broker(project: Project) -> None:
    if not project.settings.local_broker:
        raise NotNeeded("This project uses an outside cluster.")


def _telling(error: KafkaError) -> tuple[bool, bool]:
    """Ranks errors by how much they say about the cause."""
    return error.code() == KafkaError._AUTHENTICATION, error.code() != KafkaError._ALL_BROKERS_DOWN
