"""`/api/sandboxes`: requests, answers, promoted jobs and the project report."""

from typing import Annotated, Any

import msgspec
from fastapi import APIRouter, Body

from reservoir.access.terms import Terms
from reservoir.errors import ReservoirError
from reservoir.project import Project
from reservoir.units import Bytes, Seconds
from reservoir.web import Admin, Caller
from reservoir_deploy.sandbox import requests
from reservoir_deploy.sandbox.model import Description, Order, Stage
from reservoir_deploy.sandbox.report import project_report, project_reports

Names = Annotated[tuple[str, ...], Body()]


def sandboxes_router(project: Project) -> APIRouter:
    router = APIRouter(prefix="/api/sandboxes")

    def answer(who: Caller, outcome: requests.Outcome) -> Any:
        report = project_report(project, who, outcome.sandbox.description.name)
        return msgspec.to_builtins(report) | {"warnings": outcome.warnings}

    @router.get("")
    def report(who: Caller) -> Any:
        return msgspec.to_builtins(project_reports(project, who))

    @router.post("", status_code=201)
    def request(who: Caller, asked: dict[str, Any]) -> Any:
        try:
            for key, unit in (("duration", Seconds), ("memory", Bytes)):
                if isinstance(asked.get(key), str):
                    asked[key] = int(unit.parse(asked[key]))
            description = msgspec.convert({"user": who.name} | asked, Description)
        except ValueError as error:
            raise ReservoirError(f"Bad request. {error}.") from None
        return answer(who, requests.request_sandbox(project, who, description))

    @router.get("/{name}")
    def show(who: Caller, name: str) -> Any:
        return msgspec.to_builtins(project_report(project, who, name))

    @router.post("/{name}/approve")
    def approve(who: Caller, name: str, tables: dict[str, Any]) -> Any:
        answers = {table: Terms.parse(terms) for table, terms in tables.items()}
        return answer(who, requests.approve(project, who, name, answers))

    @router.post("/{name}/deny")
    def deny(who: Caller, name: str, tables: Names, reason: Annotated[str, Body()] = "") -> Any:
        return answer(who, requests.deny(project, who, name, tables, reason))

    @router.patch("/{name}", status_code=204)
    def change(
        who: Caller,
        name: str,
        stopped: Annotated[bool | None, Body()] = None,
        stage: Annotated[Stage | None, Body()] = None,
        add: Names = (),
        remove: Names = (),
    ) -> None:
        if add or remove:
            requests.share(project, who, name, add, remove)
        if stage:
            requests.set_stage(project, who, name, stage)
        if stopped is not None:
            requests.set_stopped(project, who, name, stopped)

    @router.post("/{name}/jobs", status_code=201)
    def promote(who: Admin, name: str, order: dict[str, Any]) -> Any:
        from reservoir_deploy.sandbox.promotion import promoting

        try:
            asked = msgspec.convert(order, Order)
        except ValueError as error:
            raise ReservoirError(f"Bad request. {error}.") from None
        return msgspec.to_builtins(promoting.promote(project, who, name, asked))

    @router.delete("/{name}/jobs/{job}", status_code=204)
    def withdraw(who: Admin, name: str, job: str) -> None:
        from reservoir_deploy.sandbox.promotion import promoting

        promoting.withdraw(project, who, name, job)

    return router
