"""What each entity of a model stands for, in a sentence."""

from reservoir_datavault.model import Bridge, Entity, Hub, Link, Pit, Reference, Satellite


def kind_of(entity: Entity) -> str:
    return "point-in-time table" if isinstance(entity, Pit) else type(entity).__name__.lower()


def meaning(entity: Entity) -> str:
    match entity:
        case Hub():
            return f"Each {entity.name} once, known by {', '.join(entity.key)}."
        case Link():
            apart = f", told apart by {', '.join(entity.key)}" if entity.key else ""
            return f"Each {entity.name}, which joins {', '.join(role.name for role in entity.roles)}{apart}."
        case Satellite():
            return _of_satellite(entity)
        case Reference():
            return f"Looks up {', '.join(entity.columns)} by {', '.join(entity.key)}."
        case Pit():
            versions = ", ".join(satellite.view for satellite in entity.satellites)
            return f"For each {entity.parent.name} and snapshot, the versions that held in {versions}."
        case Bridge():
            return f"The way from each {entity.parent.name} to {', then '.join(one.end.name for one in entity.path)}."


def _of_satellite(satellite: Satellite) -> str:
    parent = satellite.parent.name
    if satellite.driving_key:
        return f"From when to when each {parent} held, for each {', '.join(r.name for r in satellite.driving_key)}."
    if not satellite.columns:
        return f"When each {parent} came and went."
    rows = f", with a row for each {', '.join(satellite.multi_active)}" if satellite.multi_active else ""
    return f"The history of each {parent}'s {', '.join(satellite.columns)}{rows}."
