"""A picture of a job's graph."""

import re

from reservoir.jobs.model import Job, Step


def mermaid(job: Job) -> str:
    """A flowchart in Mermaid's text: steps as boxes, the tables and topics around them as cylinders."""
    ids = {name: f"step{number}" for number, name in enumerate(job.steps)}
    stores: dict[tuple[str, bool], str] = {}  # a table that is read and written stands on both sides
    boxes, arrows = [], []

    def store(label: str, written: bool) -> str:
        return stores.setdefault((label, written), f"data{len(stores)}")

    for name, step in job.steps.items():
        boxes.append(f'{ids[name]}["<b>{mermaid_text(name)}</b><br>{mermaid_text(_summary(step))}"]')
        earlier = {other.name for other in job.inputs(step)}
        for source in step.reads:
            arrows.append(f"{ids[source] if source in earlier else store(source, False)} --> {ids[name]}")
        if target := target_of(step):
            how = f"|{step.mode}|" if step.mode != "replace" else ""
            arrows.append(f"{ids[name]} -->{how} {store(target, True)}")
    boxes += [f'{node}[("{mermaid_text(label)}")]' for (label, _), node in stores.items()]
    if job.faust:
        boxes.append(f'app["<b>{mermaid_text(job.name)}</b><br>Faust app"]')
    return "\n    ".join(["flowchart LR", *boxes, *arrows]) + "\n"


def mermaid_text(text: str) -> str:
    """Labels are read as HTML and Markdown, and `fa:fa-x` as an icon, so signs go by their numbers."""
    return re.sub(r"[^\w ,:…]|:(?! )|(?<![^\W_])_|_(?![^\W_])", lambda sign: f"#{ord(sign[0])};", text)


def _summary(step: Step) -> str:
    about = " ".join((step.description or step.kind).split())
    checks = f", {len(step.checks)} check{'s' * (len(step.checks) > 1)}" if step.checks else ""
    return (about if len(about) <= 60 else f"{about[:59]}…") + checks


def target_of(step: Step) -> str | None:
    """Its table, or `topic NAME`."""
    entries = step.topic.entries() if step.topic else {}
    return step.into or next(
        (f"topic {node.word()}" for key, node in entries.items() if key == "topic"), None
    )
