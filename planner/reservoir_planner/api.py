"""The planner over HTTP. It writes no file, and reads only the project's own tables and domains."""

from typing import TYPE_CHECKING, Annotated

import msgspec
from fastapi import APIRouter, Body, Response
from pydantic import BaseModel, ConfigDict, Field

from reservoir.project import Project
from reservoir.web import Caller

if TYPE_CHECKING:
    from reservoir_planner.intents.report import Report


class _Weights(BaseModel):
    model_config = ConfigDict(extra="forbid")
    time: float = 1
    money: float = 1
    quality: float = 1


class _Asked(BaseModel):
    model_config = ConfigDict(extra="forbid")
    table: str
    intents: list[str] | str
    into: str | None = None
    types: dict[str, str] = {}
    prefer: list[str] = []
    options: dict[str, str] = {}
    weights: _Weights = _Weights()
    time_limit: Annotated[float, Field(gt=0, le=60)] = 10
    all: bool = False
    when: dict[str, object] | str | None = None


class _Signatures(BaseModel):
    model_config = ConfigDict(extra="forbid")
    request: object
    steps: object
    time_limit: Annotated[float, Field(gt=0, le=60)] = 10


def planner_router(project: Project) -> APIRouter:
    """The planner is imported by the first request, so that the console starts without it."""
    router = APIRouter()

    @router.post("/api/plan")
    def plan_intents(who: Caller, asked: _Asked) -> dict[str, object]:
        from reservoir_planner.intents import Request, Weights, job_text, plan
        from reservoir_planner.intents.report import answer_report
        from reservoir_planner.intents.request import MOST_WORKFLOWS

        request = Request(
            **asked.model_dump(exclude={"weights", "all"}),
            weights=Weights(**asked.weights.model_dump()),
            workflows=MOST_WORKFLOWS if asked.all else 1,
        )
        answer = plan(project, request, principal=who)
        runnable = all(step.operator.code for step in answer.best.steps)
        return answer_report(answer) | {"job": job_text(project, answer) if runnable else None}

    @router.post("/api/plan/signatures")
    def plan_signatures(who: Caller, asked: _Signatures) -> Response:
        from reservoir_planner.signatures import answer, model, planning

        request = model.converted(asked.request, model.Request, "The request")
        steps = model.converted(asked.steps, list[model.Step], "The steps")
        pipeline = planning.plan_pipeline(request, steps, asked.time_limit)
        return Response(msgspec.json.encode(answer.as_json(pipeline)), media_type="application/json")

    @router.post("/api/plan/signatures/tasks")
    def signature_tasks(who: Caller, steps: Annotated[list[object], Body()]) -> dict[str, list[str]]:
        from reservoir_planner.signatures import model

        return {"available_tasks": model.tasks_offered(model.converted(steps, list[model.Step], "The steps"))}

    def listing(what: str) -> "list[Report]":
        from reservoir_planner.intents.domain import load_domain
        from reservoir_planner.intents.report import LISTINGS

        return LISTINGS[what](load_domain(project))

    @router.get("/api/plan/intents")
    def intents(who: Caller) -> list[dict[str, object]]:
        return listing("intents")

    @router.get("/api/plan/tasks")
    def tasks(who: Caller) -> list[dict[str, object]]:
        return listing("operators")

    @router.get("/api/plan/types")
    def types(who: Caller) -> list[dict[str, object]]:
        return listing("types")

    return router
