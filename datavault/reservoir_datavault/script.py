"""`vault sql`: the views as statements that read their sources by name."""

from collections.abc import Sequence

from reservoir.access.principal import OWNER
from reservoir.errors import ReservoirError, suggestion
from reservoir.project import Project
from reservoir.query.sql import name
from reservoir.views import MOMENT
from reservoir_datavault.names import views
from reservoir_datavault.tables import Tables
from reservoir_datavault.vault import open_vault


class _ByName(Tables):
    def rows(self, table: str) -> str:
        return f"FROM {name(table)}"


def statements(project: Project, wanted: Sequence[str] = ()) -> dict[str, str]:
    """A CREATE statement for each of these views, or for all. Each stands alone."""
    with open_vault(project, OWNER, use_stored=False) as vault:
        vault.tables = _ByName(vault.relations)
        if not (known := views(vault.model)):
            raise ReservoirError("The project has no vault. Describe one in a file such as vault/model.yml.")
        found = {}
        for view in wanted or known:
            if view not in known:
                hint = suggestion(view, known) or f" It has {', '.join(known)}."
                raise ReservoirError(f"The vault has no view {view}.{hint}")
            head = f"MACRO {view}({MOMENT}) AS TABLE" if known[view].form == "as_of" else f"VIEW {view} AS"
            found[view] = f"CREATE {head}\n{vault.select(view)};"
        return found
