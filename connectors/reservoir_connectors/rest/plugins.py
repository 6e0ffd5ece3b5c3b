"""`/connector-plugins`: the installed classes, their keys, and checks of a config."""

from collections.abc import Iterable, Mapping
from dataclasses import MISSING
from importlib.metadata import version
from typing import Any, get_origin

from fastapi import APIRouter, Request

from reservoir.errors import ReservoirError
from reservoir.keys import BadKeys, Definition, Keys, Secret
from reservoir.web import ADMINS_ONLY
from reservoir_connectors import hiding
from reservoir_connectors.cluster.entries import Entry, Missing
from reservoir_connectors.configs import connector_classes, definitions, find_class, parse_config, text_keys
from reservoir_connectors.converters.choice import CONVERTERS
from reservoir_connectors.rest.requests import Body, Controlled
from reservoir_connectors.transforms.kinds import PREDICATES, TRANSFORMS

VERSION = version("reservoir-platform")
_GROUP = "Common"
_TYPES = {bool: "BOOLEAN", int: "LONG", float: "DOUBLE", tuple: "LIST", Secret: "PASSWORD"}
_PARTS: dict[str, dict[str, Keys[Any]]] = {
    "transformation": {name: kind.keys for name, kind in TRANSFORMS.items()},
    "predicate": {name: kind.keys for name, kind in PREDICATES.items()},
    "converter": CONVERTERS,
}
router = APIRouter(prefix="/connector-plugins", dependencies=ADMINS_ONLY)


@router.get("")
def list_plugins(request: Request) -> list[dict[str, str]]:
    found = {name: "sink" if is_sink else "source" for name, (is_sink, _) in connector_classes().items()}
    if request.query_params.get("connectorsOnly", "true").lower() != "true":
        found |= {name: kind for kind, parts in _PARTS.items() for name in parts}
    return [{"class": name, "type": kind, "version": VERSION} for name, kind in found.items()]


@router.get("/{plugin}/config")
def list_keys(plugin: str) -> list[dict[str, Any]]:
    parts = {name: keys for some in _PARTS.values() for name, keys in some.items()}
    parts |= {name.rpartition(".")[2]: keys for name, keys in parts.items()}
    if plugin in parts:
        return list(_described(parts[plugin].definitions).values())
    try:
        _, is_sink, connector_type = find_class(plugin)
    except BadKeys as error:
        raise Missing(error.faults["connector.class"]) from None
    return list(_described(definitions(connector_type, is_sink)).values())


@router.put("/{plugin}/config/validate")
def validate(plugin: str, control: Controlled, body: Body) -> dict[str, Any]:
    keys = text_keys(body)
    kind, is_sink, connector_type = find_class(plugin)
    if find_class(named := keys.setdefault("connector.class", plugin).strip())[0] != kind:
        raise ReservoirError(f"The config names the class {named}, but the path names {plugin}.")
    try:
        # A form that was filled from GET holds the masks of the stored connector's secrets.
        is_masked = any(hiding.HIDDEN in value for value in keys.values())
        stored = control.store.entries().get(keys.get("name", ""), Entry()).keys if is_masked else {}
        whole = hiding.unmasked(keys, stored)
        Entry().defined(whole, parse_config(whole, control.project.root))
        faults = {}
    except BadKeys as error:
        faults = {key: f"`{key}` {fault}" for key, fault in error.faults.items()}
    except ReservoirError as error:
        faults = {"connector.class": str(error)}
    known = {one.names[0]: one for one in definitions(connector_type, is_sink)}
    known |= {key: Definition(key, (key,), str, None, "", 0) for key in faults if key not in known}
    shown = hiding.masked(keys)
    configs = [
        {"definition": described, "value": _value(known[key], shown, faults.get(key))}
        for key, described in _described(known.values()).items()
    ]
    return {"name": named, "error_count": len(faults), "groups": [_GROUP], "configs": configs}


def _described(found: Iterable[Definition]) -> dict[str, dict[str, Any]]:
    return {
        one.names[0]: {
            "name": one.names[0],
            "type": _TYPES.get(get_origin(one.type) or one.type, "STRING"),
            "required": one.default is MISSING,
            "default_value": one.default_text,
            "importance": "HIGH" if one.default is MISSING else "MEDIUM",
            "documentation": one.doc,
            "group": _GROUP,
            "order_in_group": order,
            "width": "MEDIUM",
            "display_name": one.names[0],
            "dependents": [],
        }
        for order, one in enumerate(found, 1)
        if "*" not in one.names[0] or not one.doc
    }


def _value(definition: Definition, shown: Mapping[str, str], fault: str | None) -> dict[str, Any]:
    given = next((shown[name] for name in definition.names if name in shown), definition.default_text)
    return {
        "name": definition.names[0],
        "value": hiding.HIDDEN if given and definition.type is Secret else given,
        "recommended_values": list(definition.choices),
        "errors": [fault] if fault else [],
        "visible": True,
    }
