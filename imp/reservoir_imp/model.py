"""What the marketplace knows about a document, a table, a person or a project."""

from datetime import datetime
from typing import Literal

import msgspec

Kind = Literal["document", "table", "person", "project"]
Status = Literal["ok", "scanned", "encrypted", "corrupt", "empty", "too large", "unreadable"]


class Converted(msgspec.Struct, frozen=True, kw_only=True):
    """A file as text. Blank lines part its paragraphs."""

    format: str
    status: Status = "ok"
    problem: str | None = None  # cause and remedy, unless the status is "ok"
    text: str = ""
    title: str | None = None
    authors: tuple[str, ...] = ()
    date: datetime | None = None  # in UTC


class Source(msgspec.Struct, frozen=True):
    """A table or view that a document may be about."""

    name: str
    columns: tuple[str, ...]
    description: str = ""


class Mention(msgspec.Struct, frozen=True):
    source: str
    score: float
    sentences: tuple[str, ...]  # those that show it, best first


class Topic(msgspec.Struct, frozen=True):
    label: str
    weight: float


class Entry(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One thing that a search can find. A document keeps its id when its file moves or changes."""

    id: str  # `table:NAME`, `person:NAME`, `project:NAME`, or a document's own
    kind: Kind
    title: str
    # Whose readers may know of it: `folder:DEPARTMENT` or `project:NAME`. None is every signed-in user.
    guard: str | None
    also: tuple[str, ...] = ()  # more guards, any one of which suffices: a person writes in several folders
    path: str | None = None
    text: str = ""
    columns: tuple[str, ...] = ()
    authors: tuple[str, ...] = ()
    date: datetime | None = None
    format: str | None = None
    department: str | None = None
    status: Status = "ok"
    problem: str | None = None
    summary: str = ""
    keywords: tuple[str, ...] = ()
    topics: tuple[Topic, ...] = ()  # heaviest first
    mentions: tuple[Mention, ...] = ()  # best first
    classified_with: int = 0  # a fingerprint of the sources that there were
