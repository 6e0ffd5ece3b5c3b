"""`/api/grants`, `/api/owners` and `/api/audit`."""

from typing import Annotated, Any

import msgspec
from fastapi import APIRouter, Query
from pydantic import BaseModel

from reservoir.access.audit import read_audit
from reservoir.access.terms import Terms, grant_report
from reservoir.project import Project
from reservoir.web import Caller


class _Granted(BaseModel, extra="forbid"):  # a misspelt `where` must not grant every row
    grantee: str
    resource: str
    columns: tuple[str, ...] | None = None
    where: str | None = None
    masks: tuple[str, ...] = ()
    until: str | None = None


class _Owned(BaseModel, extra="forbid"):
    owner: str
    resource: str


def access_router(project: Project) -> APIRouter:
    """The first request imports the rules, so that the console starts without them."""
    router = APIRouter(prefix="/api")

    @router.get("/grants")
    def list_grants(who: Caller, grantee: str | None = None) -> Any:
        from reservoir.access import grants

        return list(map(grant_report, grants.list_grants(project, who, grantee)))

    @router.post("/grants", status_code=201)
    def grant(who: Caller, asked: _Granted) -> Any:
        from reservoir.access import grants

        terms = Terms.parse(asked.model_dump(exclude={"grantee", "resource"}))
        return grant_report(grants.grant(project, who, asked.grantee, asked.resource, terms))

    @router.delete("/grants")
    def revoke(who: Caller, grantee: str, resource: str | None = None) -> Any:
        from reservoir.access import grants

        return list(map(grant_report, grants.revoke(project, who, grantee, resource)))

    @router.get("/owners")
    def list_owners(who: Caller, resource: str) -> list[str]:
        from reservoir.access import owners

        return owners.owners_shown(project, who, resource)

    @router.post("/owners", status_code=204)
    def add_owner(who: Caller, asked: _Owned) -> None:
        from reservoir.access import owners

        owners.add_owner(project, who, asked.owner, asked.resource)

    @router.delete("/owners", status_code=204)
    def remove_owner(who: Caller, owner: str, resource: str) -> None:
        from reservoir.access import owners

        owners.remove_owner(project, who, owner, resource)

    @router.get("/audit")
    def audit(
        who: Caller,
        user: str | None = None,
        subject: str | None = None,
        action: str | None = None,
        limit: Annotated[int, Query(ge=1, le=10_000)] = 100,
    ) -> Any:
        return msgspec.to_builtins(
            read_audit(project, who, user=user, subject=subject, action=action, limit=limit)
        )

    return router
