"""Reads the project's topics from the broker, and their schemas from the registry."""

import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from reservoir.access.principal import OWNER
from reservoir.erasure.excluding import is_excluded
from reservoir.errors import ReservoirError, Unavailable
from reservoir.lake.columns import merge
from reservoir.naming import persisted_topics, table_of
from reservoir.persist.decoding import TopicDecoder
from reservoir.project import Project
from reservoir.query.engine import connect
from reservoir.query.reading import Reading
from reservoir.registry.client import Registered
from reservoir.registry.schemas import InvalidSchema
from reservoir_imp.catalogue.fields import shown_rows, with_fields
from reservoir_imp.catalogue.model import Listed, SchemaVersion, schema_changes
from reservoir_imp.catalogue.shelves import Shelves, Topic

# A registry cannot tell what has changed, so known topics are asked about in turn: so many in so long.
RECHECKS, RECHECK_SECONDS = 20, 10.0


def read_topics(project: Project, shelves: Shelves) -> None:
    stored, known = shelves.topics.stamps(), shelves.topics.all()
    stamps = {name: stored.get(name, "") for name in _own_topics(project)}  # when each was asked about
    fresh = {name: Topic(name) for name in stamps.keys() - known}
    with suppress(ReservoirError):  # a topic is worth listing even without its schema
        for name in _due(project, stamps):
            fresh[name], stamps[name] = _reread(project, known.get(name, Topic(name))), str(time.time())
    if known.keys() != stamps.keys() or any(known[name] != topic for name, topic in fresh.items()):
        shelves.notes.remove(["stamp"])  # so the listing is put together anew
    shelves.update(shelves.topics, fresh, stamps)


def _due(project: Project, stamps: dict[str, str]) -> list[str]:
    subjects = set(project.registry.subjects() if stamps else ())
    ages = {name: time.time() - float(at or 0) for name, at in stamps.items() if f"{name}-value" in subjects}
    old = sorted(
        (name for name in ages if stamps[name] and abs(ages[name]) >= RECHECK_SECONDS), key=stamps.__getitem__
    )
    recent = sum(abs(age) < RECHECK_SECONDS for age in ages.values())
    return [*(name for name in ages if not stamps[name]), *old[: max(RECHECKS - recent, 0)]]


def _own_topics(project: Project) -> list[str]:
    """All data topics of the local broker. As a guest, only those that the project persists."""
    settings, topics = project.settings, project.tails.cluster().topic_names()
    by_default = replace(settings, persist=replace(settings.persist, topics=None))
    return sorted({*persisted_topics(settings, topics), *persisted_topics(by_default, topics)})


def _reread(project: Project, topic: Topic) -> Topic:
    try:
        subject = f"{topic.name}-value"
        latest = project.registry.latest(subject)
        if latest is None or (topic.versions and topic.versions[-1].schema_id == latest.id):
            return topic
        announced, (doc, docs, _) = _announced(project, topic.name), _outline(latest)
        return Topic(topic.name, announced, doc, docs, tuple(_versions(project, subject)))
    except Unavailable:
        raise
    except (ReservoirError, InvalidSchema):  # a schema that we cannot read costs only its own details
        return topic


def _announced(project: Project, topic: str) -> Listed:
    table = table_of(project.settings, topic)
    columns = merge((), TopicDecoder(project, topic, table, None).announced_fields())
    with connect(project, OWNER) as database:
        rows = shown_rows(database, Reading(table, None, columns))
        return with_fields(Listed(name=table, kind="topic", writer=f"topic {topic}"), rows)


def _versions(project: Project, subject: str) -> Iterator[SchemaVersion]:
    before: dict[str, str] = {}
    table = table_of(project.settings, subject.removesuffix("-value"))
    for version, schema in project.registry.versions(subject).items():
        after = {
            path: kind for path, kind in _outline(schema)[2].items() if not is_excluded(project, table, path)
        }
        yield SchemaVersion(version, schema_changes(before, after), schema_id=schema.id)
        before = after


def _outline(schema: Registered) -> tuple[str, dict[str, str], dict[str, str]]:
    """Its description, and by their paths its fields' descriptions and types."""
    if schema.kind == "PROTOBUF":
        from reservoir.protobuf.compiling import link
        from reservoir.protobuf.outline import outline

        return "", {}, outline(link(schema.definition, schema.referenced))
    if schema.kind == "JSON":
        from reservoir.json_schema.outline import properties_of, type_name
        from reservoir.json_schema.shapes import shape_of

        parts = dict(properties_of(shape := shape_of(schema.definition, schema.referenced)))
        docs = {path: part.doc for path, part in parts.items() if part.doc}
        return shape.doc, docs, {path: type_name(part) for path, part in parts.items()}
    avro, fields = schema.definition, dict(_fields(schema.definition))
    docs = {path: str(field["doc"]) for path, field in fields.items() if field.get("doc")}
    doc = str(avro.get("doc") or "") if isinstance(avro, dict) else ""
    return doc, docs, {path: _type_name(field["type"]) for path, field in fields.items()}


def _fields(avro: Any, parent: str = "") -> Iterator[tuple[str, dict[str, Any]]]:
    """Each field of an Avro schema at any depth, with its path."""
    if isinstance(avro, list):
        for branch in avro:
            yield from _fields(branch, parent)
    elif isinstance(avro, dict):
        for field in avro.get("fields", ()):
            yield parent + field["name"], field
            yield from _fields(field["type"], f"{parent}{field['name']}.")
        yield from _fields(avro.get("items") or avro.get("values"), parent)


def _type_name(avro: Any) -> str:
    if isinstance(avro, list):
        return " or ".join(map(_type_name, avro))
    if not isinstance(avro, dict):
        return str(avro)
    inner = avro.get("items") or avro.get("values")
    return _type_name(avro.get("logicalType") or avro["type"]) + (f" of {_type_name(inner)}" if inner else "")
