"""Where data comes from: which files, connectors, topics and tables feed which.

SQLAlchemy is slow to import, so the functions import it when called.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from reservoir.project import Project


@dataclass(frozen=True, order=True)
class Node:
    kind: Literal["file", "database", "index", "connector", "topic", "table", "view", "job"]
    name: str


@dataclass(frozen=True, order=True)
class Edge:
    source: Node
    target: Node


def record(project: Project, source: Node, target: Node) -> None:
    """Note that data flows from `source` into `target`. Repeating this changes nothing."""
    record_all(project, [source], target)


def record_all(project: Project, sources: Sequence[Node], target: Node) -> None:
    """As `record` for each source, in one transaction."""
    from reservoir.store.columns import insert_if_new
    from reservoir.store.database import transaction
    from reservoir.store.tables import lineage

    into = {"target_kind": target.kind, "target_name": target.name}
    if rows := [{**into, "source_kind": source.kind, "source_name": source.name} for source in sources]:
        with transaction(project) as connection:
            connection.execute(insert_if_new(connection, lineage), rows)


def forget(project: Project, node: Node) -> None:
    """Drop the edges into something that is gone. What it made still comes from it.

    Never forget a job: rights to its tables rest on all that it has ever read.
    """
    from sqlalchemy import delete

    from reservoir.store.database import transaction
    from reservoir.store.tables import lineage

    with transaction(project) as connection:
        connection.execute(delete(lineage).filter_by(target_kind=node.kind, target_name=node.name))


def all_edges(project: Project) -> list[Edge]:
    """All that was ever recorded and not forgotten, in no order."""
    from sqlalchemy import select

    from reservoir.store.database import reading
    from reservoir.store.tables import lineage

    columns = (lineage.c.source_kind, lineage.c.source_name, lineage.c.target_kind, lineage.c.target_name)
    with reading(project) as connection:
        return [Edge(Node(*row[:2]), Node(*row[2:])) for row in connection.execute(select(*columns))]


def leading_to(edges: Iterable[Edge], node: Node) -> list[Edge]:
    """Every edge on a path into `node`, once each, sorted. Cycles are fine."""
    into: dict[Node, list[Edge]] = {}
    for edge in edges:
        into.setdefault(edge.target, []).append(edge)
    found = into.pop(node, [])
    for edge in found:  # it grows meanwhile
        found += into.pop(edge.source, [])
    return sorted(found)


def leading_from(edges: Iterable[Edge], node: Node) -> list[Edge]:
    """As `leading_to`, for the paths out of `node`."""
    backwards = leading_to((Edge(edge.target, edge.source) for edge in edges), node)
    return sorted(Edge(edge.target, edge.source) for edge in backwards)


def upstream(project: Project, node: Node) -> list[Edge]:
    """As `leading_to`, among the recorded edges, of which it reads no others."""
    from sqlalchemy import select, tuple_

    from reservoir.store.database import reading
    from reservoir.store.tables import lineage

    target = tuple_(lineage.c.target_kind, lineage.c.target_name)
    found = select(lineage).where(target == (node.kind, node.name)).cte(recursive=True)
    found = found.union(select(lineage).where(target == tuple_(found.c.source_kind, found.c.source_name)))
    with reading(project) as connection:
        return sorted(
            Edge(Node(row.source_kind, row.source_name), Node(row.target_kind, row.target_name))
            for row in connection.execute(select(found))
        )
