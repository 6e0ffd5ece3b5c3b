"""An owner's answer to a request: for each table all of it, part of it, or none."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Literal

from nicegui import ui

from reservoir.access.grants import list_grants
from reservoir.access.principal import sandbox_grantee
from reservoir.access.terms import Terms
from reservoir.errors import ReservoirError
from reservoir_console.web.parts.controls import dialog, field, form, toast
from reservoir_console.web.parts.terms import terms_fields
from reservoir_console.web.parts.text import tag
from reservoir_console.web.readings import TABLES
from reservoir_console.web.visit import Visit
from reservoir_deploy.sandbox.requests import approve, deny

Choice = Literal["all", "part", "none", "later"]
_CHOICES = {
    "all": "Approve all of it",
    "part": "Approve part of it",
    "none": "Deny it",
    "later": "Decide later",
}


async def send_answers(
    visit: Visit, name: str, granted: Mapping[str, Terms], denied: Mapping[str, str]
) -> None:
    """`denied` holds the reasons. Approvals go first, so that faulty terms leave everything as it was."""
    outcomes = [await visit.call(approve, name, granted)] if granted else []
    for reason in dict.fromkeys(denied.values()):
        outcomes.append(
            await visit.call(deny, name, [one for one in denied if denied[one] == reason], reason)
        )
    for warning in dict.fromkeys(warning for outcome in outcomes for warning in outcome.warnings):
        toast(warning)


async def ask_for_answers(
    visit: Visit, name: str, tables: Sequence[str], choice: Choice, then: Callable[[], Awaitable[None]]
) -> None:
    async def send() -> None:
        granted = {one.table: one.terms() for one in answers if one.choice.value in ("all", "part")}
        denied = {one.table: one.reason() for one in answers if one.choice.value == "none"}
        await send_answers(visit, name, granted, denied)
        box.close()
        await then()

    columns = {
        one.name: list(one.types) for one in await visit.work(TABLES, visit.project) if one.name in tables
    }
    # An answer replaces the one before, whose limits must not fall away unnoticed.
    earlier = {one.resource: one.terms for one in await visit.call(list_grants, sandbox_grantee(name))}
    with dialog(f"Your answer for {name}") as box, form("Send the answer", send):
        answers = [_Answer(table, columns.get(table, []), earlier.get(table), choice) for table in tables]


class _Answer:
    def __init__(self, table: str, columns: list[str], earlier: Terms | None, choice: Choice) -> None:
        self.table, self._columns, self._earlier = table, columns, earlier
        with tag("fieldset", classes="stack answer"):
            tag("legend", table)
            self.choice = ui.select(_CHOICES, label="Answer", value=choice, on_change=self._fit)
            self._fields = tag("div", classes="stack")
        self._fit()

    def _fit(self) -> None:
        with self._fields.clear():
            if self.choice.value == "part":
                tag("p", f"Its columns: {', '.join(self._columns)}"[:1000], "muted small")
                self._terms = terms_fields(self._earlier, no_end="as long as was asked")
            elif self.choice.value == "none":
                self._reason = field("Reason", hint="For those who asked.")

    def terms(self) -> Terms:
        if self.choice.value == "all":
            return Terms()
        if (terms := self._terms()) == Terms():
            raise ReservoirError(f"Nothing limits {self.table} yet. Fill in a field, or approve all of it.")
        return terms

    def reason(self) -> str:
        return str(self._reason.value).strip()
