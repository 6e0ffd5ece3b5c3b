"""Parts that users act on. An action takes no argument, may be `async`, and may raise a `ReservoirError`."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Literal

from nicegui import ui

from reservoir_console.web.parts.text import explain, icon, problem, prose, tag

Act = Callable[[], object]
Look = Literal["primary", "plain", "quiet", "danger"]

for _field in (ui.input, ui.textarea, ui.number, ui.select):
    _field.default_props("outlined dense stack-label hide-bottom-space no-error-icon")
ui.select.default_props("options-dense behavior=menu transition-duration=0")
ui.dialog.default_props("transition-duration=0")  # the focus moves when it ends, which could be amid typing
ui.checkbox.default_props("dense")


def link(text: str, href: str | None, look: Look | None = None) -> ui.element:
    """With a `look` it is drawn as a button. Without an address it is plain text."""
    return tag("a", text, f"button {look}" if look else "", href=href)


def button(label: str, act: Act, look: Look = "plain", picture: str | None = None) -> ui.element:
    """It shows that it is busy until `act` ends, and takes no second click meanwhile."""
    with tag("button", classes=f"button {look}", type="button") as element:
        if picture:
            icon(picture)
        tag("span", label)
    return element.on("click", lambda: _busy_with(element, act), [])


async def perform(act: Act) -> None:
    if inspect.isawaitable(result := act()):
        await result


async def _busy_with(element: ui.element, act: Act) -> None:
    if "aria-busy" in element.props:
        return
    element.props["aria-busy"] = "true"
    try:
        await perform(act)
    finally:
        element.props.pop("aria-busy")


def tabs(label: str, links: Mapping[str, str], current: str) -> None:
    """Links to a page's views, by their titles. Each view has a URL of its own."""
    with tag("nav", classes="tabs", aria_label=label):
        for title, href in links.items():
            link(title, href).props["aria-current"] = "page" if title == current else "false"


def field(label: str, value: str = "", hint: str = "", *, secret: bool = False) -> ui.input:
    element = ui.input(label, value=value, password=secret)
    element.props["autocomplete"] = "new-password" if secret else "off"
    element.props.update({"hint": hint} if hint else {})
    return element


@contextmanager
def form(label: str, submit: Act, look: Look = "primary") -> Iterator[ui.element]:
    """Fields, then a button of this label. Enter submits, and an error is shown above the button.

    Yields the button's line, to which more can be added.
    """

    async def attempt() -> None:
        with faults.clear():
            try:
                await perform(submit)
            except Exception as error:
                problem(explain(error))

    with tag("form", classes="stack", novalidate=True) as element:
        fields, faults = tag("div", classes="stack"), tag("div", classes="stack")
        with tag("div", classes="line") as buttons:
            go = tag("button", label, f"button {look}")
    element.on("submit.prevent", lambda: _busy_with(go, attempt), [])
    with fields:
        yield buttons


@contextmanager
def dialog(title: str) -> Iterator[ui.dialog]:
    """Opens at once with what the block adds. Escape, or its `close()`, ends it."""
    with ui.context.client.content, ui.dialog(value=True) as box, tag("div", classes="card stack dialog"):
        box.props["aria-label"] = title
        box.on("hide", box.delete, [])
        with tag("div", classes="heading"):
            tag("h2", title)
            with tag("button", classes="button quiet", aria_label="Close").on("click", box.close, []):
                icon("close")
        yield box


def confirm(question: str, effect: str, label: str, act: Act) -> None:
    """Do `act` only if the user, told of its effect, presses the button with this label."""

    async def agreed() -> None:
        await perform(act)
        box.close()

    with dialog(question) as box, form(label, agreed, "danger"):
        prose(effect)


def toast(text: str) -> None:
    """For a failure. It stays until it is closed."""
    ui.notify(text, position="bottom-right", timeout=0, close_button="Close", classes="toast")
