"""What one person knows about, and who knows about one topic."""

from collections.abc import Callable, Sequence

from nicegui import ui

from reservoir.errors import NotFound
from reservoir.web import Caller
from reservoir_console.web.frame import page
from reservoir_console.web.pages.entry_parts import (
    STYLE,
    byline,
    comments,
    day,
    document_list,
    entry_url,
    item,
    owner_list,
    topic_url,
)
from reservoir_console.web.parts.bars import Bar, bars
from reservoir_console.web.parts.controls import link
from reservoir_console.web.parts.figures import count, number
from reservoir_console.web.parts.text import heading, section, tag
from reservoir_console.web.urls import page_of, url
from reservoir_console.web.visit import Visit
from reservoir_imp.catalogue.people import Subject, describe_person, knowledge_owners
from reservoir_imp.search.searching import search


@page("/people/{name:path}", "Person", rule=Caller, nav="/marketplace")
async def person(visit: Visit, name: str) -> None:
    found = await visit.call(describe_person, name)
    ui.add_head_html(STYLE)
    departments = ", ".join(one.name for one in found.departments)
    lead = f"Author of {count(found.document_count, 'document')}{departments and f' in {departments}'}."
    with heading(found.name, lead):
        for email in found.emails[:2]:
            link(email, f"mailto:{email}", "plain")
    with tag("div", classes="split sided"):
        with tag("div", classes="stack"):
            with section("Documents"):
                document_list(found.documents, found.document_count, url("/marketplace", author=found.name))
            await comments(visit, found.id)
        with tag("aside", classes="stack", aria_label="Knowledge"):
            _draw_subjects("Tables", found.tables, lambda table: page_of("table", table))
            _draw_subjects("Topics", found.topics, topic_url)


def _draw_subjects(title: str, subjects: Sequence[Subject], href: Callable[[str], str | None]) -> None:
    with section(
        title, "By the number of documents." if subjects else "None was recognised in their documents."
    ):
        most_first = sorted(subjects, key=lambda one: -one.documents)
        bars(
            title, [Bar(one.name, one.documents, number(one.documents), href(one.name)) for one in most_first]
        )


@page("/marketplace/topics/{label:path}", "Topic", rule=Caller, nav="/marketplace")
async def topic(visit: Visit, label: str) -> None:
    found = await visit.call(search, "", filters={"topic": [label]})
    if not found.total:
        raise NotFound(
            f"No document that you may read has the topic `{label}`. "
            "Topics change as documents arrive: the marketplace's filters list today's."
        )
    owners = await visit.call(knowledge_owners, f"topic:{label}")
    ui.add_head_html(STYLE)
    with heading(label, f"A topic of {count(found.total, 'document')}."):
        link("Search within it", url("/marketplace", topic=label), "plain")
    with tag("div", classes="columns").style("align-items: start"):
        with section("Knowledge owners", "Who has written most about it, and most lately."):
            owner_list(owners)
            if not owners:
                tag("p", "Its documents name no author.", "muted")
        with section("Newest documents"):
            for hit in found.hits:
                with item(hit.kind, hit.title, entry_url(hit.kind, hit.id)):
                    byline(", ".join(hit.authors), hit.department, day(hit.date))
