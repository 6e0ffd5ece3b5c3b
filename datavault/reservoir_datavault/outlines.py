"""What the catalogue says of a model's views."""

from reservoir.views import Outline
from reservoir_datavault.derived import inputs
from reservoir_datavault.model import Derived, Hub, Link, Model
from reservoir_datavault.names import View, views

_FORMS = {
    "rows": "",
    "current": ", as it is now",
    "history": ", with all its versions",
    "dimension": ", with its current details",
    "dimension_history": ", with the history of its details",
    "fact": ", with its business keys and current details",
}


def outlines(model: Model) -> dict[str, Outline]:
    return {name: _outline(model, view) for name, view in views(model).items() if view.form in _FORMS}


def _outline(model: Model, view: View) -> Outline:
    entity = view.entity
    description = f"The vault's {type(entity).__name__.lower()} {entity.name}{_FORMS[view.form]}"
    return Outline(entity.name.place.rpartition(":")[0], description, tuple(sorted(_reads(model, view))))


def _reads(model: Model, view: View) -> set[str]:
    entity = view.entity
    if isinstance(entity, Derived):
        return {raw.view for raw in inputs(entity)}
    if view.name == entity.view:
        return {str(source.table) for source in entity.sources}
    details = model.satellites(entity) if isinstance(entity, Hub | Link) else []
    hubs = map(model.hub, entity.roles) if isinstance(entity, Link) else ()
    return {entity.view, *(each.view for each in details if each.single), *(hub.view for hub in hubs)}
