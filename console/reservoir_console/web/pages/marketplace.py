"""Search as you type, over documents, tables, people and projects."""

from functools import partial
from textwrap import shorten

from nicegui import ui

from reservoir.access.principal import Principal
from reservoir.project import Project
from reservoir.web import Caller
from reservoir_console.web.frame import Nav, page
from reservoir_console.web.pages.entry_parts import PICTURES, STYLE, byline, chips, day, entry_url, topic_url
from reservoir_console.web.parts.controls import button, link
from reservoir_console.web.parts.figures import count, number
from reservoir_console.web.parts.text import empty, heading, icon, tag
from reservoir_console.web.urls import Value, page_of, url
from reservoir_console.web.visit import Region, Visit
from reservoir_imp.search.highlights import Highlight
from reservoir_imp.search.results import Hit, Results
from reservoir_imp.search.searching import DEEPEST, search

_FACETS = {
    "kind": "Kind",
    "department": "Department",
    "source": "About the table",
    "topic": "Topic",
    "author": "Author",
    "date": "Year",
    "format": "Format",
    "status": "Status",
}
_PAGE, _FEW_VALUES, _FEW_SOURCES, _LONGEST_SUMMARY = 10, 5, 4, 240


@page("/marketplace", "Marketplace", rule=Caller, nav=Nav("Explore", 10, "storefront"))
async def marketplace(visit: Visit) -> None:
    ui.add_head_html(STYLE)
    heading("Marketplace", "Find data, its documents, and who knows it.")
    await _Search(visit).change()


