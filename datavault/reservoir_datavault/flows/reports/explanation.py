"""The business view of a flow, and the logical one."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby

from reservoir_datavault.flows.cubes import Cube
from reservoir_datavault.flows.plan import JobStep, Plan
from reservoir_datavault.flows.reports.wording import Part, business_parts, technical_parts

_HEADINGS = {"hierarchy": "Hierarchies", "macro": "Macros", "mapping": "Mappings"}


@dataclass(frozen=True)
class Operator:
    name: str
    operator: str
    cube: str  # of the flow
    place: str
    macros: list[str]
    inputs: list[str]
    dimensions: list[str]
    sql: str


@dataclass(frozen=True)
class Step:
    name: str
    does: str
    reads: list[str]  # other steps
    into: str | None
    sql: str


@dataclass(frozen=True)
class Logical:
    mappings: list[Part]
    operators: list[Operator]  # all intrinsic
    steps: list[Step]


@dataclass(frozen=True)
class Explanation:
    flow: str
    description: str | None
    business: list[Part]
    logical: Logical


def explanation(plan: Plan) -> Explanation:
    flow, names = plan.flow, [step.name for step in plan.steps]
    logical = Logical(
        technical_parts(flow), list(map(_operator, plan.cubes)), [_step(step, names) for step in plan.steps]
    )
    return Explanation(flow.name, flow.description, business_parts(flow), logical)


def _operator(cube: Cube) -> Operator:
    inputs = [source.name for source in cube.inputs]
    return Operator(
        cube.name,
        cube.operator,
        cube.title,
        cube.place,
        list(cube.macros),
        inputs,
        list(cube.key),
        cube.select,
    )


def _step(step: JobStep, names: list[str]) -> Step:
    does = f"work out {step.cube.title}, for later steps"
    if step.write:
        does = f"{'add to' if step.write.adds else 'replace'} table {step.write.table}"
    if step.guard:
        does = f"{does}, and " * (step.guard.cube is not step.cube) + f"fail if: {step.guard.problem} …"
    reads = [other for other in names if other != step.name and f'"{other}"' in step.sql]
    return Step(step.name, does, reads, step.write.table if step.write else None, step.sql)


def business_text(explained: Explanation) -> Iterator[str]:
    yield f"Flow {explained.flow}{f': {explained.description}' if explained.description else ''}"
    yield from _sections(explained.business)


def logical_text(explained: Explanation) -> Iterator[str]:
    yield f"Flow {explained.flow}, logical view"
    yield from _sections(explained.logical.mappings)
    yield from ("", "Intrinsic operators")
    for one in explained.logical.operators:
        inside = f", in {' > '.join(one.macros)}" * bool(one.macros)
        yield f"  {one.name} = {one.operator}({', '.join(one.inputs)})    {one.place}{inside}"
    yield from ("", "Job steps")
    for step in explained.logical.steps:
        yield f"  {step.name}: {step.does}"
        yield from (f"      {line}" for line in step.sql.splitlines())


def title_of(section: str) -> str:
    return _HEADINGS.get(section, section.capitalize())


def _sections(parts: list[Part]) -> Iterator[str]:
    for section, some in groupby(parts, lambda part: part.section):
        yield from ("", title_of(section))
        for part in some:
            yield f"  {part.name}"
            yield from (f"    {sentence}" for sentence in part.sentences)
