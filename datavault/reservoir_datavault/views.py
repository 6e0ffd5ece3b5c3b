"""How queries find the vault's views. It imports the rest only for a name that could be one."""

import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from reservoir.errors import ReservoirError
from reservoir.project import Project
from reservoir.views import Outline
from reservoir_datavault.files import model_files

if TYPE_CHECKING:
    from reservoir.query.relations import Relations

_OURS = re.compile(r"(hub|link|sat|ref|pit|bridge|dim|fact)_")


class VaultViews:
    def has(self, project: Project, name: str) -> bool:
        return bool(_OURS.match(name)) and name in self.names(project)

    def names(self, project: Project) -> Collection[str]:
        if not model_files(project):
            return ()
        from reservoir_datavault.loader import load_model
        from reservoir_datavault.names import views

        return views(load_model(project))

    def sources(self, relations: "Relations", name: str) -> Mapping[str, Collection[str] | None]:
        from reservoir_datavault.origins import source_columns
        from reservoir_datavault.vault import Vault

        return source_columns(Vault(relations, use_stored=False), name)

    def files(self, project: Project) -> Collection[Path]:
        return model_files(project)

    def outlines(self, project: Project) -> Mapping[str, Outline]:
        if not model_files(project):
            return {}
        from reservoir_datavault.loader import load_model
        from reservoir_datavault.outlines import outlines

        return outlines(load_model(project))

    def refresh(self, project: Project, name: str) -> None:
        from reservoir_datavault.build import build

        for built in build(project, [name]):
            if built.action == "needs --rebuild":
                raise ReservoirError("Its model has changed. Run `reservoir vault build --rebuild`.")

    def select(self, relations: "Relations", name: str) -> str:
        from reservoir_datavault.vault import Vault

        return Vault(relations).select(name)


VIEWS = VaultViews()
