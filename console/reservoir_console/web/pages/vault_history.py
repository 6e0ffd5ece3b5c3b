"""One business key: its changes on a timeline, its state now, and the keys that it is linked to."""

import json
import re
from pathlib import Path

from nicegui import ui

from reservoir.errors import NotFound, ReservoirError
from reservoir.web import Caller
from reservoir_console.web.frame import page
from reservoir_console.web.pages.vault import entity_named, history_url, key_form
from reservoir_console.web.parts.controls import link
from reservoir_console.web.parts.figures import count
from reservoir_console.web.parts.grid import Cell, Link, grid
from reservoir_console.web.parts.text import (
    Tone,
    badge,
    empty,
    explain,
    facts,
    heading,
    notice,
    problem,
    section,
    tag,
)
from reservoir_console.web.urls import url
from reservoir_console.web.visit import Visit
from reservoir_datavault.api.story import MOST_RELATED, Linked, Related, Story, story_of
from reservoir_datavault.api.timeline import Change
from reservoir_datavault.loader import load_model
from reservoir_datavault.model import Keyed, Model

_STYLE = f"<style>{Path(__file__).with_suffix('.css').read_text()}</style>"
_PAGE = 30
_TONES: dict[str, Tone] = {"began": "good", "changed": "busy", "ended": "bad"}


@page("/vault/{view}/history", "History", rule=Caller, nav="/vault")
async def history(visit: Visit, view: str) -> None:
    ui.add_head_html(_STYLE)
    entity = entity_named(model := await visit.work(load_model, visit.project), view)
    if not isinstance(entity, Keyed):
        raise NotFound(f"{view} has no keys of its own. Look one up in {entity.parent.view}.")
    key = visit.params("key")
    with heading(
        f"{entity.name.capitalize()} {', '.join(filter(None, key))}",
        f"One key of `{view}`. Times are in UTC.",
    ):
        link(f"About {view}", url("/vault", view), "plain")
    try:
        story = await visit.call(story_of, view, key) if key else None
    except ReservoirError as error:
        story = None
        problem(explain(error))
    if not story:
        with section("Look up a key"):
            key_form(model, entity, key)
        return
    for note in story.notes:
        notice(note, "warn")
    skipped = int(given) if re.fullmatch("[0-9]{1,9}", given := visit.param("skip")) else 0
    with tag("div", classes="split"):
        _draw_timeline(story, skipped, history_url(view, key))
        _draw_now(story)
    for related in story.related:
        _draw_related(model, related, related.link is entity)


def _draw_timeline(story: Story, skipped: int, address: str) -> None:
    with section("Timeline", f"{count(len(story.changes), 'change')}, the newest first."):
        if not story.changes:
            empty("No history", "No satellite describes this key.", "history")
        with tag("ol", classes="timeline stack", aria_label="Timeline"):
            for change in story.changes[skipped : skipped + _PAGE]:
                _draw_change(change)
        with tag("div", classes="line"):
            if skipped:
                link("Newer", f"{address}&skip={max(skipped - _PAGE, 0)}", "plain")
            if skipped + _PAGE < len(story.changes):
                link("Older", f"{address}&skip={skipped + _PAGE}", "plain")


def _draw_change(change: Change) -> None:
    with tag("li", classes=_TONES[change.kind]):
        with tag("div", classes="line"):
            tag("time", _time(change.time), datetime=change.time)
            badge(change.kind, _TONES[change.kind])
            link(change.view, url("/vault", change.view))
        with tag("dl"):
            for label, (before, after) in change.values.items():
                tag("dt", label, "muted")
                with tag("dd"):
                    if change.kind == "changed":
                        tag("del", _value(before), "muted")
                        tag("span", " → ", "muted")
                    tag("span", _value(after))
        if change.loaded:
            tag("p", f"From {change.source}, loaded {_time(change.loaded)}", "muted small")


def _draw_now(story: Story) -> None:
    with section("Now"):
        for view, state in story.now.items():
            tag("h3", view)
            facts({label: _value(value) for label, value in state.items()} or {"Holds": "yes"})
        facts({"First seen": f"{_time(story.first_seen)}, in {story.source}"})


def _draw_related(model: Model, related: Related, itself: bool) -> None:
    own = related.link

    def row(linked: Linked) -> list[Cell]:
        ends = ((model.hub(role).view, linked.ends[role.name]) for role in own.roles)
        cells: list[Cell] = [
            Link(", ".join(key), history_url(hub, key)) if key else None for hub, key in ends
        ]
        onward = Link("History", history_url(own.view, linked.key)) if linked.key else ""
        return [*cells, *linked.own, *[onward] * (not itself)]

    lead = f"{MOST_RELATED} of those that hold now. Query `fact_{own.name}` for all." if related.more else ""
    with section("What it joins" if itself else f"Related through {own.view}", lead):
        if related.rows:
            columns = [*(role.name for role in own.roles), *own.key, *[""] * (not itself)]
            grid(own.view, list(map(str, columns)), map(row, related.rows), verbatim=True)
        else:
            tag("p", "No such link holds now.", "muted")


def _time(time: str) -> str:
    return re.sub(r"(\.\d+)?Z$", "", time).replace("T", " ")


def _value(value: object) -> str:
    return value if isinstance(value, str) and value else json.dumps(value, ensure_ascii=False)
