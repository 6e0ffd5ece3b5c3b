"""`GET /api/vault`: the entities, and one of them by its business key."""

from contextlib import AbstractContextManager
from datetime import UTC, datetime
from typing import Annotated, Any

import msgspec
from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, Field

from reservoir.access.principal import TOKEN_HOLDER, Principal
from reservoir.errors import NotFound, ReservoirError
from reservoir.project import Project
from reservoir.web import Caller
from reservoir_datavault.api.keys import part_names
from reservoir_datavault.api.lookup import Lookup, Page, looking_up, named
from reservoir_datavault.api.reader import Reader
from reservoir_datavault.loader import load_model
from reservoir_datavault.model import Entity, Hub, Keyed, Link, Model, Reference, Role, Satellite
from reservoir_datavault.names import views
from reservoir_datavault.sessions import Sessions

PAGE, LARGEST_PAGE = 100, 10_000


class Asked(BaseModel, extra="forbid"):  # a misspelt `as_of` must not be answered with today's state
    key: list[str] = []
    as_of: str | None = None
    committed: bool = False


class AskedHistory(Asked):
    satellite: str | None = None
    limit: int = Field(PAGE, ge=1, le=LARGEST_PAGE)
    offset: int = Field(0, ge=0, lt=2**48)


class AskedRelated(Asked):
    link: str | None = None
    role: str | None = None
    ended: bool = False
    limit: int = Field(PAGE, ge=1, le=LARGEST_PAGE)
    after: str = Field("", pattern="^([0-9a-f]{32})?$")


def vault_router(project: Project) -> APIRouter:
    router, sessions = APIRouter(prefix="/api/vault"), Sessions(project, TOKEN_HOLDER)

    def look_up(
        who: Principal, entity: str, asked: Asked, request: Request
    ) -> AbstractContextManager[Lookup]:
        path, as_of = f"{request.url.path}?{request.url.query}", _time(asked.as_of)
        return looking_up(sessions, who, entity, asked.key, path, as_of=as_of, committed=asked.committed)

    @router.get("")
    def entities(who: Caller) -> Response:
        model, reader = load_model(project), Reader(project, who, committed=False)
        shown = filter(reader.may_read, model.entities.values())
        return _json({"entities": [_summary(model, entity) for entity in shown]}, [])

    @router.get("/{entity}")
    def state(who: Caller, entity: str, asked: Annotated[Asked, Query()], request: Request) -> Response:
        with look_up(who, entity, asked, request) as lookup:
            answer: dict[str, Any] = {"row": (row := lookup.row())}
            if isinstance(lookup.entity, Link):
                [answer["hubs"]] = lookup.hubs(lookup.entity, [row])
            answer["satellites"] = {str(each.name): lookup.state(each) for each in lookup.satellites}
            return _json(answer, lookup.notes)

    @router.get("/{entity}/history")
    def history(
        who: Caller, entity: str, asked: Annotated[AskedHistory, Query()], request: Request
    ) -> Response:
        with look_up(who, entity, asked, request) as lookup:
            found = lookup.entity
            owners: list[Any] = [found] if isinstance(found, Reference) else lookup.satellites
            if asked.satellite is not None:
                known: list[Any] = owners if isinstance(found, Reference) else lookup.model.satellites(found)
                owners = [named(asked.satellite, known, f"satellite of {found.view}")]
            answer: dict[str, Any] = {} if isinstance(found, Reference) else {"row": lookup.row()}
            answer["history"] = {}
            for each in owners:
                page = lookup.history(each, asked.offset, asked.limit)
                onward = {"satellite": each.name, "offset": asked.offset + asked.limit}
                answer["history"][str(each.name)] = _paged(page, request, onward)
            return _json(answer, lookup.notes)

    @router.get("/{entity}/related")
    def related(
        who: Caller, entity: str, asked: Annotated[AskedRelated, Query()], request: Request
    ) -> Response:
        with look_up(who, entity, asked, request) as lookup:
            ways = _ways(lookup.model, lookup.entity, asked)
            answer: dict[str, Any] = {"row": lookup.row(), "related": {}}
            for link, roles in ways:
                if asked.link is None and not lookup.may_follow(link, asked.ended):
                    continue
                page = lookup.related(link, roles, asked.ended, asked.after, asked.limit)
                onward = {"link": link.name, "after": page.rows and page.rows[-1]["row"][link.hk]}
                answer["related"][str(link.name)] = _paged(page, request, onward)
            return _json(answer, lookup.notes)

    return router


def _time(given: str | None) -> datetime | None:
    try:
        moment = None if given is None else datetime.fromisoformat(given)
        return moment and moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC)
    except (ValueError, OverflowError):
        raise ReservoirError(
            f"`as_of` is {given!r}, which is not a time. Write one like 2024-01-31 or 2024-01-31T08:00:00Z. "
            "In a URL, `+` is written `%2B`."
        ) from None


def _ways(model: Model, hub: Keyed, asked: AskedRelated) -> list[tuple[Link, list[Role]]]:
    """The links that are asked for, each with the roles that the hub may have in it."""
    if not isinstance(hub, Hub):
        raise ReservoirError(
            f"Only a hub has related entities, and {hub.view} is none. Leave out `/related`."
        )
    links = model.links(hub)
    if asked.link is not None:
        links = [named(asked.link, links, f"link of {hub.view}")]
    ours = [(link, [role for role in link.roles if role.hub == hub.name]) for link in links]
    if asked.role is None:
        return ours
    if asked.role not in (known := sorted({role.name for _, roles in ours for role in roles})):
        raise NotFound(f"{hub.view} has no role {asked.role} here. It has {', '.join(known) or 'none'}.")
    return [(link, [role]) for link, roles in ours for role in roles if role.name == asked.role]


def _summary(model: Model, entity: Entity) -> dict[str, Any]:
    summary: dict[str, Any] = {
        "name": entity.name,
        "kind": type(entity).__name__.lower(),
        "views": [view.name for view in views(model).values() if view.entity is entity],
        "materialize": entity.materialize,
    }
    if isinstance(entity, Keyed):
        summary["key"] = part_names(model, entity)
    else:
        summary["of"] = entity.parent.name
    if isinstance(entity, Link):
        summary["hubs"] = {str(role.name): role.hub for role in entity.roles}
    if isinstance(entity, Link | Satellite | Reference):
        summary["columns"] = list(entity.columns)
    return summary


def _paged(page: Page, request: Request, onward: dict[str, Any]) -> dict[str, Any]:
    if not page.more:
        return {"rows": page.rows, "next": None}
    url = request.url.include_query_params(**onward)
    return {"rows": page.rows, "next": f"{url.path}?{url.query}"}


def _json(answer: object, notes: list[str]) -> Response:
    headers = {"Reservoir-Note": " ".join(notes)} if notes else None
    return Response(msgspec.json.encode(answer, enc_hook=str), media_type="application/json", headers=headers)
