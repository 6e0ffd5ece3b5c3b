"""Confluent's REST API, route by route."""

from typing import Annotated

import msgspec
from fastapi import APIRouter, Query, Response

from reservoir.registry import changes, evolution
from reservoir.registry.catalog import LATEST, Catalog
from reservoir.registry.connection import MEDIA_TYPE
from reservoir.registry.formats import FORMATS
from reservoir.registry.ledger import Ledger
from reservoir.registry.records import Config, Mode, Version
from reservoir.registry.refusals import Code, Refusal
from reservoir.registry.requests import (
    Number,
    Page,
    SentConfig,
    SentMode,
    SentSchema,
    Subject,
    SubjectOrGlobal,
    TheLedger,
)
from reservoir.registry.schemas import Schema
from reservoir.web import ADMINS_ONLY

router = APIRouter(dependencies=ADMINS_ONLY)
Prefix = Annotated[str, Query(alias="subjectPrefix")]
DeletedOnly = Annotated[bool, Query(alias="deletedOnly")]
Form = Annotated[str, Query(alias="format")]
OrGlobal = Annotated[bool, Query(alias="defaultToGlobal")]


@router.get("/")
def greet() -> Response:
    return _reply({})


@router.get("/contexts")
def list_contexts() -> Response:
    return _reply(["."])


@router.get("/schemas/types")
def list_types() -> Response:
    return _reply(list(FORMATS))


@router.get("/schemas")
def list_schemas(
    ledger: TheLedger,
    page: Page,
    prefix: Prefix = "",
    deleted: bool = False,
    latest_only: Annotated[bool, Query(alias="latestOnly")] = False,
) -> Response:
    with ledger.read() as catalog:
        subjects = [subject for subject in catalog.subjects(deleted) if subject.startswith(prefix)]
        start = -1 if latest_only else 0
        versions = [version for subject in subjects for version in catalog.versions(subject, deleted)[start:]]
    return _reply([_shown(version) for version in versions[page]])


@router.get("/schemas/ids/{schema_id}")
def get_schema(ledger: TheLedger, schema_id: int, form: Form = "") -> Response:
    found = _uses(ledger, schema_id)[0]
    with ledger.remembered() as catalog:
        text = evolution.text_in(catalog, found, form)
    return _reply(Schema(text=text, kind=found.kind, references=found.references))


@router.get("/schemas/ids/{schema_id}/schema")
def get_schema_text(ledger: TheLedger, schema_id: int) -> Response:
    return _reply(msgspec.Raw(_uses(ledger, schema_id)[0].text))


@router.get("/schemas/ids/{schema_id}/subjects")
def list_subjects_of_id(ledger: TheLedger, schema_id: int, page: Page, deleted: bool = False) -> Response:
    return _reply(sorted({use.subject for use in _current_uses(ledger, schema_id, deleted)})[page])


@router.get("/schemas/ids/{schema_id}/versions")
def list_versions_of_id(ledger: TheLedger, schema_id: int, page: Page, deleted: bool = False) -> Response:
    uses = _current_uses(ledger, schema_id, deleted)[page]
    return _reply([{"subject": use.subject, "version": use.version} for use in uses])


@router.get("/subjects")
def list_subjects(
    ledger: TheLedger, page: Page, prefix: Prefix = "", deleted: bool = False, only: DeletedOnly = False
) -> Response:
    with ledger.read() as catalog:
        hidden = set(catalog.subjects() if only else ())
        subjects = catalog.subjects(deleted or only)
    return _reply([name for name in subjects if name.startswith(prefix) and name not in hidden][page])


@router.post("/subjects/{subject}")
def look_up(
    ledger: TheLedger, subject: Subject, body: SentSchema, normalize: bool = False, deleted: bool = False
) -> Response:
    with ledger.read() as catalog:
        catalog.require_versions(subject, deleted)
        normalize = _normalizes(catalog, subject, normalize)
        schema = evolution.prepare(catalog, subject, body.offered(), normalize)
        if found := catalog.lookup(subject, schema, normalize, deleted):
            return _reply(_shown(found))
    raise Refusal(Code.SCHEMA_NOT_FOUND, f"Schema not found in subject '{subject}'.")


@router.delete("/subjects/{subject}")
def delete_subject(ledger: TheLedger, subject: Subject, permanent: bool = False) -> Response:
    return _reply(ledger.change(lambda catalog: changes.delete_subject(catalog, subject, permanent)))


@router.get("/subjects/{subject}/versions")
def list_versions(
    ledger: TheLedger, subject: Subject, page: Page, deleted: bool = False, only: DeletedOnly = False
) -> Response:
    with ledger.read() as catalog:
        versions = catalog.require_versions(subject, deleted or only)
    return _reply([version.version for version in versions if version.deleted or not only][page])


@router.post("/subjects/{subject}/versions")
def register(ledger: TheLedger, subject: Subject, body: SentSchema, normalize: bool = False) -> Response:
    schema = body.offered()
    # Clients send 0 or -1 for "none".
    given_id, number = (each if each and each > 0 else None for each in (body.id, body.version))
    schema_id = ledger.change(
        lambda catalog: changes.register(
            catalog, subject, schema, _normalizes(catalog, subject, normalize), given_id, number
        )
    )
    return _reply({"id": schema_id})


