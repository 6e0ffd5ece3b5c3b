"""Markdown, as it is rendered, with the title, authors and date of its front matter."""

import re
from collections.abc import Mapping

import yaml
from markdown_it import MarkdownIt

from reservoir_imp.convert.draft import Draft
from reservoir_imp.convert.html import read_page
from reservoir_imp.convert.text import decode

_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?\n)(?:---|\.\.\.)[ \t]*(?:\n|\Z)", re.DOTALL)
_RENDERER = MarkdownIt("commonmark", {"breaks": True}).enable(["table", "strikethrough"])


def read_markdown(data: bytes) -> Draft:
    fields, body = split_front_matter(decode(data))
    return with_fields(fields, read_page(render(body)))


def render(markdown: str) -> str:
    return str(_RENDERER.render(markdown.replace("\0", "")))


def split_front_matter(text: str) -> tuple[dict[str, object], str]:
    """What stands between two rules is part of the text, unless it is YAML with keys."""
    text = "\n".join(text.splitlines())
    if found := _FRONT_MATTER.match(text):
        try:
            fields = yaml.load(found[1], yaml.BaseLoader)  # every value stays text
        except yaml.YAMLError:  # as with a colon in a title, which people seldom quote
            fields = dict(re.findall(r"^(\w+): +(.+)", found[1], re.MULTILINE))
        if fields and isinstance(fields, dict):
            return {key.lower(): value for key, value in fields.items()}, text[found.end() :]
    return {}, text


def with_fields(fields: Mapping[str, object], draft: Draft) -> Draft:
    return Draft(
        [*_texts(fields, "subtitle", "description", "abstract", "summary"), *draft.paragraphs],
        titles=[*_texts(fields, "title"), *draft.titles],
        authors=_texts(fields, "author", "authors"),
        dates=_texts(fields, "date", "updated", "created"),
    )


def _texts(fields: Mapping[str, object], *keys: str) -> list[str]:
    """A field holds a text, something with a name, or a list of those."""
    values = [fields.get(key) for key in keys]
    items = [item for value in values for item in (value if isinstance(value, list) else [value])]
    names = [item.get("name") if isinstance(item, dict) else item for item in items]
    return [name for name in names if isinstance(name, str)]
