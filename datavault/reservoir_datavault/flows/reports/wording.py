"""A flow in business words. It needs no tables, so it also describes versions that no longer compile."""

from collections.abc import Iterator
from dataclasses import dataclass

from reservoir.words import Word
from reservoir.yaml_nodes import Node
from reservoir_datavault.flows import nodes
from reservoir_datavault.flows.macro_calls import PARAMETER, Call
from reservoir_datavault.flows.model import Dimension, Extract, Facts, Flow, Macro, Source
from reservoir_datavault.flows.nodes import plainly
from reservoir_datavault.flows.reader import shipped_macros

_HISTORIES = {
    "type 1": "Keep only the latest values (type 1)",
    "type 2": "Keep a version for each change of {} (type 2)",
    "type 3": "Keep the latest values, and the previous value of {} (type 3)",
}
# The words for an operator's bare argument, and for each of its named ones.
_PHRASES = {
    "from": {"": "Start from {}"},
    "slice": {"": "Keep the cells where {}"},
    "dice": {"": "Keep the cells where {}"},
    "latest": {"": "Keep the latest by {}"},
    "project": {"": "Keep only {}", "keep": "keep only {}", "drop": "leave out {}", "rename": "rename {}"},
    "join": {
        "": "Look up {}",
        "with": "look up {}",
        "on": "by {}",
        "at": "as it was at {}",
        "range": "in the range {}",
        "take": "taking {}",
        "unmatched": "unmatched cells: {}",
    },
    "union": {"": "Add the cells of {}", "with": "add the cells of {}", "in both": "for a cell in both, {}"},
    "diff": {
        "": "Leave out the cells that are in {}",
        "with": "leave out the cells that are in {}",
        "on": "by {}",
    },
    "roll up": {"": "Roll up to {}", "to": "roll up to {}", "measures": "summing up {}"},
    "push": {
        "": "Make a measure of {}",
        "field": "make a measure of {}",
        "into": "named {}",
        "as": "which is {}",
    },
    "pull": {"": "Make a dimension of {}"},
    "recall": {"": "Recall the cells in {}"},
    "count deleted": {"": "Count the cells that were deleted from {}"},
    "remember": {"": "Remember the cells in {}", "in": "remember the cells in {}"},
    "derive": {"": "Work out {}", "set": "work out {}", "within": "for each {}", "along": "along {}"},
}


@dataclass(frozen=True)
class Part:
    section: str  # `extract`, `bands`, `hierarchy`, `transform`, `load`, `macro` or `mapping`
    name: str
    sentences: list[str]


def business_parts(flow: Flow) -> list[Part]:
    return [
        *(Part("extract", name, list(_extract(one))) for name, one in flow.extracts.items()),
        *(
            Part("bands", name, [f"{band.label}: {band}" for band in bands])
            for name, bands in flow.bands.items()
        ),
        *(
            Part("hierarchy", name, [f"{', then '.join(one.levels)}, as in {one.cube}"])
            for name, one in flow.hierarchies.items()
        ),
        *(
            Part("transform", name, [f"Start from {one.start}", *(_step(flow, step) for step in one.steps)])
            for name, one in flow.transforms.items()
        ),
        *(Part("load", name, list(_load(one))) for name, one in flow.loads.items()),
    ]


def technical_parts(flow: Flow) -> list[Part]:
    own = (macro for name, macro in flow.macros.items() if name not in shipped_macros())
    return [
        *(Part("macro", macro.name, list(_macro(flow, macro))) for macro in own),
        *(
            Part("mapping", name, [line for source in (one.source, *one.joined) for line in _source(source)])
            for name, one in flow.extracts.items()
        ),
        *(Part("mapping", f"load {name}", [f"Write table {table}"]) for name, table in flow.targets.items()),
    ]


