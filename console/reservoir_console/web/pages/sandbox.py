"""One sandbox: its request, the owners' answers, and what its members can do."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import partial

from nicegui import ui

from reservoir.access.principal import Principal
from reservoir.access.terms import Terms
from reservoir.errors import ReservoirError
from reservoir.project import Project
from reservoir.units import in_bytes
from reservoir.web import Caller
from reservoir_console.web.frame import page
from reservoir_console.web.pages.sandbox_answer import Choice, ask_for_answers, send_answers
from reservoir_console.web.pages.sandbox_parts import STYLE, stage_track, state_of
from reservoir_console.web.parts.controls import button, confirm, dialog, field, form, link
from reservoir_console.web.parts.figures import ago, count, duration, moment
from reservoir_console.web.parts.grid import Action, Cell, Figure, Link, grid
from reservoir_console.web.parts.text import Badge, Tone, facts, heading, notice, section, stats, tag
from reservoir_console.web.urls import page_of
from reservoir_console.web.visit import Region, Visit
from reservoir_deploy.sandbox import requests
from reservoir_deploy.sandbox.control import change_packages, notebook_link
from reservoir_deploy.sandbox.report import DataUse, ProjectReport, project_report

_TONES: dict[str, Tone] = {"granted": "good", "revoked": "bad"}
_ADVICE = {
    "requested": "It waits for the owners of its tables, and starts when the first one approves.",
    "denied": "The request was denied. An owner can change their answer, or you can make a new request.",
    "expired": "Its time is up, and its files are kept. An owner can approve it again.",
}
Change = Callable[[str], Awaitable[None]]


@page("/sandboxes/{name}", "Sandbox", rule=Caller, nav="/sandboxes")
async def sandbox(visit: Visit, name: str) -> None:
    await visit.call(requests.find_sandbox, name)
    ui.add_head_html(STYLE)
    await _Sandbox(visit, name).region.refresh()


@dataclass(frozen=True)
class _Seen:
    report: ProjectReport
    is_member: bool
    owned: list[str]
    notebook: str | None


class _Sandbox:
    def __init__(self, visit: Visit, name: str) -> None:
        self._visit, self._name = visit, name
        self.region = Region(visit, self._load, self._draw, every=3)

    def _load(self, project: Project, who: Principal) -> _Seen:
        found, report = (
            requests.find_sandbox(project, who, self._name),
            project_report(project, who, self._name),
        )
        is_member = requests.is_member(who, found)
        may_enter = is_member and report.running and report.state == "approved"
        notebook = notebook_link(project, who, self._name) if may_enter else None
        return _Seen(report, is_member, requests.answerable_tables(project, who, found), notebook)

    async def _do(self, deed: Callable[..., object], *args: object) -> None:
        await self._visit.call(deed, self._name, *args)
        await self.region.refresh()

    async def _answer(self, tables: Sequence[str], choice: Choice) -> None:
        await ask_for_answers(self._visit, self._name, tables, choice, self.region.refresh)

    async def _approve(self, tables: Sequence[str]) -> None:
        await send_answers(self._visit, self._name, dict.fromkeys(tables, Terms()), {})
        await self.region.refresh()

    def _draw(self, seen: _Seen) -> None:
        report = seen.report
        with heading(self._name, f"A sandbox for {report.description.user}."):
            if seen.is_member:
                self._draw_controls(seen)
        with tag("div", classes="stack"):
            self._draw_next_step(seen)
        _draw_figures(report)
        with tag("div", classes="split"):
            with tag("div", classes="stack"):
                _draw_request(report)
                with section("Data"):
                    rows = [self._data_row(use, use.table in seen.owned) for use in report.data]
                    grid("Data", ["Table", "Answer", "By", "Details", ""], rows).classes("stacked")
                with section("Stage", "Pick the one that it has reached, for the report." * seen.is_member):
                    stage_track(
                        report.stage, partial(self._do, requests.set_stage) if seen.is_member else None
                    )
                _draw_results(report, self._visit.who.admin)
            with tag("aside", classes="stack", aria_label="People and software"):
                self._draw_members(seen)
                self._draw_packages(seen)

    def _draw_controls(self, seen: _Seen) -> None:
        if seen.notebook:
            link("Open the notebook", seen.notebook, "primary").props("target=_blank rel=noopener")
            effect = "Running cells and commands end. Its files and its grants stay."
            stop = partial(self._do, requests.set_stopped, True)
            button("Stop", partial(confirm, f"Stop {self._name}?", effect, "Stop the sandbox", stop))
        elif seen.report.state in ("approved", "stopped"):
            button("Start", partial(self._do, requests.set_stopped, False), "primary", "play_arrow")

    def _draw_next_step(self, seen: _Seen) -> None:
        if tables := [
            use.table for use in seen.report.data if use.answer == "waiting" and use.table in seen.owned
        ]:
            with (
                notice(f"This request waits for your answer on {', '.join(tables)}."),
                tag("div", classes="line"),
            ):
                button("Approve all", partial(self._approve, tables), "primary")
                button("Approve part", partial(self._answer, tables, "part"))
                button("Deny", partial(self._answer, tables, "none"))
        elif advice := _ADVICE.get(seen.report.state):
            notice(advice, "busy" if seen.report.state == "requested" else "warn")

    def _data_row(self, use: DataUse, is_owned: bool) -> list[Cell]:
        change = Action("Change", partial(self._answer, [use.table], "part"))
        return [
            Link(use.table, page_of("table", use.table)),
            Badge(use.answer, _TONES.get(use.answer)),
            use.by,
            use.detail or None,
            change if is_owned and use.answer != "waiting" else None,
        ]

    def _draw_members(self, seen: _Seen) -> None:
        asked = seen.report.description
        with section("Collaborators", "" if asked.collaborators else f"{asked.user} works alone."):
            effect = "They are shut out at once. Only an owner of all its tables can add them again."
            _draw_list(
                asked.collaborators, effect, seen.is_member, lambda one: self._do(requests.share, [], [one])
            )
            if len(seen.owned) == len(asked.tables):
                hint = "They will see all that the sandbox was ever granted."
                _adding("Add a collaborator", "User", hint, lambda one: self._do(requests.share, [one], []))
            elif seen.is_member:
                tag("p", "To add one, ask an owner of all its tables.", "muted small")

    def _draw_packages(self, seen: _Seen) -> None:
        packages = seen.report.description.packages
        with section("Packages", "" if packages else "Only those that every sandbox has."):
            effect = "It is uninstalled, unless another package needs it."
            _draw_list(packages, effect, seen.is_member, lambda one: self._do(change_packages, [], [one]))
            if seen.is_member and seen.report.state in ("approved", "stopped"):
                hint = "A name with an optional version, as xgboost==3.0."
                _adding("Add a package", "Package", hint, lambda one: self._do(change_packages, [one]))


def _draw_figures(report: ProjectReport) -> None:
    if report.until:
        used = {"CPU time": duration(report.cpu_seconds), "Storage": in_bytes(report.storage_bytes)}
        end = "Ended" if report.state == "expired" else "Ends"
        stats({"State": state_of(report), end: ago(report.until), **used})


def _draw_request(report: ProjectReport) -> None:
    asked = report.description
    with section("Request"):
        tag("p", asked.purpose or "No purpose was given.", "prose" if asked.purpose else "muted")
        machine = [f"{asked.cpu:g} CPU", in_bytes(asked.memory), *map(str.title, asked.tools)]
        days = asked.duration / 86400
        lasts = count(int(days), "day") if days.is_integer() else duration(asked.duration)
        facts({"Asked": moment(report.requested), "For": lasts, "Machine": ", ".join(machine)})


def _draw_results(report: ProjectReport, for_admin: bool) -> None:
    if report.jobs:
        with section("Jobs in production"):
            jobs = [
                (
                    Link(job.name, page_of("job", job.name) if for_admin else None),
                    Badge(job.state),
                    job.code,
                    job.when,
                )
                for job in report.jobs
            ]
            grid("Jobs", ["Job", "State", "Code", "When"], jobs).classes("stacked")
    if report.tables:
        with section("Tables that it has made"):
            tables = [
                (Link(one.name, page_of("table", one.name)), Figure(in_bytes(one.bytes), one.bytes))
                for one in report.tables
            ]
            grid("Tables made", ["Table", "Size"], tables)
    if report.notebooks:
        with section("Notebooks"):
            grid("Notebooks", ["Notebook", "Changed"], [(one.path, one.changed) for one in report.notebooks])


def _draw_list(names: Sequence[str], effect: str, may_remove: bool, remove: Change) -> None:
    if not names:
        return
    with tag("ul", classes="members"):
        for name in names:
            with tag("li", classes="line"):
                tag("span", name, "grow")
                if may_remove:
                    ask = partial(confirm, f"Remove {name}?", effect, "Remove", partial(remove, name))
                    button("Remove", ask, "quiet").props["aria-label"] = f"Remove {name}"


def _adding(title: str, label: str, hint: str, add: Change) -> None:
    def ask() -> None:
        async def send() -> None:
            if not name.value.strip():
                raise ReservoirError(f"Name the {label.lower()}.")
            await add(name.value.strip())
            box.close()

        with dialog(title) as box, form("Add", send):
            name = field(label, hint=hint).props("autofocus")

    button(title, ask)
