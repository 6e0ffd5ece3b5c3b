"""The parts of a request to the registry, checked and typed."""

import re
from collections.abc import Awaitable, Callable
from typing import Annotated, Any, TypeVar, cast
from urllib.parse import unquote

import msgspec
from fastapi import Depends, Request

from reservoir.registry.catalog import LATEST
from reservoir.registry.changes import HIGHEST_NUMBER
from reservoir.registry.connection import MEDIA_TYPE
from reservoir.registry.formats import FORMATS
from reservoir.registry.ledger import Ledger
from reservoir.registry.refusals import Code, Refusal
from reservoir.registry.schemas import Kind, Reference, Schema

T = TypeVar("T")
MEDIA_TYPES = (MEDIA_TYPE, "application/vnd.schemaregistry+json", "application/json")
SUBJECT_LIMIT = 1000


class SchemaBody(msgspec.Struct, rename="camel"):
    schema: str | None = None
    schema_type: str | None = None
    references: tuple[Reference, ...] | None = None
    id: int | None = None
    version: int | None = None
    metadata: dict[str, Any] | None = None
    rule_set: dict[str, Any] | None = None

    def offered(self) -> Schema:
        kind = self.schema_type or "AVRO"
        if kind not in FORMATS:
            raise _unsupported(f"schema type {kind}, only {', '.join(FORMATS)}")
        # Dropping these would drop rules that the sender relies on, such as encryption.
        if any((self.metadata or {}).values()) or any((self.rule_set or {}).values()):
            raise _unsupported("`metadata` or `ruleSet`")
        if not self.schema:
            raise Refusal(Code.INVALID_SCHEMA, "Empty schema. Send its text as the string `schema`.")
        return Schema(text=self.schema, kind=cast(Kind, kind), references=self.references)


class ConfigBody(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True):
    compatibility: str | None = None
    normalize: bool | None = None


class ModeBody(msgspec.Struct):
    mode: str


def _unsupported(what: str) -> Refusal:
    return Refusal(
        Code.INVALID_SCHEMA,
        f"The built-in registry does not support {what}. Set `registry.url` to a registry that does.",
    )


def _body(shape: type[T]) -> Callable[[Request], Awaitable[T]]:
    async def read(request: Request) -> T:
        media_type = request.headers.get("content-type", MEDIA_TYPE).partition(";")[0].strip().lower()
        if media_type not in (*MEDIA_TYPES, "application/octet-stream"):
            raise Refusal(Code.BAD_MEDIA_TYPE, f"Send `Content-Type: {MEDIA_TYPE}`, not {media_type}.")
        try:
            return msgspec.json.decode(await request.body(), type=shape, strict=False)
        except msgspec.ValidationError as error:
            raise Refusal(Code.BAD_BODY, f"The body does not suit this request: {error}.") from None
        except (ValueError, RecursionError) as error:
            raise Refusal(Code.BAD_JSON, f"The body is not JSON: {error}.") from None

    return read


async def _ledger(request: Request) -> Ledger:
    return cast(Ledger, request.app.state.ledger)


async def _subject(subject: str) -> str:
    name = unquote(subject)
    if len(name) > SUBJECT_LIMIT or re.search(r"[\x00-\x1f\x7f-\x9f]|^:\.", name):
        raise Refusal(
            Code.INVALID_SUBJECT,
            f"A subject's name has at most {SUBJECT_LIMIT} characters, no control characters "
            "and no `:.context:` prefix. Choose another.",
        )
    return name


async def _scope(request: Request) -> str | None:
    subject = request.path_params.get("subject")
    return subject and await _subject(subject)


async def _number(version: str) -> int:
    if version.lower() in ("latest", "-1"):
        return LATEST
    if re.fullmatch(r"[0-9]{1,10}", version) and 1 <= int(version) <= HIGHEST_NUMBER:
        return int(version)
    raise Refusal(
        Code.INVALID_VERSION,
        f"'{version}' is not a valid version. Use `latest`, -1, or a number from 1 to {HIGHEST_NUMBER}.",
    )


async def _page(offset: int = 0, limit: int = -1) -> slice:
    start = max(offset, 0)
    return slice(start, start + limit if limit > 0 else None)


TheLedger = Annotated[Ledger, Depends(_ledger)]
Subject = Annotated[str, Depends(_subject)]
SubjectOrGlobal = Annotated[str | None, Depends(_scope)]
Number = Annotated[int, Depends(_number)]
Page = Annotated[slice, Depends(_page)]
SentSchema = Annotated[SchemaBody, Depends(_body(SchemaBody))]
SentConfig = Annotated[ConfigBody, Depends(_body(ConfigBody))]
SentMode = Annotated[ModeBody, Depends(_body(ModeBody))]
