"""Each change that the registry allows, decided from the catalog alone.

A decision returns its answer and the records that make it true, or raises a `Refusal`.
"""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import asdict, replace

from reservoir.registry import evolution
from reservoir.registry.catalog import LATEST, Catalog, fingerprint
from reservoir.registry.formats import FORMATS
from reservoir.registry.records import (
    Config,
    Mode,
    Record,
    Retired,
    Version,
    config_key,
    mode_key,
    retired_key,
    version_key,
)
from reservoir.registry.refusals import Code, Refusal
from reservoir.registry.schemas import Schema

MODES = ("READWRITE", "READONLY", "IMPORT")
HIGHEST_NUMBER = 2**31 - 1
REASONS_SHOWN = 20


def register(
    catalog: Catalog, subject: str, schema: Schema, normalize: bool, schema_id: int | None, number: int | None
) -> tuple[int, list[Record]]:
    """Add a version, unless the subject has this schema. Only an import may choose the id."""
    schema = evolution.prepare(catalog, subject, schema, normalize)
    known = catalog.lookup(subject, schema, normalize)
    if known and schema_id in (None, known.id) and number in (None, known.version):
        return known.id, []
    _require_writable(catalog, subject)
    newest = catalog.find(subject, LATEST, deleted=True)
    following = newest.version + 1 if newest else 1
    if catalog.mode(subject) == "IMPORT":
        return _import(catalog, subject, schema, schema_id, number or following)
    if schema_id is not None:
        raise Refusal(Code.NOT_PERMITTED, f"Subject '{subject}' is not in IMPORT mode. Leave out the id.")
    if number not in (None, following):
        raise Refusal(Code.INVALID_SCHEMA, f"The next version of '{subject}' is {following}, not {number}.")
    _require_compatible(catalog, subject, schema)
    if twin := next(catalog.matches(schema, normalize), None):
        return _store(subject, following, twin.id, twin)
    return _store(subject, following, catalog.highest_id + 1, schema)


def _require_compatible(catalog: Catalog, subject: str, schema: Schema) -> None:
    if reasons := evolution.conflicts(catalog, subject, schema, catalog.versions(subject)):
        more = f" And {len(reasons) - REASONS_SHOWN} more." if len(reasons) > REASONS_SHOWN else ""
        raise Refusal(
            Code.INCOMPATIBLE,
            f"The schema is incompatible with an earlier schema of subject '{subject}', whose level is "
            f"{catalog.config(subject).level}. {' '.join(reasons[:REASONS_SHOWN])}{more} "
            f"{FORMATS[schema.kind].CHECKS}",
        )


def _import(
    catalog: Catalog, subject: str, schema: Schema, schema_id: int | None, number: int
) -> tuple[int, list[Record]]:
    if schema_id is None:
        raise Refusal(
            Code.NOT_PERMITTED, f"Subject '{subject}' is in IMPORT mode. Give an id, or set READWRITE."
        )
    evolution.parse(catalog, schema, strict=False)
    uses = catalog.uses(schema_id)
    meaning = fingerprint(uses[0], normalize=True) if uses else catalog.retired.get(schema_id)
    if meaning not in (None, fingerprint(schema, normalize=True)):
        raise Refusal(Code.NOT_PERMITTED, f"Id {schema_id} was given to another schema. Choose another.")
    taken = catalog.find(subject, number, deleted=True)
    if taken and taken.id != schema_id:
        raise Refusal(
            Code.NOT_PERMITTED, f"Version {number} of '{subject}' has id {taken.id}. Choose another version."
        )
    return _store(subject, number, schema_id, uses[0] if uses else schema)


def _store(subject: str, number: int, schema_id: int, schema: Schema) -> tuple[int, list[Record]]:
    if max(number, schema_id) > HIGHEST_NUMBER:
        raise Refusal(Code.NOT_PERMITTED, f"Ids and versions end at {HIGHEST_NUMBER}. Import a lower one.")
    content: dict[str, Any] = {"text": schema.text, "kind": schema.kind, "references": schema.references}
    version = Version(subject=subject, version=number, id=schema_id, deleted=False, **content)
    return schema_id, [Record(version_key(version), version)]


def delete_subject(catalog: Catalog, subject: str, permanent: bool) -> tuple[list[int], list[Record]]:
    everything, live = catalog.require_versions(subject, deleted=True), catalog.versions(subject)
    if permanent and live:
        raise Refusal(Code.SUBJECT_NOT_SOFT_DELETED, _delete_softly_first(f"Subject '{subject}'"))
    if not permanent and not live:
        raise Refusal(Code.SUBJECT_SOFT_DELETED, _deleted_softly(f"Subject '{subject}'"))
    doomed = everything if permanent else live
    return [version.version for version in doomed], _delete(catalog, subject, doomed, permanent)


