"""`/connectors`."""

from contextlib import suppress
from typing import Any, get_args
from urllib.parse import quote

import msgspec
from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse

from reservoir.errors import ReservoirError
from reservoir.web import ADMINS_ONLY
from reservoir_connectors.cluster import offsets
from reservoir_connectors.cluster.control import Control, NotFreed
from reservoir_connectors.cluster.entries import Entry, Missing, Target, View, existing
from reservoir_connectors.cluster.overview import active_topics
from reservoir_connectors.cluster.unread import sink_lag
from reservoir_connectors.configs import text_keys
from reservoir_connectors.hiding import masked
from reservoir_connectors.rest import bodies
from reservoir_connectors.rest.bodies import Described
from reservoir_connectors.rest.requests import Body, Content, Controlled, is_set
from reservoir_connectors.status import log

_CREATION = {"name", "config", "initial_state"}
router = APIRouter(prefix="/connectors", dependencies=ADMINS_ONLY)


@router.get("")
def list_connectors(request: Request, control: Controlled) -> Any:
    view, wanted = control.store.view(), request.query_params.getlist("expand")
    if not wanted:
        return list(view.connectors())
    parts = {
        "status": lambda name: _status(view, name, request, control),
        "info": lambda name: bodies.info(name, view.entries[name]),
    }
    return {name: {part: parts[part](name) for part in wanted if part in parts} for name in view.connectors()}


@router.post("")
def create(request: Request, control: Controlled, body: Body) -> Response:
    name, config = body.get("name"), body.get("config")
    if not isinstance(name, str) or not isinstance(config, dict) or body.keys() - _CREATION:
        raise ReservoirError(
            'The body must be {"name": "...", "config": {...}}, and may add "initial_state".'
        )
    target: Any = str(body.get("initial_state") or "running").lower()
    if target not in get_args(Target):
        raise ReservoirError("`initial_state` must be RUNNING, PAUSED or STOPPED.")
    return _created(request, name.strip(), control.create(name.strip(), text_keys(config), target))


@router.get("/{name}")
def describe(name: str, control: Controlled) -> Described:
    return bodies.info(name, existing(control.store.entries(), name))


@router.delete("/{name}")
def delete(name: str, control: Controlled) -> Response:
    existing(control.store.entries(), name)
    try:
        if reason := control.remove(name):
            log.warning("The positions of connector %s are cleared. %s", name, reason)
    except NotFreed as error:  # or one with a wrong password could never be deleted
        log.warning("%s", error)
    return Response(status_code=204)


@router.get("/{name}/config")
def read_config(name: str, control: Controlled) -> dict[str, str]:
    return masked(existing(control.store.entries(), name).keys)


@router.put("/{name}/config")
def put_config(name: str, request: Request, control: Controlled, body: Body) -> Response:
    entry, is_new = control.put(name, text_keys(body))
    return _created(request, name, entry) if is_new else JSONResponse(bodies.info(name, entry))


@router.patch("/{name}/config")
def patch_config(name: str, control: Controlled, body: Body) -> Described:
    return bodies.info(name, control.patch(name, {**dict.fromkeys(body), **text_keys(body)}))


@router.get("/{name}/status")
def read_status(name: str, request: Request, control: Controlled) -> Described:
    return _status(control.store.view(), name, request, control)


@router.put("/{name}/pause")
def pause(name: str, control: Controlled) -> Response:
    control.aim(name, "paused")
    return Response(status_code=202)


@router.put("/{name}/resume")
def resume(name: str, control: Controlled) -> Response:
    control.aim(name, "running")
    return Response(status_code=202)


@router.put("/{name}/stop")
def stop(name: str, control: Controlled) -> Response:
    control.aim(name, "stopped")
    return Response(status_code=204)


@router.post("/{name}/restart")
def restart(name: str, request: Request, control: Controlled) -> Response:
    """Only tasks run here, so without `includeTasks` there is nothing to restart."""
    status = read_status(name, request, control)
    with_tasks, only_failed = is_set(request, "includeTasks"), is_set(request, "onlyFailed")
    if not with_tasks and not only_failed:
        return Response(status_code=204)
    chosen = [
        task for task in status["tasks"] if with_tasks and (task["state"] == "FAILED" or not only_failed)
    ]
    control.restart(name, [task["id"] for task in chosen])
    for part in chosen if only_failed else [status["connector"], *chosen]:
        part["state"] = "RESTARTING"
    return JSONResponse(status, 202)


@router.get("/{name}/tasks")
def list_tasks(name: str, control: Controlled) -> list[Described]:
    return bodies.task_configs(name, existing(control.store.entries(), name))


@router.get("/{name}/tasks/{number:int}/status")
def read_task_status(name: str, number: int, request: Request, control: Controlled) -> Any:
    for task in read_status(name, request, control)["tasks"]:
        if task["id"] == number:
            return task
    raise Missing(f"No status found for task {name}-{number}")


@router.post("/{name}/tasks/{number:int}/restart")
def restart_task(name: str, number: int, control: Controlled) -> Response:
    control.restart(name, [number])
    return Response(status_code=204)


@router.get("/{name}/topics")
def list_topics(name: str, control: Controlled) -> Described:
    view = control.store.view()
    return {name: {"topics": active_topics(view, name) if name in view.connectors() else []}}


@router.put("/{name}/topics/reset")
def reset_topics(name: str, control: Controlled) -> Response:
    with suppress(Missing):
        control.reset_topics(name)
    return Response(status_code=202)


@router.get("/{name}/offsets")
def read_offsets(name: str, control: Controlled) -> Any:
    return msgspec.to_builtins(offsets.read_offsets(control, name))


@router.patch("/{name}/offsets")
def alter_offsets(name: str, control: Controlled, content: Content) -> dict[str, str]:
    offsets.alter_offsets(control, name, offsets.parse_offsets(content))
    return {"message": "The offsets for this connector have been altered successfully"}


@router.delete("/{name}/offsets")
def reset_offsets(name: str, control: Controlled) -> dict[str, str]:
    offsets.reset_offsets(control, name)
    return {"message": "The offsets for this connector have been reset successfully"}


def _status(view: View, name: str, request: Request, control: Control) -> Described:
    status = bodies.status(view, name, request.app.state.worker_id, details := is_set(request, "details"))
    if details and (entry := view.entry(name)).is_sink:
        status["connector"]["lag"] = sink_lag(control.project, control.store.cluster, entry.keys)
    return status


def _created(request: Request, name: str, entry: Entry) -> Response:
    location = f"{request.base_url}connectors/{quote(name)}"
    return JSONResponse(bodies.info(name, entry), 201, {"Location": location})
