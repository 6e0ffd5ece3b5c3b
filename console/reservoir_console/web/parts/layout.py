"""Where the nodes of a directed graph go: in columns from left to right, with few crossings."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean

Place = tuple[int, float]  # a column, and the height of a node's middle, in rows
Edge = tuple[Hashable, Hashable]
_LANE = 0.25  # the rows that an edge takes up where it passes a column
_SWEEPS = 4


@dataclass(frozen=True)
class Layout:
    places: dict[Hashable, Place]
    routes: dict[Edge, list[Place]]  # from source to target, with one place in each column on the way
    columns: int
    rows: float


@dataclass(frozen=True)
class _Bend:
    """Where the edges out of one node pass a column."""

    source: Hashable
    column: int


def lay_out(nodes: Sequence[Hashable], edges: Iterable[Edge]) -> Layout:
    """No two nodes overlap, and no edge runs through one. Only an edge that closes a cycle points left."""
    order = {node: number for number, node in enumerate(nodes)}
    given = list(dict.fromkeys(edge for edge in edges if edge[0] != edge[1] and order.keys() >= set(edge)))
    column = _columns(nodes, given)
    chains = {edge: _chain(edge, column) for edge in given}
    links = list(dict.fromkeys(link for chain in chains.values() for link in pairwise(chain)))
    column |= {end: end.column for _, end in links if isinstance(end, _Bend)}
    height: dict[Hashable, float] = {}
    rows = 0.0
    for members, own_links in _components(list(column), links):
        rows = _stack(members, own_links, column, height, top=rows)
    routes = {
        edge: [(column[one], height[one]) for one in (chain if chain[0] == edge[0] else reversed(chain))]
        for edge, chain in chains.items()
    }
    places = {node: (column[node], height[node]) for node in nodes}
    return Layout(places, routes, max(column.values(), default=-1) + 1, rows)


def _chain(edge: Edge, column: dict[Hashable, int]) -> list[Hashable]:
    left, right = sorted(edge, key=column.__getitem__)
    return [left, *(_Bend(left, between) for between in range(column[left] + 1, column[right])), right]


def _columns(nodes: Sequence[Hashable], edges: Sequence[Edge]) -> dict[Hashable, int]:
    """Each node lies right of what feeds it, and one that nothing feeds lies next to what it feeds."""
    onward: dict[Hashable, list[Hashable]] = defaultdict(list)
    for source, target in edges:
        onward[source].append(target)
    fed = {target for _, target in edges}
    order = _depth_first(sorted(nodes, key=fed.__contains__), onward)
    turn = {node: number for number, node in enumerate(order)}
    forward = sorted((sorted(edge, key=turn.__getitem__) for edge in edges), key=lambda edge: turn[edge[0]])
    column = dict.fromkeys(nodes, 0)
    for left, right in forward:
        column[right] = max(column[right], column[left] + 1)
    for node in onward.keys() - fed:
        column[node] = min((column[target] - 1 for target in onward[node]), default=0)
    return column


def _depth_first(starts: Sequence[Hashable], onward: dict[Hashable, list[Hashable]]) -> list[Hashable]:
    """Nodes before what they lead to, but for cycles."""
    seen, finished = set[Hashable](), []
    for start in starts:
        path = [] if start in seen else [(start, iter(onward[start]))]
        seen.add(start)
        while path:
            if (ahead := next((one for one in path[-1][1] if one not in seen), None)) is None:
                finished.append(path.pop()[0])
            else:
                seen.add(ahead)
                path.append((ahead, iter(onward[ahead])))
    return finished[::-1]


def _components(nodes: list[Hashable], links: list[Edge]) -> list[tuple[list[Hashable], list[Edge]]]:
    """The parts that hang together, in the order of their first nodes."""
    near: dict[Hashable, list[Hashable]] = defaultdict(list)
    for left, right in links:
        near[left].append(right)
        near[right].append(left)
    parts: dict[Hashable, tuple[list[Hashable], list[Edge]]] = {}
    first: dict[Hashable, Hashable] = {}
    for node in nodes:
        if node not in first:
            first |= dict.fromkeys(_depth_first([node], near), node)
        parts.setdefault(first[node], ([], []))[0].append(node)
    for link in links:
        parts[first[link[0]]][1].append(link)
    return list(parts.values())


def _stack(
    members: list[Hashable],
    links: list[Edge],
    column: dict[Hashable, int],
    height: dict[Hashable, float],
    top: float,
) -> float:
    """Set the members' heights below `top`, each near its neighbours'. Returns where they end."""
    columns: dict[int, list[Hashable]] = defaultdict(list)
    for node in members:
        columns[column[node]].append(node)
    before, after = defaultdict(list), defaultdict(list)
    for left, right in links:
        after[left].append(right)
        before[right].append(left)
    room = max(sum(map(_room, nodes)) for nodes in columns.values())
    for nodes in columns.values():
        height |= _spread(dict.fromkeys(nodes, top + room / 2), top, top + room)
    for sweep in range(_SWEEPS + 1):
        near = after if sweep % 2 else before
        for number in sorted(columns, reverse=bool(sweep % 2)):
            wanted = {node: fmean(height[one] for one in near[node] or [node]) for node in columns[number]}
            height |= _spread(wanted, top, top + room)
    return top + room


def _spread(wanted: dict[Hashable, float], top: float, bottom: float) -> dict[Hashable, float]:
    """Heights as near to the wanted ones as leaves each node its room. Nodes that collide move as a block."""
    blocks: list[tuple[float, float, list[Hashable]]] = []  # start, room, nodes
    for node in sorted(wanted, key=wanted.__getitem__):
        start, room, nodes = wanted[node] - _room(node) / 2, _room(node), [node]
        while True:
            start = max(top, min(start, bottom - room))
            if not blocks or blocks[-1][0] + blocks[-1][1] <= start:
                break
            above, its_room, its_nodes = blocks.pop()
            start = (above * its_room + (start - its_room) * room) / (its_room + room)
            room, nodes = its_room + room, its_nodes + nodes
        blocks.append((start, room, nodes))
    heights = {}
    for start, _, nodes in blocks:
        for node in nodes:
            heights[node] = start + _room(node) / 2
            start += _room(node)
    return heights


def _room(node: Hashable) -> float:
    return _LANE if isinstance(node, _Bend) else 1
