"""What the marketplace's pages share: links to entries, lists of them, and comments."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from functools import partial
from pathlib import Path

from nicegui import ui

from reservoir_console.web.parts.controls import button, confirm, form, link
from reservoir_console.web.parts.figures import ago, count, moment
from reservoir_console.web.parts.text import icon, section, tag
from reservoir_console.web.urls import page_of, url
from reservoir_console.web.visit import Visit
from reservoir_imp.catalogue.documents import Document
from reservoir_imp.catalogue.people import KnowledgeOwner
from reservoir_imp.comments import Comment, add_comment, delete_comment, list_comments

PICTURES = {"document": "description", "table": "table_chart", "person": "person", "project": "science"}
STYLE = f"<style>{Path(__file__).with_name('marketplace.css').read_text()}</style>"
_MOST_COMMENTS = 200


def entry_url(kind: str, id: str) -> str | None:
    return page_of(kind, id if kind == "document" else id.partition(":")[2])


def topic_url(label: str) -> str:
    return url("/marketplace/topics", label)


def day(time: datetime | None) -> str | None:
    return time.date().isoformat() if time else None


def byline(*parts: str | None) -> None:
    if text := " · ".join(filter(None, parts)):
        tag("p", text, "muted small")


def chips(links: Iterable[tuple[str, str | None]]) -> None:
    with tag("div", classes="line"):
        for text, href in links:
            link(text, href).classes("chip")


def item(kind: str, title: str, href: str | None) -> ui.element:
    """One of a list of entries, to add lines to in a `with` block."""
    with tag("div", classes="item"):
        icon(PICTURES[kind])
        with tag("div") as body, tag("h3"):
            link(title, href)
    return body


def document_list(documents: Sequence[Document], total: int, more: str) -> None:
    for one in documents:
        with item("document", one.title, page_of("document", one.id)):
            byline(", ".join(one.authors), one.department, day(one.date))
            for sentence in one.sentences[:1]:
                tag("blockquote", sentence)
    if total > len(documents):
        link(f"Search all {count(total, 'document')}", more)


def owner_list(owners: Sequence[KnowledgeOwner]) -> None:
    """Each with the documents that are the evidence."""
    for one in owners:
        with item("person", one.name, entry_url("person", one.id)):
            byline(count(one.documents, "document"), f"last on {day(one.latest)}" if one.latest else None)
            with tag("ul", classes="evidence small", aria_label="Evidence"):
                for document in one.evidence:
                    with tag("li"):
                        link(document.title, page_of("document", document.id))


async def comments(visit: Visit, id: str) -> None:
    async def add() -> None:
        await visit.call(add_comment, id, text.value)
        text.value = ""
        await region.refresh()

    async def delete(comment: Comment) -> None:
        await visit.call(delete_comment, id, comment.id)
        await region.refresh()

    def draw(found: list[Comment]) -> None:
        if len(found) > _MOST_COMMENTS:
            tag("p", f"The newest {_MOST_COMMENTS} of {len(found):,}.", "muted small")
        for one in found[-_MOST_COMMENTS:]:
            with tag("article", classes="comment"):
                with tag("div", classes="line"):
                    tag("strong", one.author)
                    tag("span", ago(one.created), "muted small grow", title=moment(one.created))
                    if visit.who.admin or one.author == visit.who.name:
                        ask = ("Delete the comment?", "It cannot be brought back.", "Delete the comment")
                        button("Delete", partial(confirm, *ask, partial(delete, one)), "quiet")
                tag("p", one.text, "prose")

    with section("Comments", "Whoever can open this page can read them, and find them by search."):
        region = await visit.show(partial(list_comments, id=id), draw)
        with form("Comment", add, "plain"):
            text = ui.textarea("Your comment").props("rows=2")
