"""A plan as a graph, with its steps and its alternatives; or why there is none."""

import re
from collections.abc import Awaitable, Callable, Iterator, Sequence
from functools import partial

from reservoir_console.web.parts.figures import count, number
from reservoir_console.web.parts.graph import Box, pipeline
from reservoir_console.web.parts.grid import Action, Cell, Figure, grid
from reservoir_console.web.parts.text import Badge, empty, notice, prose, section, tag
from reservoir_console.web.urls import page_of
from reservoir_planner.intents import Answer
from reservoir_planner.intents.report import cost_line, masking_lines, waits
from reservoir_planner.intents.workflow import Step, Workflow
from reservoir_planner.task import NoPlan

# The planner's remedies name the command's flags. These are the page's controls for the same.
_CONTROLS = {
    r"name it with `--type .*? to say which columns go together": "change its content type above",
    r"add `--type 'COLUMN=personal data'`": "change its content type to `personal data`",
    r"add `--type '.*?@GROUP'` for each": "change each one's group",
    r"by `--type 'COLUMN=TYPE@GROUP'`": "by giving them one group",
    r"with `--type COLUMN=none`": "with the content type `none`",
    r"(add )?`--prefer COLUMN`( with one of its columns)?": r"a preferred column, under More options",
    r"`--option (.*?)`": r"the option `\1`, under More options",
    r"`--into`": "the result table",
    r"with `--when-changed` or `--cron`": "when the table changes, or on a schedule",
    r"Name another file with `--output`, or add `--force` to replace it": "Give the result table another name",
}


def without_flags(message: str) -> str:
    for flag, control in _CONTROLS.items():
        message = re.sub(flag, control, message)
    return message


def draw_plan(found: Answer | NoPlan | None, pick: Callable[[int], Awaitable[None]]) -> None:
    with section("4. Check the plan", cost_line(found.best) if isinstance(found, Answer) else ""):
        if found is None:
            empty("No plan yet", "Tick at least one intent.", "alt_route")
        elif isinstance(found, NoPlan):
            notice(without_flags(str(found)), "warn")
        else:
            _draw_steps(found)
            for line in masking_lines(found):
                prose(without_flags(line)).classes("muted")
            for note in found.notes:
                notice(without_flags(note), "warn")
            _draw_alternatives(found, pick)


def _draw_steps(answer: Answer) -> None:
    steps, table, target = answer.best.steps, answer.request.table, answer.request.target
    if not steps:
        notice("The table meets these intents as it is, so the job would only copy it.", "good")
    boxes = [
        Box("IN", table, "table", href=page_of("table", table)),
        *(Box(one.name, one.name, "step", f"cost {one.cost:g}") for one in steps),
        *[Box("OUT", target, "table", "result", tone="good")] * answer.makes_table,
    ]
    pipeline("The plan", boxes, [(one, name) for name, earlier in waits(answer).items() for one in earlier])
    if steps:
        rows = [(one.name, f"{one.operator.description}. {one.reason}", _inputs(one)) for one in steps]
        grid("Steps", ["Step", "What and why", "Reads"], rows).classes("stacked")


def _inputs(step: Step) -> str:
    return ", ".join(
        read if isinstance(read, str) else count(len(read), "column") for read in step.reads.values()
    )


def _draw_alternatives(answer: Answer, pick: Callable[[int], Awaitable[None]]) -> None:
    if len(answer.workflows) == 1:
        prose("There is no other workflow." if answer.complete else "No other workflow was found in time.")
        return
    tag("h3", "Alternatives")
    rows: list[list[Cell]] = [
        [
            f"Workflow {at + 1}",
            "; ".join(_differences(workflow, answer.workflows)) or "No further step",
            Figure(number(workflow.cost), workflow.cost),
            Badge("chosen", "good") if at == answer.picked else Action("Choose", partial(pick, at + 1)),
        ]
        for at, workflow in enumerate(answer.workflows)
    ]
    grid("Alternatives", ["Alternative", "What sets it apart", "Cost", ""], rows).classes("stacked")
    if not answer.complete:
        prose("There may be more, which `reservoir plan --all` lists.").classes("muted")


def _differences(workflow: Workflow, among: Sequence[Workflow]) -> Iterator[str]:
    """Its steps that not all workflows have, with their columns only if those are what differs."""
    for step in workflow.steps:
        if not all(step.call in [one.call for one in other.steps] for other in among):
            rivals = [one for other in among for one in other.steps if one.operator is step.operator]
            columns = [_inputs(step)] * any(_inputs(one) != _inputs(step) for one in rivals)
            told = ", ".join([*columns, *(f"{name}: {value}" for name, value in step.options.items())])
            yield f"{step.name} ({told})" if told else step.name
