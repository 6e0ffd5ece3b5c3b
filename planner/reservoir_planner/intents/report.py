"""An answer and a domain, for people and for programs."""

from collections.abc import Sequence
from dataclasses import asdict

from reservoir.naming import plain_name
from reservoir_planner.intents.columns import Column
from reservoir_planner.intents.model import MASKED, PERSONAL, TABLE, UNKNOWN, Domain, Operator
from reservoir_planner.intents.planning import Answer
from reservoir_planner.intents.workflow import Workflow

Report = dict[str, object]


def cost_line(workflow: Workflow) -> str:
    proof = (
        "which is the least possible" if workflow.optimal else f"and none is below {workflow.lower_bound:g}"
    )
    totals = workflow.totals
    parts = f"time {totals.time:g}, money {totals.money:g}, quality {totals.quality:.2g}"
    return f"Cost {workflow.cost:g} ({parts}), {proof}."


def waits(answer: Answer) -> dict[str, Sequence[str]]:
    """What each step waits for. `IN` stands for the table, and `OUT` for the result."""
    steps = answer.best.steps
    found = {step.name: step.after or ["IN"] for step in steps}
    if answer.makes_table:
        on_rows = [step for step in steps if step.operator.platform_step != "vault"]
        awaited = {name for step in on_rows for name in step.after}
        found["OUT"] = [step.name for step in on_rows if step.name not in awaited] or ["IN"]
    return found


def diagram(answer: Answer) -> list[str]:
    """The same, as the lines of a Mermaid chart."""
    request = answer.request
    lines = ["flowchart LR", f"  IN[({'source' if request.source else plain_name(request.table)})]"]
    for name, earlier in waits(answer).items():
        lines.append(f"  {' & '.join(earlier)} --> {name}" + f"[({request.target})]" * (name == "OUT"))
    return lines


def masking(answer: Answer) -> tuple[list[str], list[str]] | None:
    """The result's masked columns, and those that were not regarded as personal. None if nobody asked."""
    wishes = (wish for intent in answer.intents for wish in intent.wishes)
    if not any(not wish.inclusive and PERSONAL in wish.attributes for wish in wishes):
        return None
    columns = answer.best.columns
    return [name for name in columns if MASKED in columns[name]], [
        name for name in columns if MASKED not in columns[name]
    ]


def masking_lines(answer: Answer) -> list[str]:
    if not (found := masking(answer)):
        return []
    masked, clear = found
    return [
        f"Masked: {', '.join(masked) or 'no column'}.",
        f"Not regarded as personal, and so left readable: {', '.join(clear) or 'no column'}. "
        "To mask one of the table's, add `--type 'COLUMN=personal data'`. "
        f"Table {answer.request.table} itself stays readable.",
    ]


def answer_report(answer: Answer) -> Report:
    masked, clear = masking(answer) or (None, None)
    return {
        "table": answer.request.table,
        "into": answer.request.target if answer.makes_table else None,
        "intents": [intent.name for intent in answer.intents],
        "columns": columns_report(answer.columns),
        **_workflow_report(answer.best),
        "workflows": [_workflow_report(workflow) for workflow in answer.workflows],
        "choices": answer.choices,
        "complete": answer.complete,
        "masked": masked,
        "not_personal": clear,
        "notes": answer.notes,
        "diagram": "\n".join(diagram(answer)),
    }


def columns_report(columns: Sequence[Column]) -> list[Report]:
    return [
        {
            "name": one.name,
            "type": one.type,
            "group": one.group,
            "personal": PERSONAL in one.attributes,
            "from": one.why or None,
        }
        for one in columns
    ]


def _workflow_report(workflow: Workflow) -> Report:
    keys = ("reads", "writes", "options", "reason", "after", "cost")
    return {
        "operators": workflow.operators,
        "steps": [
            {"name": step.name, "operator": operator, **{key: getattr(step, key) for key in keys}}
            for step, operator in zip(workflow.steps, workflow.operators, strict=True)
        ],
        "parallel": workflow.parallel,
        "cost": workflow.cost,
        "lower_bound": workflow.lower_bound,
        "optimal": workflow.optimal,
        "totals": asdict(workflow.totals),
    }


def intents_report(domain: Domain) -> list[Report]:
    return [
        {"name": one.name, "description": str(one.description), "aliases": list(map(str, one.aliases))}
        for one in domain.intents.values()
    ]


def types_report(domain: Domain) -> list[Report]:
    return [
        {
            "name": one.name,
            "description": str(one.description),
            "part_of": one.part_of,
            "personal": one.personal,
        }
        for one in domain.types.values()
        if one.name not in (TABLE, UNKNOWN)
    ]


def operators_report(domain: Domain) -> list[Report]:
    return [_operator_report(operator) for operator in domain.operators.values()]


def _operator_report(operator: Operator) -> Report:
    inputs = {name: None for clause in operator.clauses for name in clause.inputs}
    options = {name: list(settings) for name, settings in operator.options.items()}
    options |= {name: [default] for name, default in operator.parameters.items()}
    options |= {name: [reference.default] for name, reference in operator.references.items()}
    outputs = {name: None for clause in operator.clauses for name in clause.gives if name not in inputs}
    return {
        "name": str(operator.name),
        "description": str(operator.description),
        "inputs": [str(name) for name in inputs if name != TABLE],
        "outputs": list(map(str, outputs)),
        "options": {str(name): list(map(str, values)) for name, values in options.items()},
        "streams": operator.streams,
    }


LISTINGS = {"intents": intents_report, "operators": operators_report, "types": types_report}
