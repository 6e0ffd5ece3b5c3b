"""The planner's last step: run the plan, or give it a schedule."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import get_args

from nicegui import ui
from nicegui.elements.mixins.text_element import TextElement

from reservoir.errors import ReservoirError
from reservoir.jobs.overview import job_file
from reservoir.jobs.starting import start_run
from reservoir.jobs.when import Every
from reservoir_console.web.pages.planner_plan import without_flags
from reservoir_console.web.parts.controls import confirm, field, form
from reservoir_console.web.parts.text import notice, section, tag
from reservoir_console.web.urls import url
from reservoir_console.web.visit import Visit
from reservoir_planner.intents import Answer
from reservoir_planner.intents.choosing import save_chosen

_WHENS = {
    "now": "Now, once",
    "hand": "Later, by hand",
    "cron": "On a schedule",
    "changed": "Whenever the table changes",
    "complete": "When a period is complete",
    "streaming": "As records arrive",
}


class Saving:
    """It stays on the page while the plan changes, and so keeps what was typed."""

    def __init__(self, visit: Visit) -> None:
        self._visit = visit
        self._answer: Answer | None = None
        with section("5. Run it, or schedule it") as self._card:
            if visit.who.admin:
                self._form()
            else:
                notice(
                    "Only an administrator may save a job. Send one this page's address: it holds your plan."
                )

    def offer(self, answer: Answer | None) -> None:
        self._answer = answer
        self._card.set_visibility(answer is not None)

    def _form(self) -> None:
        param = self._visit.param
        with form("Save and run", self._submit) as buttons, tag("div", classes="line"):
            when, every = param("when"), param("every")
            self._when = ui.select(_WHENS, label="When", value=when if when in _WHENS else "now")
            self._when.style("min-width: 240px")
            self._cron = field("Cron expression", param("cron", "30 1 * * *"))
            periods = list(get_args(Every))
            self._every = ui.select(periods, label="Period", value=every if every in periods else "day")
            self._zone = field("Time zone", param("timezone", "UTC"))
        self._go = buttons.default_slot.children[0]
        for one in (self._when, self._cron, self._every, self._zone):
            one.on_value_change(self._remember)
        self._fit()

    def _fit(self) -> None:
        when = self._when.value
        self._cron.set_visibility(when == "cron")
        self._every.set_visibility(when == "complete")
        self._zone.set_visibility(when in ("cron", "complete"))
        assert isinstance(self._go, TextElement)
        self._go.set_text({"now": "Save and run", "hand": "Save"}.get(when, "Save and schedule"))

    def _remember(self) -> None:
        self._fit()
        fields = {"when": self._when, "cron": self._cron, "every": self._every, "timezone": self._zone}
        self._visit.remember(**{name: one.value if one.visible else None for name, one in fields.items()})

    def _schedule(self, table: str) -> Mapping[str, object] | str | None:
        zone = {"timezone": self._zone.value.strip() or "UTC"}
        schedules: dict[str, Mapping[str, object] | str] = {
            "cron": {"cron": self._cron.value, **zone},
            "changed": {"changed": table},
            "complete": {"complete": table, "every": self._every.value, **zone},
            "streaming": "streaming",
        }
        return schedules.get(self._when.value)

    async def _submit(self) -> None:
        if not (answer := self._answer):
            raise ReservoirError("The plan has changed. Check it, and try again.")
        name = answer.request.target
        if path := await self._visit.work(job_file, self._visit.project, name):
            effect = f"`jobs/{path.name}` is replaced, with its schedule. Its next run replaces table {name}."
            confirm(f"Replace job {name}?", effect, "Replace the job", partial(self._save, answer))
        else:
            await self._save(answer)

    async def _save(self, answer: Answer) -> None:
        request = replace(answer.request, when=self._schedule(answer.request.table))
        try:
            path = await self._visit.call(save_chosen, request, answer.best)
        except ReservoirError as error:
            raise ReservoirError(without_flags(str(error))) from None
        if self._when.value == "now":
            await self._visit.call(start_run, path.stem)
        ui.navigate.to(url("/jobs", path.stem))
