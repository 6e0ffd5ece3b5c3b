"""What a plan must respect in its project: who writes which table, and what the vault reads."""

from collections.abc import Iterator, Mapping
from functools import cache

from reservoir.access.principal import Principal
from reservoir.catalog import name_clash, view_files
from reservoir.errors import ReservoirError
from reservoir.naming import is_table_name
from reservoir.project import Project
from reservoir_planner.intents.model import Operator
from reservoir_planner.intents.request import Request
from reservoir_planner.intents.sampling import table_samples


class LakeColumns(Mapping[str, list[str]]):
    """Each table's columns. A table is opened only when it is asked about, since a lake may have thousands."""

    def __init__(self, project: Project) -> None:
        self._lake = project.lake
        self._head = cache(lambda name: project.lake.table(name).snapshot() if is_table_name(name) else None)

    def __getitem__(self, name: str) -> list[str]:
        if not (head := self._head(name)):
            raise KeyError(name)
        return [column.name for column in head.facts.columns]

    def __iter__(self) -> Iterator[str]:
        return filter(self._head, self._lake.names())

    def __len__(self) -> int:
        return sum(1 for _ in self)


def require_writable(project: Project, request: Request) -> None:
    target = request.target
    for name in (target, *[request.table] * bool(request.source)):
        if not is_table_name(name):
            raise ReservoirError(f"`{name}` is not a table name. Use letters, digits and `_`.")
    head = project.lake.table(target).snapshot()
    if target == request.table:
        why: str | None = "that is its own input"
    elif head:
        why = None if head.facts.job else f"its writer is {head.facts.writer}"
    else:
        why = name_clash(project, target, None)
    if why:
        raise ReservoirError(f"The job cannot write table {target}, since {why}. Give `--into` another name.")


def require_references(
    project: Project, operator: Operator, options: Mapping[str, str], principal: Principal
) -> None:
    for option, reference in operator.references.items():
        held = {sample.name.lower() for sample in table_samples(project, options[option], principal)}
        for field in reference.columns:
            if (column := options.get(f"columns.{field}", field)).lower() not in held:
                raise ReservoirError(
                    f"{operator.name} reads table {options[option]}, which has no column `{column}`. Name its "
                    f"column with `--option {operator.name}.columns.{field}=COLUMN`, or another table with "
                    f"`--option {operator.name}.{option}=TABLE`."
                )


def vault_may_read(project: Project, table: str) -> bool:
    """Directly, or through one of the project's views."""
    from reservoir_datavault.loader import load_model
    from reservoir_datavault.vault import raw_inputs

    raws = (raw for entity in load_model(project).entities.values() for raw in raw_inputs(entity))
    sources = {source.table.lower() for raw in raws for source in raw.sources}
    return not sources.isdisjoint([table, *view_files(project)])
