"""Parts that only show something."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from nicegui import ui
from nicegui.elements.mixins.text_element import TextElement

from reservoir.errors import ReservoirError
from reservoir_connectors.catalog import as_text
from reservoir_console.web.urls import safe_href

Tone = Literal["good", "busy", "warn", "bad", "plain"]
UNEXPECTED = "Something unexpected went wrong. `reservoir logs console` has the details."
_TONES: dict[Tone, tuple[str, ...]] = {
    "good": ("running", "succeeded", "approved", "ok", "done", "valid"),
    "busy": ("starting", "stopping", "requested", "pending", "waiting", "unassigned"),
    "warn": ("retrying", "restarting", "paused", "interrupted", "expired"),
    "bad": ("failed", "failing", "invalid", "broken", "denied"),
}


def tag(name: str, /, text: str = "", classes: str = "", **attributes: object) -> TextElement:
    """An HTML element. Its text and attributes may be users' own, and an `href` that is no safe address is dropped."""
    attributes["href"] = safe_href(attributes.get("href"))
    element = TextElement(tag=name, text=as_text(text)).classes(classes)
    for key, value in attributes.items():
        if value is not None:
            element.props[key.replace("_", "-")] = as_text(value) if isinstance(value, str) else value
    return element


def icon(name: str) -> ui.icon:
    """A picture from Material Icons, which screen readers pass over."""
    return ui.icon(f"o_{name}")


def heading(title: str, lead: str = "") -> ui.element:
    """The page's one top heading, which also names the browser's tab. Returns the place for its buttons."""
    ui.page_title(f"{title} · Reservoir")
    with tag("div", classes="heading"):
        with tag("div"):
            tag("h1", title)
            if lead:
                prose(lead).classes("muted")
        return tag("div", classes="line")


def section(title: str, lead: str = "") -> ui.element:
    """A card with a heading, to fill in a `with` block."""
    with tag("section", classes="card stack") as card, tag("div"):
        tag("h2", title)
        if lead:
            prose(lead).classes("muted")
    return card


def prose(text: str) -> ui.element:
    """A paragraph, in which `backticks` mark code, as they do in errors."""
    pieces = text.split("`")
    if len(pieces) % 2 == 0 or not 1 < len(pieces) < 100:
        return tag("p", text, "prose")
    with tag("p", classes="prose") as paragraph:
        for number, piece in enumerate(pieces):
            tag("code" if number % 2 else "span", piece)
    return paragraph


def code(text: str) -> ui.element:
    return tag("pre", text, tabindex=0)


def empty(title: str, advice: str, picture: str = "inbox") -> ui.element:
    """Says that there is nothing, and what to do next. A link or button may follow in its `with` block."""
    with tag("div", classes="empty") as box:
        icon(picture)
        tag("h2", title)
        prose(advice).classes("muted")
    return box


def problem(text: str, subject: str = "", href: str | None = None) -> ui.element:
    """What went wrong, and perhaps with what."""
    with notice(text, "bad") as box:
        if subject:
            tag("a", subject, href=href)
    return box


def notice(text: str, tone: Tone = "busy") -> ui.element:
    pictures = {"good": "check_circle", "warn": "warning_amber", "bad": "error_outline"}
    with tag("div", classes=f"notice {tone}", role="alert" if tone == "bad" else "status") as box:
        icon(pictures.get(tone, "info"))
        prose(text)
    return box


def explain(error: Exception) -> str:
    """What to tell the user. An error that was not written for users is logged instead."""
    if isinstance(error, ReservoirError):
        return str(error)
    logging.getLogger("reservoir.console").error("A page failed.", exc_info=error)
    return UNEXPECTED


def tone_of(state: str) -> Tone:
    return next((tone for tone, states in _TONES.items() if state in states), "plain")


@dataclass(frozen=True)
class Badge:
    """A state, as a value for `grid` and `facts`."""

    state: str
    tone: Tone | None = None  # by default, what the word suggests


def badge(state: str, tone: Tone | None = None) -> ui.element:
    return tag("span", state, f"badge {tone or tone_of(state)}")


def facts(named: Mapping[str, str | Badge | None]) -> ui.element:
    """Names with their values, side by side. A None is left out."""
    with tag("dl", classes="facts") as box:
        for name, value in named.items():
            if value is not None:
                with tag("div"):
                    tag("dt", name)
                    with tag("dd", value if isinstance(value, str) else ""):
                        if isinstance(value, Badge):
                            badge(value.state, value.tone)
    return box


def stats(named: Mapping[str, str | Badge | None]) -> ui.element:
    """A page's few main figures, each on a card."""
    return facts(named).classes(replace="stats")