class _Search:
    def __init__(self, visit: Visit) -> None:
        self._visit = visit
        self._unfolded: set[str] = set()
        with tag("div", role="search"):
            finder = ui.input(value=visit.param("q"), placeholder="Words, a column, or a phrase in quotes")
            finder.props("debounce=120 autofocus autocomplete=off type=search aria-label=Search")
            with finder.classes("finder").add_slot("prepend"):
                icon("search")
        finder.on_value_change(lambda event: self.change(q=event.value, page=None))
        self._region = Region(visit, self._load, self._draw)

    async def change(self, **changes: Value) -> None:
        if changes:
            self._visit.remember(**changes)
        await self._region.refresh()

    def _filters(self) -> dict[str, list[str]]:
        return {facet: values for facet in _FACETS if (values := self._visit.params(facet))}

    def _page(self) -> int:
        given = self._visit.param("page")
        return min(max(int(given[:9]), 1), DEEPEST // _PAGE) if given.isdecimal() else 1

    def _load(self, project: Project, who: Principal) -> Results:
        text, offset = self._visit.param("q"), (self._page() - 1) * _PAGE
        return search(project, who, text, filters=self._filters(), limit=_PAGE, offset=offset)

    async def _toggle(self, facet: str, value: str) -> None:
        await self.change(page=None, **{facet: sorted(set(self._visit.params(facet)) ^ {value})})

    async def _unfold(self, facet: str) -> None:
        self._unfolded.add(facet)
        await self.change()

    def _draw(self, found: Results) -> None:
        if not (found.total or self._filters()):
            self._draw_nothing()
            return
        with tag("div", classes="split"):
            with tag("div", classes="stack").style("gap: 8px"):
                self._draw_count(found.total)
                if found.hits:
                    with tag("section", classes="card stack hits", aria_label="Results"):
                        for hit in found.hits:
                            _draw_hit(hit)
                    self._draw_pager(found.total)
                else:
                    self._draw_nothing()
            with tag("aside", id="facets", popover="auto", aria_label="Filters"):
                for facet in _FACETS:
                    self._draw_facet(facet, found.facets.get(facet, {}))

    def _draw_nothing(self) -> None:
        text = self._visit.param("q")
        if self._filters() or self._page() > 1:
            with empty("Nothing matches", "Take a filter away, or try other words.", "search_off"):
                link("Search without filters", url("/marketplace", q=text), "plain")
        elif text.strip():
            advice = "Try fewer or other words. Only what you may read is searched."
            empty("Nothing matches", advice, "search_off")
        elif self._visit.who.admin:
            advice = "Tables appear by themselves. Add documents with `reservoir imp index FOLDER`."
            empty("Nothing to find yet", advice, "storefront")
        else:
            empty("Nothing to find yet", "Ask an administrator to add data or documents.", "storefront")

    def _draw_count(self, total: int) -> None:
        with tag("div", classes="line found"):
            order = "" if self._visit.param("q").strip() else ", newest first"
            tag("p", f"{count(total, 'result')}{order}", "muted", role="status")
            for facet, values in self._filters().items():
                for value in values:
                    label = f"Remove the filter {value}"
                    with tag("button", classes="chip", type="button", aria_label=label) as chip:
                        tag("span", f"{_FACETS[facet]}: {value}")
                        icon("close")
                    chip.on("click", partial(self._toggle, facet, value), [])
            for label in self._visit.params("topic")[:1]:
                link("Who knows this topic?", topic_url(label))
            if total:
                tag("button", "Filters", "button filters", type="button", popovertarget="facets")

    def _draw_facet(self, facet: str, counts: dict[str, int]) -> None:
        chosen = self._visit.params(facet)
        if not counts or (facet == "status" and list(counts) == ["ok"]):
            return
        most = len(counts) if facet in self._unfolded or len(counts) <= _FEW_VALUES + 1 else _FEW_VALUES
        shown = [value for place, value in enumerate(counts) if place < most or value in chosen]
        with tag("div", role="group", aria_label=_FACETS[facet], key=facet):
            tag("h2", _FACETS[facet])
            for value in shown:
                pressed = str(value in chosen).lower()
                with tag(
                    "button", classes="facet", aria_pressed=pressed, title=value, key=f"={value}"
                ) as one:
                    tag("span", value)
                    tag("span", number(counts[value]))
                one.on("click", partial(self._toggle, facet, value), [])
            if rest := len(counts) - len(shown):
                tag("button", f"{rest} more", "facet more").on("click", partial(self._unfold, facet), [])

    def _draw_pager(self, total: int) -> None:
        async def turn(to: int) -> None:
            await self.change(page=to)
            self._visit.client.run_javascript("scrollTo(0, 0)")

        at, last = self._page(), -(-min(total, DEEPEST) // _PAGE)
        if last > 1:
            with tag("nav", classes="line", aria_label="Pages of results"):
                tag("p", f"Page {at:,} of {last:,}", "muted grow")
                if at > 1:
                    button("Previous", partial(turn, at - 1))
                if at < last:
                    button("Next", partial(turn, at + 1))


def _draw_hit(hit: Hit) -> None:
    passages = {one.field: one for one in hit.highlights}
    with tag("article", classes="item"):
        icon(PICTURES[hit.kind])
        with tag("div"):
            with tag("h3"), link("", entry_url(hit.kind, hit.id)):
                _marked(passages.pop("title", Highlight("title", hit.title, [])))
            unread = None if hit.status == "ok" else f"not read: {hit.status}"
            byline(hit.kind.title(), ", ".join(hit.authors[:3]), hit.department, day(hit.date), unread)
            if "text" not in passages and hit.summary:
                tag("p", shorten(hit.summary, _LONGEST_SUMMARY, placeholder=" …"))
            for field, passage in passages.items():
                with tag("p"):
                    if field != "text":
                        tag("span", f"{field.title()}: ", "muted")
                    elif not passage.text[0].isupper():
                        tag("span", "… ")
                    _marked(passage)
                    if field == "text" and hit.kind == "document" and passage.text[-1] not in ".?!":
                        tag("span", " …")
            if hit.kind != "table":
                chips((name, page_of("table", name)) for name in hit.sources[:_FEW_SOURCES])


def _marked(passage: Highlight) -> None:
    done = 0
    for start, end in passage.spans:
        tag("span", passage.text[done:start])
        tag("mark", passage.text[start:end])
        done = end
    tag("span", passage.text[done:])
