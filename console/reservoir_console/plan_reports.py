"""What `reservoir plan` prints for people."""

import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

from reservoir_console.output import print_grid, printable
from reservoir_planner.intents import Answer
from reservoir_planner.intents.columns import Column
from reservoir_planner.intents.model import PERSONAL
from reservoir_planner.intents.report import cost_line, masking_lines


def print_listing(rows: Sequence[Mapping[str, object]]) -> None:
    keys = [key for key in rows[0] if key not in ("inputs", "outputs")]
    print_grid([key.replace("_", " ") for key in keys], [[_cell(row[key]) for key in keys] for row in rows])


def _cell(value: object) -> object:
    if isinstance(value, dict):
        return "; ".join(f"{name}={'|'.join(settings)}" for name, settings in value.items())
    if isinstance(value, bool):
        return "yes" if value else "no"
    return ", ".join(value) if isinstance(value, list) else value


def print_columns(columns: Sequence[Column]) -> None:
    rows = [
        [
            one.name,
            one.type,
            "" if one.group == one.name else one.group,
            _cell(PERSONAL in one.attributes),
            one.why,
        ]
        for one in columns
    ]
    print_grid(["column", "content type", "group", "personal", "from"], rows)
    print()


def print_answer(answer: Answer, path: Path | None, every: bool) -> None:
    print_columns(answer.columns)
    best = answer.best
    lines = [] if best.steps else ["The table meets the intents as it is."]
    for number, step in enumerate(best.steps, 1):
        lines += [f"{number}. {step.name}: {step.call}", f"   {step.reason}"]
    lines += ["", cost_line(best)]
    if stages := [", ".join(stage) for stage in best.parallel if len(stage) > 1]:
        lines += [f"Can run in parallel: {stage}." for stage in stages]
        lines.append(
            "The job runs its steps one after another all the same, since each adds to the same rows."
        )
    lines += [*masking_lines(answer), *answer.notes]
    if every:
        lines += ["", *_workflows(answer)]
    if path:
        lines += ["", f"Wrote {path}. Run it with: reservoir job run {shlex.quote(str(path))}"]
    print(*map(printable, lines), sep="\n")


def _workflows(answer: Answer) -> list[str]:
    count = len(answer.workflows)
    more = "There is no other." if answer.complete else "There may be more: raise --limit or --time-limit."
    lines = [f"{count} distinct workflow{'s' * (count > 1)}. {more}"]
    shared = set.intersection(*({step.call for step in one.steps} for one in answer.workflows))
    for number, workflow in enumerate(answer.workflows, 1):
        steps = (str(step.operator.name) if step.call in shared else step.call for step in workflow.steps)
        lines.append(f"{number}. Cost {workflow.cost:g}: {' > '.join(steps)}")
    if answer.choices:
        lines += ["", "What separates them (take one with --pick N):"]
    for choice in answer.choices:
        lines += [f"- {choice[0]}", *(f"  or {other}" for other in choice[1:])]
    return lines
