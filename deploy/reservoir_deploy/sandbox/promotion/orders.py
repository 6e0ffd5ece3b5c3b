"""Works out what an order to promote leaves open, and writes it as a job file."""

import re
from collections.abc import Sequence

import msgspec
import yaml
from msgspec.structs import replace

from reservoir.errors import ReservoirError
from reservoir.naming import is_table_name, plain_name
from reservoir_deploy.sandbox.model import Order, Promotion, Sandbox
from reservoir_deploy.sandbox.promotion.exchange import Candidate


def named(sandbox: Sandbox, order: Order) -> Order:
    """With its job and table, and with all that stays from that job's last promotion."""
    if sum(map(bool, (order.cron, order.on_change, order.streaming))) > 1:
        raise ReservoirError("A job has one schedule. Give one of --cron, --on-change and --streaming.")
    order = replace(
        order,
        into=order.into and order.into.lower(),
        input=order.input and order.input.lower(),
        on_change=tuple(table.lower() for table in order.on_change),
        mode=order.mode or ("merge" if order.key else None),
    )
    if earlier := _earlier(sandbox, order):
        order = _continued(earlier.order, order)
    name = sandbox.description.name
    into = order.into or re.sub("_+", "_", plain_name(order.job or name))
    job = order.job or (f"{name}-{into}"[:100] if sandbox.promotions else name)
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,99}", job):
        raise ReservoirError(f"{job!r} cannot name a job. Use up to 100 letters, digits, `_` and `-`.")
    if not is_table_name(into) or "__" in into or len(into) > 200:  # with `__`, it could be a job's rejects
        raise ReservoirError(f"{into!r} cannot name the table. Use up to 200 letters, digits and single `_`.")
    return replace(order, job=job, into=into)


def _earlier(sandbox: Sandbox, order: Order) -> Promotion | None:
    found = list(sandbox.promotions)
    if order.job or order.into:
        found = [each for each in found if (each.job == order.job if order.job else each.table == order.into)]
        return found[-1] if found else None
    found = [each for each in found if each.frozen] or found[-1:]
    same = [each for each in found if _file(each.order) == _file(order)] if order.code else found
    if len(same) == 1 or not found:
        return same[0] if same else None
    raise ReservoirError(
        f"Sandbox {sandbox.description.name} has promoted {', '.join(each.job for each in found)}. "
        "Name the one to replace with --job, or a new job's table with --into."
    )


def _file(order: Order) -> str:
    return (order.code or "").partition(":")[0]


def _continued(old: Order, new: Order) -> Order:
    """Options that belong together stay or go together."""
    kept = {"job", "into", "leave_out"}
    kept |= {"code", "input"} if new.code in (None, old.code, _file(old)) else set()
    kept |= {"key", "mode"} if new.mode in (None, old.mode) else set()
    if not (new.on_change or new.streaming):
        kept |= {"timezone"} if new.cron else {"cron", "timezone", "on_change", "streaming"}
    return replace(new, **{key: getattr(new, key) or getattr(old, key) for key in kept})


def completed(order: Order, found: Sequence[Candidate], granted: Sequence[str]) -> Order:
    """With its code, input and schedule."""
    where = order.code or "The sandbox's home"
    if len(found) > 1:
        shown = ", ".join(each.code for each in found[:20])
        raise ReservoirError(f"{where} has several things to promote. Name one of them: {shown}.")
    if (order.input or order.streaming) and not (found and found[0].takes_input):
        raise ReservoirError(
            f"{where} has no function that takes a record batch, which --input and --streaming need. Write one."
        )
    if not found:
        raise ReservoirError(f"{where} has no script, notebook or function to promote. Write one.")
    if found[0].takes_input and not order.input:
        if len(granted) != 1:
            raise ReservoirError(
                f"{found[0].code} takes rows. Give --input, with one of {', '.join(granted)}."
            )
        order = replace(order, input=granted[0])
    if order.timezone and not order.cron:
        raise ReservoirError("--timezone is for --cron. Give both, or neither.")
    if not (order.cron or order.on_change or order.streaming):
        order = replace(order, on_change=(order.input,) if order.input else tuple(granted))
    return replace(order, code=found[0].code)


def job_text(sandbox: Sandbox, order: Order, frozen: str) -> str:
    name, purpose = sandbox.description.name, " ".join(sandbox.description.purpose.split())
    when = {"cron": order.cron, "timezone": order.timezone, "changed": order.on_change}
    step = {"sandbox": name, "run": order.code, "frozen": frozen, "input": order.input}
    step |= {"into": order.into, "mode": order.mode}
    job = {
        "description": purpose or f"{order.code} of sandbox {name}",
        "when": "streaming" if order.streaming else {key: value for key, value in when.items() if value},
        "steps": {order.into: {key: value for key, value in {**step, "key": order.key}.items() if value}},
    }
    text = yaml.safe_dump(msgspec.to_builtins(job), sort_keys=False, allow_unicode=True, width=110)
    return f"# `reservoir sandbox promote {name}` wrote this file, and replaces it the next time.\n{text}"
