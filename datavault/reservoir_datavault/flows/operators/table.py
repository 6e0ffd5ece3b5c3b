"""The intrinsic operators, by the names that flows call them."""

from collections.abc import Callable

from reservoir.yaml_nodes import Node
from reservoir_datavault.flows.cubes import Cube
from reservoir_datavault.flows.operators import cells, derive, join, memory, roll_up, sets
from reservoir_datavault.flows.plan import Site

OPERATORS: dict[str, Callable[[Site, Cube, Node], Cube]] = {
    "slice": cells.keep_cells,
    "dice": cells.keep_cells,
    "latest": cells.latest,
    "project": cells.project,
    "derive": derive.derive,
    "join": join.join,
    "union": sets.union,
    "diff": sets.diff,
    "roll up": roll_up.roll_up,
    "push": cells.push,
    "pull": cells.pull,
    "recall": memory.recall,
    "count deleted": memory.count_deleted,
    "remember": memory.remember,
}