@router.get("/subjects/{subject}/versions/{version}")
def get_version(
    ledger: TheLedger, subject: Subject, number: Number, deleted: bool = False, form: Form = ""
) -> Response:
    with ledger.read() as catalog:
        found = catalog.require(subject, number, deleted)
        return _reply(_shown(found) | {"schema": evolution.text_in(catalog, found, form)})


@router.get("/subjects/{subject}/versions/{version}/schema")
def get_version_text(ledger: TheLedger, subject: Subject, number: Number, deleted: bool = False) -> Response:
    with ledger.read() as catalog:
        return _reply(msgspec.Raw(catalog.require(subject, number, deleted).text))


@router.get("/subjects/{subject}/versions/{version}/referencedby")
def list_referrers(ledger: TheLedger, subject: Subject, number: Number, page: Page) -> Response:
    with ledger.read() as catalog:
        target = catalog.require(subject, number, deleted=number != LATEST)
        return _reply(sorted({each.id for each in catalog.referrers(subject, {target.version})})[page])


@router.delete("/subjects/{subject}/versions/{version}")
def delete_version(ledger: TheLedger, subject: Subject, number: Number, permanent: bool = False) -> Response:
    return _reply(ledger.change(lambda catalog: changes.delete_version(catalog, subject, number, permanent)))


@router.post("/compatibility/subjects/{subject}/versions")
def check_against_subject(
    ledger: TheLedger, subject: Subject, body: SentSchema, verbose: bool = False
) -> Response:
    with ledger.read() as catalog:
        return _judge(catalog, subject, body.offered(), catalog.versions(subject), verbose)


@router.post("/compatibility/subjects/{subject}/versions/{version}")
def check_against_version(
    ledger: TheLedger, subject: Subject, number: Number, body: SentSchema, verbose: bool = False
) -> Response:
    with ledger.read() as catalog:
        earlier = catalog.versions(subject)[-1:] if number == LATEST else [catalog.require(subject, number)]
        return _judge(catalog, subject, body.offered(), earlier, verbose)


@router.get("/config")
@router.get("/config/{subject}")
def get_config(ledger: TheLedger, subject: SubjectOrGlobal, or_global: OrGlobal = False) -> Response:
    with ledger.read() as catalog:
        if subject is None or or_global or subject in catalog.configs:
            return _reply(catalog.config(subject))
    raise Refusal(Code.NO_SUBJECT_CONFIG, f"Subject '{subject}' has no compatibility level of its own.")


@router.put("/config")
@router.put("/config/{subject}")
def set_config(ledger: TheLedger, subject: SubjectOrGlobal, body: SentConfig) -> Response:
    wanted = Config(body.compatibility and body.compatibility.upper(), body.normalize)
    ledger.change(lambda catalog: changes.set_config(catalog, subject, wanted))
    return _reply(msgspec.structs.replace(body, compatibility=wanted.level))


@router.delete("/config")
@router.delete("/config/{subject}")
def delete_config(ledger: TheLedger, subject: SubjectOrGlobal) -> Response:
    return _reply(ledger.change(lambda catalog: changes.delete_config(catalog, subject)))


@router.get("/mode")
@router.get("/mode/{subject}")
def get_mode(ledger: TheLedger, subject: SubjectOrGlobal, or_global: OrGlobal = False) -> Response:
    with ledger.read() as catalog:
        if subject is None or or_global or subject in catalog.modes:
            return _reply(Mode(catalog.mode(subject)))
    raise Refusal(Code.NO_SUBJECT_MODE, f"Subject '{subject}' has no mode of its own.")


@router.put("/mode")
@router.put("/mode/{subject}")
def set_mode(ledger: TheLedger, subject: SubjectOrGlobal, body: SentMode, force: bool = False) -> Response:
    return _reply(ledger.change(lambda catalog: changes.set_mode(catalog, subject, body.mode.upper(), force)))


@router.delete("/mode/{subject}")
def delete_mode(ledger: TheLedger, subject: Subject) -> Response:
    return _reply(ledger.change(lambda catalog: changes.delete_mode(catalog, subject)))


def _uses(ledger: Ledger, schema_id: int) -> list[Version]:
    """Readers reject a record for good if its id is unknown, so memory alone never says that it is."""
    with ledger.remembered() as catalog:
        uses = catalog.uses(schema_id)
    if not uses:
        with ledger.read(fresh=True) as catalog:
            uses = catalog.uses(schema_id)
    if not uses:
        raise Refusal(Code.SCHEMA_NOT_FOUND, f"Schema {schema_id} not found.")
    return uses


def _current_uses(ledger: Ledger, schema_id: int, deleted: bool) -> list[Version]:
    _uses(ledger, schema_id)
    with ledger.read() as catalog:
        return [use for use in catalog.uses(schema_id) if deleted or not use.deleted]


def _normalizes(catalog: Catalog, subject: str, asked: bool) -> bool:
    return asked or bool(catalog.config(subject).normalize)


def _judge(catalog: Catalog, subject: str, schema: Schema, earlier: list[Version], verbose: bool) -> Response:
    reasons = evolution.conflicts(catalog, subject, schema, earlier)
    return _reply({"is_compatible": not reasons, **({"messages": reasons} if verbose else {})})


def _shown(version: Version) -> dict[str, object]:
    fields: dict[str, object] = msgspec.to_builtins(version)
    if not version.deleted:
        del fields["deleted"]
    return fields


def _reply(content: object) -> Response:
    return Response(msgspec.json.encode(content), media_type=MEDIA_TYPE)
