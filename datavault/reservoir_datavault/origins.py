"""The source columns that each of the vault's views is made from, and so needs grants on."""

from collections.abc import Iterator

from reservoir.lake.columns import SYSTEM_NAMES
from reservoir.query.sql import name
from reservoir_datavault.model import Hub, Link, Model, Raw, Reference, Satellite
from reservoir_datavault.names import View, views
from reservoir_datavault.vault import Vault, raw_inputs


def source_columns(vault: Vault, view: str) -> dict[str, set[str] | None]:
    """By table. None for one of change capture, whose envelope is used all over."""
    found: dict[str, set[str] | None] = {}
    for entity in _entities(vault.model, views(vault.model)[view]):
        system = {path.partition(".")[0].lower() for path in _paths(entity)}.intersection(SYSTEM_NAMES)
        for feed in vault.shape(entity).feeds:
            table = vault.tables.source(feed.table)
            used = {column for column in table.types if name(column) in feed.events}.difference(SYSTEM_NAMES)
            earlier = found.get(feed.table) or set()
            found[str(feed.table)] = None if table.change_capture else earlier | used | system
    return found


def _entities(model: Model, view: View) -> list[Raw]:
    entity = view.entity
    if view.form not in ("dimension", "dimension_history", "fact"):
        return raw_inputs(entity)
    assert isinstance(entity, Hub | Link)
    hubs = [model.hub(role) for role in entity.roles] if isinstance(entity, Link) else []
    return [entity, *hubs, *(satellite for satellite in model.satellites(entity) if satellite.single)]


def _paths(entity: Raw) -> Iterator[str]:
    """All that the model itself names in the entity's sources."""
    for source in entity.sources:
        yield from filter(None, (*source.keys, source.load_date, source.record_source, source.deleted))
    if not isinstance(entity, Hub):
        yield from entity.columns.values()
    if isinstance(entity, Satellite | Reference) and entity.effective:
        yield entity.effective
    if isinstance(entity, Satellite):
        yield from entity.hashdiff
