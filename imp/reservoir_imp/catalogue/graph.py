"""Lineage as it is now: what writers have recorded, less what is gone, with the edges of topics and views."""

from collections.abc import Collection, Iterator, Mapping

import msgspec

from reservoir.access.principal import Principal
from reservoir.lineage import Edge, Node, all_edges, leading_from
from reservoir.project import Project
from reservoir_imp.catalogue.listing import meant
from reservoir_imp.catalogue.model import Listed
from reservoir_imp.catalogue.refresh import refresh_tables
from reservoir_imp.catalogue.shelves import Shelves, open_shelves

ORIGINS = ("file", "database", "index")
MOST_ORIGINS = 3  # of one table. More become one node, which counts them


class Graph(msgspec.Struct, frozen=True):
    nodes: list[Node]
    edges: list[Edge]


def lineage_graph(project: Project, principal: Principal) -> Graph:
    """All of it, sorted. Only administrators see the files and databases that were loaded."""
    with open_shelves(project) as shelves:
        refresh_tables(project, shelves, quick=True)
        listed = shelves.listed.all()
        edges = current_edges(project, shelves, listed, listed if principal.admin else ())
    ends = (node for edge in edges for node in (edge.source, edge.target))
    return Graph(sorted({*ends, *map(node_of, listed.values())}), sorted(edges))


def node_of(listed: Listed) -> Node:
    return Node(listed.kind, listed.topic if listed.kind == "topic" and listed.topic else listed.name)


def downstream(edges: Collection[Edge], table: Listed) -> list[Edge]:
    """Sinks and streaming jobs take a table's rows from its topic, so they count too."""
    if not table.topic:
        return leading_from(edges, node_of(table))
    topic = Node("topic", table.topic)
    return [edge for edge in leading_from(edges, topic) if edge != Edge(topic, node_of(table))]


def current_edges(
    project: Project, shelves: Shelves, listed: Mapping[str, Listed], with_origins: Collection[str]
) -> set[Edge]:
    nodes = {name: node_of(each) for name, each in listed.items()}
    recorded, jobs = (
        all_edges(project),
        {job.job: job.reads for job in shelves.jobs.all().values() if job.reads},
    )
    edges = {*_declared(listed, nodes), *_loaded(recorded, listed, with_origins)}
    for edge in recorded:
        if edge.source.kind not in ORIGINS and _holds(edge, listed, jobs):
            ends = [nodes.get(end.name) if end.kind == "table" else end for end in (edge.source, edge.target)]
            edges |= {Edge(ends[0], ends[1])} if ends[0] and ends[1] else set()
    writing = {edge.source for edge in edges if edge.source.kind == "job"}
    for job in writing:
        reads = (meant(label, nodes) for label in jobs.get(job.name, ()))
        edges.update(Edge(nodes[name], job) for name in reads if name)
    # A table that a job loads in order to read it is its input, and a job that has left nothing is gone.
    edges -= {
        Edge(edge.target, edge.source)
        for edge in edges
        if (edge.source.kind, edge.target.kind) == ("table", "job")
        and listed[edge.source.name].writer == "load"
    }
    return {edge for edge in edges if edge.target.kind != "job" or edge.target in writing}


def _declared(listed: Mapping[str, Listed], nodes: Mapping[str, Node]) -> Iterator[Edge]:
    for name, each in listed.items():
        yield from (Edge(nodes[other], nodes[name]) for other in each.reads)
        if each.kind == "table" and each.writer != "load":
            yield Edge(Node("topic" if each.topic else "job", each.writer.partition(" ")[2]), nodes[name])


def _holds(edge: Edge, listed: Mapping[str, Listed], jobs: Collection[str]) -> bool:
    """A table knows its one writer, and a view or a job's file what it reads, better than any record."""
    if edge.target.kind == "table":
        target = listed.get(edge.target.name)
        # A job's step may also load a table, or build a view.
        return bool(
            target and edge.source.kind == "job" and (target.writer == "load" or target.kind == "view")
        )
    return not (edge.source.kind == "table" and edge.target.kind == "job" and edge.target.name in jobs)


def _loaded(recorded: list[Edge], listed: Mapping[str, Listed], tables: Collection[str]) -> Iterator[Edge]:
    origins: dict[Node, list[Node]] = {}
    for edge in recorded:
        if (
            edge.source.kind in ORIGINS
            and edge.target.name in tables
            and listed[edge.target.name].writer == "load"
        ):
            origins.setdefault(edge.target, []).append(edge.source)
    for table, sources in origins.items():
        if len(sources) > MOST_ORIGINS:
            first = min(sources)
            sources = [Node(first.kind, f"{first.name} and {len(sources) - 1:,} more")]
        yield from (Edge(source, table) for source in sources)
