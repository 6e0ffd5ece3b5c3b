"""One open page: whose it is, what its URL says, and the way to the project."""

import asyncio
import json
from collections.abc import Callable
from typing import Concatenate, Generic, ParamSpec, TypeVar

from nicegui import Client, ui
from nicegui.elements.mixins.value_element import ValueElement
from starlette.concurrency import run_in_threadpool
from starlette.requests import HTTPConnection
from starlette.types import Scope

from reservoir.access.credentials import offered_session, offered_token
from reservoir.access.principal import Principal
from reservoir.errors import Forbidden
from reservoir.project import Project
from reservoir.web import signed_in
from reservoir_console.web.parts.text import explain, problem, tag
from reservoir_console.web.urls import Value, url

P = ParamSpec("P")
T = TypeVar("T")
_CLICK_SECONDS = 10  # for a click on what has just been redrawn to arrive
_visits: dict[str, "Visit"] = {}


class Visit:
    def __init__(self, client: Client, for_admins: bool) -> None:
        self.client, self._for_admins = client, for_admins
        self.project: Project = client.request.scope["project"]
        self.who: Principal = client.request.scope["principal"]  # as of the last event or call
        self.turn = asyncio.Lock()
        given = client.request.query_params
        self._state: dict[str, list[str]] = {name: given.getlist(name) for name in given}
        _visits[client.id] = self
        client.on_delete(lambda: _visits.pop(client.id))

    def param(self, name: str, default: str = "") -> str:
        """What the URL's query says now. Anybody may have written it."""
        return next(iter(self.params(name)), default)

    def params(self, name: str) -> list[str]:
        return list(self._state.get(name, ()))

    def remember(self, **changes: Value) -> None:
        """Change the URL's query in place. None and empty text take a parameter out."""
        for name, value in changes.items():
            values = value if isinstance(value, list | tuple) else [value]
            self._state[name] = [str(one) for one in values if one not in (None, "")]
        query = json.dumps(url("", **self._state))
        self.client.run_javascript(f"history.replaceState(null, '', location.pathname + {query})")

    async def call(
        self, function: Callable[Concatenate[Project, Principal, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """`function(project, principal, ...)`, in a thread, if the session holds both before and after."""
        return await self.work(lambda: function(self.project, self.who, *args, **kwargs))

    async def work(self, function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """As `call`, for a function that takes no principal, and so applies no rights."""
        await self.check()
        result = await run_in_threadpool(function, *args, **kwargs)
        await self.check()
        return result

    async def show(
        self, load: Callable[[Project, Principal], T], draw: Callable[[T], object], every: float | None = None
    ) -> "Region[T]":
        """Draw here what `load` gives, and again `every` so many seconds if it differs."""
        region = Region(self, load, draw, every)
        await region.refresh()
        return region

    async def check(self) -> None:
        """Once the session has ended, or no longer meets the page's rule, this empties the page and raises."""
        who = await run_in_threadpool(signed_in, self.project, self.client.request.scope)
        if self.client.is_deleted:
            raise asyncio.CancelledError
        if not who or (self._for_admins and not who.admin):
            self.client.content.clear()
            self.client.run_javascript("location.reload()")
            raise Forbidden("This page is no longer open to you. Sign in again.")
        self.who = who

    def shares_session(self, scope: Scope) -> bool:
        ours, theirs = (
            offered_token(request) or offered_session(self.project, request)
            for request in (self.client.request, HTTPConnection(scope))
        )
        return ours == theirs


class Region(Generic[T]):
    """A part of a page that `draw` fills from what `load` gives. It is empty until the first `refresh`.

    A redraw keeps the focus, scroll positions and a grid's order, but not what was typed: keep inputs outside.
    """

    def __init__(
        self,
        visit: Visit,
        load: Callable[[Project, Principal], T],
        draw: Callable[[T], object],
        every: float | None = None,
    ) -> None:
        self._visit, self._load, self._draw = visit, load, draw
        self._box = tag("div", classes="region stack")
        self._shown: tuple[T] | str | None = None  # the data, or the message
        self._asked = 0
        if every:
            ui.timer(every, self._tick, immediate=False)

    async def refresh(self) -> None:
        """Load and draw again. Of refreshes that overlap, only the last is drawn."""
        self._shown = None
        self._box.props["aria-busy"] = "true"
        await self._update()

    async def _tick(self) -> None:
        # A page that was left lives on for a while, in case its browser comes back.
        if self._visit.client.has_socket_connection and "aria-busy" not in self._box.props:
            await self._update()

    async def _update(self) -> None:
        asked = self._asked = self._asked + 1
        found: tuple[T] | str
        try:
            found = (await self._visit.call(self._load),)
        except Exception as error:
            found = explain(error)
        if asked != self._asked or self._box.is_deleted or found == self._shown:
            return
        self._shown = found
        self._box.props.pop("aria-busy", None)
        self._retire()
        with self._box:
            try:
                problem(found) if isinstance(found, str) else self._draw(found[0])
            except Exception as error:
                problem(explain(error))
        _key_by_place(self._box)

    def _retire(self) -> None:
        """What was drawn leaves the screen now, but still takes the clicks that are on their way."""
        old, client = list(self._box.descendants()), self._visit.client
        self._box.default_slot.children.clear()
        self._box.update()

        def remove() -> None:
            if not client.is_deleted:
                client.remove_elements(element for element in old if not element.is_deleted)

        asyncio.get_running_loop().call_later(_CLICK_SECONDS, remove)


def _key_by_place(parent: ui.element) -> None:
    """Vue then changes the nodes that it has, and does not make new ones."""
    for number, child in enumerate(parent.default_slot.children):
        if not isinstance(child, ValueElement | ui.echart):
            child.props.setdefault("key", f"{child.tag}-{number}")
            _key_by_place(child)


def visit_by_id(client_id: str) -> Visit | None:
    return _visits.get(client_id)
