"""`/api/me`, `/api/users` and `/api/tokens`."""

from typing import Annotated, Any

import msgspec
from fastapi import APIRouter, Body

from reservoir.access import tokens, users
from reservoir.project import Project
from reservoir.web import Admin, Caller

Names = Annotated[tuple[str, ...], Body()]


def users_router(project: Project) -> APIRouter:
    router = APIRouter(prefix="/api")

    @router.get("/me")
    def me(who: Caller) -> dict[str, Any]:
        return {"name": who.name, "admin": who.admin, "groups": sorted(who.groups)}

    @router.get("/users")
    def list_users(who: Admin) -> Any:
        return msgspec.to_builtins(users.list_users(project))

    @router.post("/users", status_code=201)
    def add_user(
        who: Admin,
        name: Annotated[str, Body()],
        admin: Annotated[bool, Body()] = False,
        groups: Names = (),
        email: Annotated[str | None, Body()] = None,
    ) -> dict[str, str]:
        return {"token": users.add_user(project, who, name, admin=admin, groups=groups, email=email)}

    @router.patch("/users/{name}", status_code=204)
    def change_user(
        who: Admin,
        name: str,
        admin: Annotated[bool | None, Body()] = None,
        email: Annotated[str | None, Body()] = None,
        join: Names = (),
        leave: Names = (),
    ) -> None:
        users.change_user(project, who, name, admin=admin, email=email, join=join, leave=leave)

    @router.delete("/users/{name}", status_code=204)
    def remove_user(who: Admin, name: str) -> None:
        users.remove_user(project, who, name)

    @router.get("/tokens")
    def list_tokens(who: Caller, user: str | None = None) -> Any:
        return msgspec.to_builtins(tokens.list_tokens(project, who, user))

    @router.post("/tokens", status_code=201)
    def add_token(
        who: Caller,
        label: Annotated[str, Body()],
        user: Annotated[str | None, Body()] = None,
        seconds: Annotated[float | None, Body()] = None,
    ) -> dict[str, str]:
        return {"token": tokens.add_token(project, who, user or who.name, label, seconds)}

    @router.delete("/tokens/{id}", status_code=204)
    def revoke_token(who: Caller, id: str) -> None:
        tokens.revoke_token(project, who, id)

    return router