def delete_version(catalog: Catalog, subject: str, number: int, permanent: bool) -> tuple[int, list[Record]]:
    doomed = catalog.require(subject, number, deleted=permanent or number != LATEST)
    name = f"Version {doomed.version} of '{subject}'"
    if permanent and not doomed.deleted:
        raise Refusal(Code.VERSION_NOT_SOFT_DELETED, _delete_softly_first(name))
    if not permanent and doomed.deleted:
        raise Refusal(Code.VERSION_SOFT_DELETED, _deleted_softly(name))
    return doomed.version, _delete(catalog, subject, [doomed], permanent)


def _delete_softly_first(name: str) -> str:
    return f"{name} must be soft deleted first. Delete it without `permanent=true`."


def _deleted_softly(name: str) -> str:
    return f"{name} was soft deleted. Set `permanent=true` to delete it for good."


def _delete(catalog: Catalog, subject: str, doomed: Sequence[Version], permanent: bool) -> list[Record]:
    _require_writable(catalog, subject)
    numbers = {version.version for version in doomed}
    # A soft-deleted schema is still served by id, so what it refers to must not go for good.
    for referrer in catalog.referrers(subject, numbers, deleted=permanent):
        if referrer.subject != subject or referrer.version not in numbers:
            raise Refusal(
                Code.STILL_REFERENCED,
                f"Version {referrer.version} of '{referrer.subject}' has a reference to '{subject}'. "
                f"Delete that {'permanently ' if permanent else ''}first.",
            )
    if permanent:
        retired = [Retired(version.id, fingerprint(version, normalize=True)) for version in doomed]
        notes = [Record(retired_key(each.id), each) for each in retired]
        return notes + [Record(version_key(version), None) for version in doomed]
    records = [Record(version_key(version), replace(version, deleted=True)) for version in doomed]
    if len(doomed) == len(catalog.versions(subject)):
        records += [Record(config_key(subject), None), Record(mode_key(subject), None)]
    return records


def set_config(catalog: Catalog, subject: str | None, wanted: Config) -> tuple[None, list[Record]]:
    """Settings that `wanted` leaves out keep their values."""
    if wanted.level not in (None, *evolution.LEVELS):
        raise Refusal(
            Code.INVALID_LEVEL,
            f"Invalid compatibility level {wanted.level}. Use one of {', '.join(evolution.LEVELS)}.",
        )
    _require_writable(catalog, subject)
    given = {name: value for name, value in asdict(wanted).items() if value is not None}
    return None, [Record(config_key(subject), replace(catalog.configs.get(subject, Config()), **given))]


def delete_config(catalog: Catalog, subject: str | None) -> tuple[Config, list[Record]]:
    if subject is not None and subject not in catalog.configs:
        raise Refusal(Code.SUBJECT_NOT_FOUND, f"Subject '{subject}' has no config of its own.")
    _require_writable(catalog, subject)
    return catalog.config(subject), [Record(config_key(subject), None)]


def set_mode(catalog: Catalog, subject: str | None, mode: str, force: bool) -> tuple[Mode, list[Record]]:
    if mode not in MODES:
        raise Refusal(Code.INVALID_MODE, f"Invalid mode {mode}. Use one of {', '.join(MODES)}.")
    occupied = catalog.subjects() if subject is None else catalog.versions(subject)
    if mode == "IMPORT" and catalog.mode(subject) != "IMPORT" and occupied and not force:
        raise Refusal(Code.NOT_PERMITTED, "Schemas exist already. To import beside them, set `force=true`.")
    return Mode(mode), [Record(mode_key(subject), Mode(mode))]


def delete_mode(catalog: Catalog, subject: str) -> tuple[Mode, list[Record]]:
    if subject not in catalog.modes:
        raise Refusal(Code.SUBJECT_NOT_FOUND, f"Subject '{subject}' has no mode of its own.")
    return Mode(catalog.mode(subject)), [Record(mode_key(subject), None)]


def _require_writable(catalog: Catalog, subject: str | None) -> None:
    if catalog.mode(subject) == "READONLY":
        name = "The registry" if subject is None else f"Subject '{subject}'"
        raise Refusal(Code.NOT_PERMITTED, f"{name} is in read-only mode. Set the mode to READWRITE first.")
