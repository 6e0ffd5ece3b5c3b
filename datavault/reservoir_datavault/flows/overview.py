"""What pages say about the flows in `flows/`."""

from dataclasses import dataclass, field

from reservoir.access.principal import Principal
from reservoir.access.rights import Rights, rights_of
from reservoir.errors import Forbidden, NotFound, ReservoirError, suggestion
from reservoir.project import Project
from reservoir_datavault.flows.api import FlowFile
from reservoir_datavault.flows.plan import Mistakes, Plan
from reservoir_datavault.flows.reports.wording import Part, business_parts


@dataclass(frozen=True)
class FlowSummary:
    name: str
    file: str
    description: str | None = None
    reads: list[str] = field(default_factory=list)
    writes: list[str] = field(default_factory=list)
    parts: list[Part] = field(default_factory=list)  # its business view, which needs no tables
    mistakes: list[str] = field(default_factory=list)
    plan: Plan | None = None  # unless it has mistakes


def list_flows(project: Project, principal: Principal, *, check: bool = True) -> list[FlowSummary]:
    """As with a job, a user sees a flow only if they may read all of every table that it reads.

    Without `check`, which is slow, it has no plan, and only the mistakes that need no tables.
    """
    rights = rights_of(project, principal)
    return [found for file in flow_files(project).values() if (found := _summary(file, rights, check))]


def describe_flow(project: Project, principal: Principal, name: str) -> FlowSummary:
    files, rights = flow_files(project), rights_of(project, principal)
    if found := name in files and _summary(files[name], rights, check=True):
        return found
    if rights.everything:
        raise NotFound(
            f"There is no flow {name}.{suggestion(name, files) or ' Flows are YAML files in flows/.'}"
        )
    raise Forbidden(
        f"{principal.name} may not see flow {name}. That needs an unrestricted grant on all that it reads. "
        "Ask an administrator."
    )


def flow_files(project: Project) -> dict[str, FlowFile]:
    paths = sorted((project.root / "flows").glob("[!.]*"))
    found = {path.stem: path for path in paths if path.suffix in (".yml", ".yaml") and path.is_file()}
    return {name: FlowFile(project, path) for name, path in found.items()}


def _summary(file: FlowFile, rights: Rights, check: bool) -> FlowSummary | None:
    name, shown = file.path.stem, f"flows/{file.path.name}"
    try:
        flow = file.read()
    except ReservoirError as error:
        return FlowSummary(name, shown, mistakes=_each(error)) if rights.everything else None
    reads = sorted({table.lower() for table in flow.tables_read})
    if not (rights.everything or (reads and all(map(rights.whole, reads)))):
        return None
    try:
        plan, mistakes = file.compile() if check else None, []
    except ReservoirError as error:
        plan, mistakes = None, _each(error)
    writes = [str(table) for table in flow.tables_written]
    return FlowSummary(name, shown, flow.description, reads, writes, business_parts(flow), mistakes, plan)


def _each(error: ReservoirError) -> list[str]:
    return list(map(str, error.found if isinstance(error, Mistakes) else [error]))
