"""The project report: for each data project, where it stands, what it uses and what it has made."""

from datetime import UTC, datetime
from typing import Literal

import msgspec

from reservoir.access.grants import described, list_grants
from reservoir.access.principal import OWNER, Principal, sandbox_grantee
from reservoir.access.rights import rights_of
from reservoir.jobs.overview import summary
from reservoir.project import Project
from reservoir_deploy.sandbox.control import home, status, usage
from reservoir_deploy.sandbox.model import Description, Sandbox, Stage, State
from reservoir_deploy.sandbox.notebooks import Notebook, notebooks
from reservoir_deploy.sandbox.requests import find_sandbox, is_member, list_sandboxes


class DataUse(msgspec.Struct, frozen=True):
    table: str
    answer: Literal["waiting", "granted", "denied", "revoked", "expired"]
    by: str | None = None
    detail: str = ""  # a grant's terms, or the reason for a refusal


class PromotedJob(msgspec.Struct, frozen=True):
    name: str
    code: str
    table: str
    when: str
    state: str  # as `job list` shows it


class ProducedTable(msgspec.Struct, frozen=True):
    name: str
    bytes: int


class ProjectReport(msgspec.Struct, frozen=True, kw_only=True):
    name: str
    state: State
    running: bool
    stage: Stage
    description: Description
    requested: datetime
    until: datetime | None
    data: list[DataUse]
    cpu_seconds: float
    storage_bytes: int
    notebooks: list[Notebook]  # for members only
    jobs: list[PromotedJob] = []
    tables: list[ProducedTable] = []  # those of withdrawn jobs too


def project_reports(project: Project, by: Principal) -> list[ProjectReport]:
    return [_report(project, by, sandbox) for sandbox in list_sandboxes(project, by)]


def project_report(project: Project, by: Principal, name: str) -> ProjectReport:
    return _report(project, by, find_sandbox(project, by, name))


def _report(project: Project, by: Principal, sandbox: Sandbox) -> ProjectReport:
    name = sandbox.description.name
    spent, written = usage(project, name), notebooks(home(project, name))
    jobs, tables = _jobs(project, sandbox), _tables(project, sandbox)
    reached: Stage = "data understanding" if sandbox.until else "business understanding"
    return ProjectReport(
        name=name,
        state=sandbox.state(datetime.now(UTC)),
        running=status(project, name).running,
        stage=sandbox.stage or ("deployment" if jobs else reached),
        description=sandbox.description,
        requested=sandbox.requested,
        until=sandbox.until,
        data=_data(project, by, sandbox),
        cpu_seconds=spent.cpu_seconds,
        storage_bytes=spent.bytes + sum(table.bytes for table in tables),
        notebooks=written if is_member(by, sandbox) else [],
        jobs=jobs,
        tables=tables,
    )


def _jobs(project: Project, sandbox: Sandbox) -> list[PromotedJob]:
    found = [(each, summary(project, each.job, 1)) for each in sandbox.promotions if each.frozen]
    return [
        PromotedJob(each.job, each.order.code or "", each.table, job.when or "", job.state)
        for each, job in found
        if job.file
    ]


def _tables(project: Project, sandbox: Sandbox) -> list[ProducedTable]:
    heads = [(each, project.lake.table(each.table).snapshot()) for each in sandbox.promotions]
    return [
        ProducedTable(each.table, sum(head.files["size_bytes"].to_pylist()) if len(head.files) else 0)
        for each, head in heads
        if head and head.facts.job == each.job
    ]


def _data(project: Project, by: Principal, sandbox: Sandbox) -> list[DataUse]:
    grantee, rights = sandbox_grantee(sandbox.description.name), rights_of(project, by)
    held = {each.resource: each for each in list_grants(project, OWNER, grantee)}
    decisions = {decision.table: decision for decision in sandbox.decisions}

    def use(table: str) -> DataUse:
        if grant := held.get(table):
            terms = grant.terms if rights.owns(table) else grant.terms.without_filter()
            return DataUse(
                table, "granted" if grant.holds(datetime.now(UTC)) else "expired", grant.by, described(terms)
            )
        if not (decision := decisions.get(table)):
            return DataUse(table, "waiting")
        return (
            DataUse(table, "revoked")
            if decision.approved
            else DataUse(table, "denied", decision.by, decision.reason)
        )

    return [use(table) for table in sandbox.description.tables]
