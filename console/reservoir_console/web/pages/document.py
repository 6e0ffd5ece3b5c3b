"""One document: what it says, what it is about, and what is like it."""

from pathlib import PurePath

from nicegui import ui

from reservoir.errors import NotFound
from reservoir.web import Caller
from reservoir_console.web.frame import page
from reservoir_console.web.pages.entry_parts import (
    STYLE,
    byline,
    chips,
    comments,
    day,
    entry_url,
    item,
    topic_url,
)
from reservoir_console.web.parts.text import facts, heading, notice, section, tag
from reservoir_console.web.urls import page_of, url
from reservoir_console.web.visit import Visit
from reservoir_imp.catalogue.names import read_name
from reservoir_imp.showing import Shown, show

_LONGEST_TEXT, _MOST_SOURCES = 50_000, 20


@page("/documents/{id:path}", "Document", rule=Caller, nav="/marketplace")
async def document(visit: Visit, id: str) -> None:
    found = await visit.call(show, id)
    if found.kind != "document":
        raise NotFound(f"`{id}` is a {found.kind}, and no document. Look for it in the marketplace.")
    ui.add_head_html(STYLE)
    heading(found.title, " · ".join(filter(None, [found.department, day(found.date)])))
    if found.status != "ok":
        notice(found.problem or f"This file is {found.status}.", "warn")
    with tag("div", classes="split sided"):
        with tag("div", classes="stack"):
            _draw_content(found)
            await comments(visit, found.id)
        with tag("aside", classes="stack", aria_label="About the document"):
            _draw_about(found)
            _draw_related(found)


def _draw_content(found: Shown) -> None:
    if found.summary:
        with section("Summary"):
            tag("p", found.summary, "prose")
            chips((keyword, url("/marketplace", q=keyword)) for keyword in found.keywords)
    with section("Sources", "The tables that it is about, and the sentences that show it."):
        for mention in found.mentions[:_MOST_SOURCES]:
            with item("table", mention.source, page_of("table", mention.source)):
                for sentence in mention.sentences:
                    tag("blockquote", sentence)
        if not found.mentions:
            tag("p", "No table was recognised in it.", "muted")
    if found.text:
        with tag("details", classes="card"):
            whole = len(found.text) <= _LONGEST_TEXT
            tag("summary", "The whole text" if whole else f"The first {_LONGEST_TEXT:,} characters")
            tag("p", found.text[:_LONGEST_TEXT], "prose reading", tabindex=0)


def _draw_about(found: Shown) -> None:
    with section("Written by" if found.authors else "Origin"):
        chips((name.shown, page_of("person", name.shown)) for name in map(read_name, found.authors) if name)
        file = found.path and PurePath(found.path).name
        facts({"File": file, "Format": found.format})
    if found.topics:
        with section("Topics"):
            chips((label, topic_url(label)) for label in found.topics)


def _draw_related(found: Shown) -> None:
    with section("Related documents"):
        for hit in found.related:
            with item(hit.kind, hit.title, entry_url(hit.kind, hit.id)):
                byline(hit.department, day(hit.date))
        if not found.related:
            tag("p", "None that you may read is like it.", "muted")
