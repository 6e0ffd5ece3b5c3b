"""A plan as a graph, with its steps and its alternatives; or why there is none."""

import re
from collections.abc import Awaitable, Callable
from functools import partial

from reservoir_console.web.parts.figures import number
from reservoir_console.web.parts.graph import Box, graph
from reservoir_console.web.parts.grid import Action, Cell, Figure, grid
from reservoir_console.web.parts.text import Badge, empty, notice, prose, section
from reservoir_console.web.urls import page_of
from reservoir_planner.intents import Answer
from reservoir_planner.intents.report import cost_line, masking_lines, waits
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
        *(Box(one.name, one.operator.name, "step", f"step {at}") for at, one in enumerate(steps, 1)),
        *[Box("OUT", target, "table", "result", tone="good")] * answer.makes_table,
    ]
    graph("The plan", boxes, [(one, name) for name, earlier in waits(answer).items() for one in earlier])
    if steps:
        rows = [(at, one.call, one.reason, one.cost) for at, one in enumerate(steps, 1)]
        grid("Steps", ["Step", "Operator", "Why", "Cost"], rows)


def _draw_alternatives(answer: Answer, pick: Callable[[int], Awaitable[None]]) -> None:
    calls = [[step.call for step in workflow.steps] for workflow in answer.workflows]
    if len(calls) == 1:
        prose("There is no other workflow." if answer.complete else "No other workflow was found in time.")
        return
    shared = set.intersection(*map(set, calls))
    rows: list[list[Cell]] = [
        [
            f"Workflow {at + 1}",
            "; ".join(call for call in calls[at] if call not in shared) or "No further step",
            Figure(number(workflow.cost), workflow.cost),
            Badge("chosen", "good") if at == answer.picked else Action("Choose", partial(pick, at + 1)),
        ]
        for at, workflow in enumerate(answer.workflows)
    ]
    grid("Alternatives", ["Alternative", "What sets it apart", "Cost", ""], rows)
    if not answer.complete:
        prose("There may be more, which `reservoir plan --all` lists.").classes("muted")
