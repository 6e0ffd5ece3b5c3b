"""Who asks the vault's API. It answers from an entity only if they may read all of its view."""

from reservoir.access.audit import record
from reservoir.access.principal import Principal
from reservoir.errors import Forbidden
from reservoir.project import Project
from reservoir_datavault.model import Entity, Reference


class Reader:
    def __init__(self, project: Project, principal: Principal, committed: bool, asked: str = "") -> None:
        self._project, self._principal, self._asked = project, principal, asked
        self._recorded: set[str] = set()
        self._rights = None
        if not principal.unlimited:
            from reservoir.access.rights import rights_of

            self._rights = rights_of(project, principal, committed=committed)

    def may_read(self, entity: Entity) -> bool:
        return self._rights is None or self._rights.whole(_all_versions(entity))

    def require(self, entity: Entity) -> None:
        """Records the read, or the refusal."""
        if (view := _all_versions(entity)) in self._recorded:
            return
        allowed = self.may_read(entity)
        record(self._project, self._principal, "read" if allowed else "refused", view, self._asked)
        if not allowed:
            from reservoir.access.owners import whom_to_ask

            raise Forbidden(
                f"{self._principal.name} may not read all of {view}, which a look-up needs. "
                f"{whom_to_ask(self._project, view)}"
            )
        self._recorded.add(view)


def _all_versions(entity: Entity) -> str:
    return f"{entity.view}_history" if isinstance(entity, Reference) else entity.view
