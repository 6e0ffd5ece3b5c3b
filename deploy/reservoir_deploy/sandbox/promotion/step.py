"""`sandbox: NAME`, the kind of step that `sandbox promote` writes."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path

from reservoir.access.principal import Principal
from reservoir.jobs.work import Isolate, Isolated, Kind
from reservoir.project import Project
from reservoir.yaml_nodes import Node


def _read(fields: Mapping[str, Node], folder: Path) -> Isolated:
    sandbox, code, frozen = (str(fields[key].word()) for key in ("sandbox", "run", "frozen"))
    if not re.fullmatch(r"[0-9a-f]{12}", frozen):
        raise fields["frozen"].error(f"`{frozen}` names no frozen code. `reservoir sandbox promote` sets it.")
    table = fields["input"].word() if "input" in fields else None

    def start(project: Project, log: Callable[[str], None]) -> Isolate:
        from reservoir_deploy.sandbox.promotion.isolate import Promoted

        return Promoted(project, log, sandbox, frozen, code, (table or "").lower())

    def is_member(project: Project, principal: Principal) -> bool:
        from reservoir_deploy.sandbox import records, requests

        return requests.is_member(principal, records.get_sandbox(project, sandbox))

    return Isolated(sandbox, table, start, is_member)


KIND = Kind(_read, required=("run", "frozen"), optional=("input",))
