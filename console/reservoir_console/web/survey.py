"""What the overview shows: the lineage, with the state of each node, as far as one user may see it."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import chain, islice
from typing import Literal, TypeVar

from reservoir.access.principal import OWNER, Principal
from reservoir.access.rights import rights_of
from reservoir.errors import ReservoirError
from reservoir.jobs.overview import summaries
from reservoir.lineage import Edge, Node
from reservoir.persist.traffic import Meter, Traffic
from reservoir.project import Project
from reservoir_console.web.polling import Poller
from reservoir_console.web.readings import CONNECTORS, TABLES
from reservoir_deploy.monitoring.alerts import Alert, alerts
from reservoir_deploy.status import Problem, RoleStatus, read_status
from reservoir_imp.catalogue.graph import lineage_graph, node_of

T = TypeVar("T")
# Which kind of node a role means when it reports on a part.
_PARTS: dict[str, Literal["connector", "job", "table", "topic", "view"]] = {
    "connect": "connector",
    "jobs": "job",
    "persister": "topic",
    "upkeep": "table",
    "vault": "view",
}


@dataclass(frozen=True)
class Condition:
    state: str | None = None  # of a connector or a job
    updated: datetime | None = None
    per_second: float | None = None
    lag: int | None = None


@dataclass(frozen=True)
class Failure:
    subject: Node | str  # or else the name of a service
    why: str


@dataclass(frozen=True)
class Survey:
    nodes: dict[Node, Condition]
    edges: list[Edge]
    failures: list[Failure] = field(default_factory=list)
    alerts: list[Alert] = field(default_factory=list)
    roles: list[RoleStatus] = field(default_factory=list)
    kinds: Counter[str] = field(default_factory=Counter)  # in the whole project
    is_cut: bool = False  # whether nodes are left out


_METER = Meter()
_LINEAGE = Poller(lambda project: lineage_graph(project, OWNER))
_JOBS = Poller(summaries)
_ALERTS = Poller(alerts, seconds=10)
_FAILURES_TOO = ("RoleDown", "ConnectorFailing", "StreamFailing")  # alerts that would say the same again
_TRAFFIC = Poller(
    lambda project: _METER.read(project, {one.topic: one.name for one in TABLES(project) if one.topic})
)


def survey(project: Project, principal: Principal, wanted: str, most: int) -> Survey:
    """An `excerpt`. Others than administrators get what they may read, with no figure or failure."""
    if not principal.admin:
        return _readable(project, principal, wanted, most)
    for poller in (_LINEAGE, TABLES, CONNECTORS, _JOBS, _TRAFFIC, _ALERTS):
        poller.begin(project)  # so that they wait side by side
    lineage, status = _LINEAGE(project), read_status(project.state)
    found = Survey(dict.fromkeys(lineage.nodes, Condition()), list(lineage.edges), roles=status.roles)
    for add in (_add_tables, _add_connectors, _add_jobs):
        add(project, found)
    found.alerts.extend(one for one in _ALERTS.if_ready(project) or [] if one.name not in _FAILURES_TOO)
    failing = {failure.subject for failure in found.failures}
    reported = (_failure(problem, found) for problem in status.problems)
    found.failures.extend(failure for failure in reported if failure.subject not in failing)
    failing |= {problem.role for problem in status.problems}
    found.failures.extend(
        Failure(role.name, f"It is {role.state}. `reservoir logs {role.name}` tells why.")
        for role in status.roles
        if role.state == "restarting" and role.name not in failing
    )
    found.kinds.update(node.kind for node in found.nodes)
    return excerpt(replace(found, edges=_among(found.nodes, found.edges)), wanted, most)


def _ready(poller: Poller[T], project: Project, found: Survey, service: str) -> T | None:
    """A server that is slow or away must not keep the rest from showing."""
    try:
        return poller.if_ready(project)
    except ReservoirError as error:
        found.failures.append(Failure(service, str(error)))
        return None


def _add_tables(project: Project, found: Survey) -> None:
    traffic = _ready(_TRAFFIC, project, found, "kafka") or {}
    for table in TABLES(project):
        flow = traffic.get(table.topic or "", Traffic(None, None))
        found.nodes[node_of(table)] = Condition(updated=table.updated, lag=flow.lag)
        if table.topic:
            found.nodes[Node("topic", table.topic)] = Condition(per_second=flow.per_second)


def _add_connectors(project: Project, found: Survey) -> None:
    if not (connectors := _ready(CONNECTORS, project, found, "connect")):
        return
    for gone in [node for node in found.nodes if node.kind == "connector"]:
        del found.nodes[gone]
    for name, one in connectors.by_name.items():
        node, status = Node("connector", name), one.status
        found.nodes[node] = Condition(status.state, status.last_success, lag=status.lag)
        found.failures.extend(Failure(node, why) for why in status.problems[:1])
        for topic in (Node("topic", name) for name in {*status.topics, status.topic} if name):
            found.nodes.setdefault(topic, Condition())
            found.edges.append(Edge(topic, node) if one.is_sink else Edge(node, topic))


def _add_jobs(project: Project, found: Survey) -> None:
    for job in _ready(_JOBS, project, found, "jobs") or []:
        node, last = Node("job", job.name), next(iter(job.runs), None)
        if job.file or node in found.nodes:
            found.nodes[node] = Condition(job.state, last.started if last else None)
        if job.file and (why := job.problem or (last.error if last and job.state == "failed" else None)):
            found.failures.append(Failure(node, why))


def _failure(problem: Problem, found: Survey) -> Failure:
    part = problem.part or ""
    names = (part.removeprefix("connector "), part.removeprefix("jobs/").rpartition(".")[0])
    meant = (Node(_PARTS[problem.role], name) for name in names if problem.role in _PARTS)
    node = next((node for node in meant if node in found.nodes), None)
    return Failure(node or ", ".join(filter(None, [problem.role, problem.part])), problem.problem)


def _readable(project: Project, principal: Principal, wanted: str, most: int) -> Survey:
    """Rights begin at what is granted or owned, and reach downstream. They are slow, so they are asked last."""
    rights, edges = rights_of(project, principal, committed=True), _LINEAGE(project).edges
    tables, given = {node_of(one): one for one in TABLES(project)}, rights.granted | rights.owned
    onward = _neighbours((edge.source, edge.target) for edge in edges)
    reached = _reach([node for node, one in tables.items() if one.name in given], onward)
    likely = {node: Condition(updated=tables[node].updated if node in tables else None) for node in reached}
    part = excerpt(Survey(likely, _among(likely, edges)), wanted, most)
    read = {node for node in part.nodes if node in tables and rights.reads(tables[node].name)}
    writers = {edge.source for edge in part.edges if edge.source.kind == "job" and edge.target in read}
    nodes = {node: condition for node, condition in part.nodes.items() if node in read or node in writers}
    return Survey(nodes, _among(nodes, part.edges), is_cut=part.is_cut)


def _among(nodes: Container[Node], edges: Iterable[Edge]) -> list[Edge]:
    return sorted({edge for edge in edges if edge.source in nodes and edge.target in nodes})


def excerpt(found: Survey, wanted: str, most: int) -> Survey:
    """At most so many nodes, around those whose names hold `wanted`: failing ones, then the lately changed."""
    failing = {failure.subject for failure in found.failures}

    def urgency(node: Node) -> tuple[bool, float]:
        updated = found.nodes[node].updated
        return node not in failing, -updated.timestamp() if updated else 0

    starts = sorted((node for node in found.nodes if wanted.lower() in node.name.lower()), key=urgency)
    before = _neighbours((edge.target, edge.source) for edge in found.edges)
    after = _neighbours((edge.source, edge.target) for edge in found.edges)
    chosen = dict.fromkeys(islice(filter(failing.__contains__, starts), most // 2))
    for start in starts:
        if len(chosen) >= most:
            break
        chosen |= dict.fromkeys(chain(*(islice(_reach([start], way), most // 2) for way in (before, after))))
    # In an order that does not follow the activity, so that boxes stay where they are.
    nodes = {
        node: found.nodes[node]
        for node in sorted(islice(chosen, most), key=lambda node: (node not in failing, node))
    }
    return replace(found, nodes=nodes, edges=_among(nodes, found.edges), is_cut=len(nodes) < len(found.nodes))


def _neighbours(pairs: Iterable[tuple[Node, Node]]) -> Mapping[Node, list[Node]]:
    near = defaultdict(list)
    for node, other in pairs:
        near[node].append(other)
    return near


def _reach(starts: list[Node], near: Mapping[Node, list[Node]]) -> Iterator[Node]:
    """The nearest first."""
    waiting, seen = list(starts), set(starts)
    for node in waiting:  # it grows meanwhile
        yield node
        waiting += [other for other in near[node] if other not in seen]
        seen.update(near[node])