def _extract(extract: Extract) -> Iterator[str]:
    key = ", ".join(label for label in extract.key if label != extract.changes)
    yield (
        f"One cell for each change of a {key}, dated {extract.changes}"
        if extract.changes
        else f"One cell for each {key}"
    )
    if attributes := [label for label, role in extract.fields.items() if role.kind == "attribute"]:
        yield f"Described by {', '.join(attributes)}"
    yield from (
        f"Measure {label}, which is {role}"
        for label, role in extract.fields.items()
        if role.kind == "measure"
    )
    if extract.window:
        yield f"Each run takes: {extract.window.text}"


def _load(load: Dimension | Facts) -> Iterator[str]:
    if isinstance(load, Dimension):
        yield f"A dimension of {load.cube}, with the key {load.key}"
        yield _HISTORIES.get(load.history, f"History: {load.history}, of {{}}").replace(
            "{}", ", ".join(load.track) or "any field"
        )
        return
    yield f"The facts in {load.cube}"
    for one in load.references:
        details = {
            "by": ", ".join(one.by),
            "as": one.column,
            "at the time": one.at,
            "taking": ", ".join(one.take),
        }
        yield " ".join(
            [f"Refer to {one.dimension}", *(f"{words} {value}" for words, value in details.items() if value)]
        )


def _step(flow: Flow, node: Node) -> str:
    if (macro := flow.macros.get(node.title)) and macro.says:
        call = Call.of(macro, node)
        said = {found[1] or found[2] for found in PARAMETER.finditer(macro.says)}
        rest = [
            f"; {key}: {plainly(value)}"
            for key, value in (node.entries() if node.is_mapping else {}).items()
            if key not in said
        ]
        values = {key: plainly(value) for key, value in call.arguments.items()}
        return PARAMETER.sub(lambda found: values.get(found[1] or found[2], found[0]), macro.says) + "".join(
            rest
        )
    phrases = _PHRASES.get(node.title, {"": f"{node.title}: {{}}"})
    given = node.entries() if node.is_mapping else {}
    if not given or not given.keys() <= phrases.keys():
        sentence = phrases[""].replace("{}", _values(node.title, node))
    else:
        sentence = ", ".join(
            words.replace("{}", _values(node.title, given[Word(key)]))
            for key, words in phrases.items()
            if key in given
        )
    return sentence[0].upper() + sentence[1:]


def _values(operator: str, node: Node) -> str:
    if operator in ("slice", "dice"):
        parts = (
            [
                f"{key} is {' or '.join(map(plainly, nodes.items(value)))}"
                for key, value in item.entries().items()
            ]
            if item.is_mapping
            else [plainly(item)]
            for item in nodes.items(node)
        )
        return " and ".join(condition for part in parts for condition in part)
    if node.is_mapping:
        return ", ".join(f"{key} = {plainly(value)}" for key, value in node.entries().items())
    return plainly(node) or "nothing"


def _macro(flow: Flow, macro: Macro) -> Iterator[str]:
    yield f"Needs {', '.join(macro.needs) or 'nothing'}"
    yield from (f"By default {key} is {plainly(value) or 'empty'}" for key, value in macro.defaults.items())
    yield from (f"Its cube {name}: {plainly(steps)}" for name, steps in macro.cubes.items())
    yield from (plainly(step) for step in nodes.items(macro.steps))


def _source(source: Source) -> Iterator[str]:
    joined = ", ".join(f"{label} = {column}" for label, column in source.on.items())
    yield f"Join table {source.table} on {joined}" if joined else f"Read table {source.table}"
    yield from (f"{label} is {path}" for label, path in source.columns.items() if label != path or joined)
    yield from (f"{label} has the type {kind}" for label, kind in source.types.items())
    details = {
        "A row for each item of": source.each,
        "A document replaces those with its": ", ".join(source.document),
        "The newest row goes by": source.newest,
        "Deleted rows are marked by": source.deleted,
        "Changes are dated": source.changes,
    }
    yield from (f"{words} {value}" for words, value in details.items() if value)
