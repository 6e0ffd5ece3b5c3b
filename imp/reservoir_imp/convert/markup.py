"""Reads the paragraphs of a tree of elements. HTML and the office formats differ only in their dialect."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TypeAlias

from lxml import etree

Element: TypeAlias = etree._Element
CELL_BORDER = " | "


@dataclass(frozen=True, kw_only=True)
class Dialect:
    """What elements mean, by their names without a namespace."""

    blocks: Collection[str]  # begin and end a paragraph
    rows: Collection[str]
    cells: Collection[str]
    characters: Mapping[str, str]  # elements that stand for one
    unseen: Callable[[str, Element], bool]
    asides: Collection[str] = ()  # anchored within a paragraph, and read after it
    text_in: Collection[str] | None = None  # None if text counts wherever it stands
    verbatim: Collection[str] = ()  # keep their line ends


@dataclass
class _Flow:
    """The text of a document, a row, a cell or an aside, so far."""

    paragraphs: list[str] = field(default_factory=list)
    pieces: list[str] = field(default_factory=list)
    asides: list[str] = field(default_factory=list)
    tabular: bool = True  # false for a row that lays out a page, with many paragraphs in a cell
    holds_asides: bool = False  # a row and its cells do, until the row is over

    def end_paragraph(self) -> list[str]:
        if text := "".join(self.pieces).strip():
            self.paragraphs.append(text)
        self.pieces = []
        if not self.holds_asides:
            self.paragraphs += self.asides
            self.asides = []
        return self.paragraphs


def name_of(element: Element) -> str:
    """Empty for a comment or an entity."""
    return element.tag.rpartition("}")[2] if isinstance(element.tag, str) else ""


def attribute(element: Element, name: str) -> str:
    """The value in whichever namespace, or an empty text."""
    return next((value for key, value in element.items() if key.rpartition("}")[2] == name), "")


def paragraphs_of(root: Element, dialect: Dialect) -> list[str]:
    """In reading order. A table's row is one paragraph."""
    flows, verbatim = [_Flow()], 0
    nested = {*dialect.rows, *dialect.cells, *dialect.asides}
    for step, name, element in _walk(root, dialect):
        if step != "skip" and name in dialect.blocks:
            flows[-1].end_paragraph()
        if step == "enter":
            verbatim += name in dialect.verbatim
            if name in nested:
                flows.append(_Flow(holds_asides=name not in dialect.asides))
            flows[-1].pieces.append(dialect.characters.get(name, ""))
            text = element.text if dialect.text_in is None or name in dialect.text_in else None
        else:
            verbatim -= step == "leave" and name in dialect.verbatim
            if step == "leave" and name in nested:
                _merge(name, flows.pop(), flows[-1], dialect)
            text = element.tail if dialect.text_in is None and element is not root else None
        if text:
            flows[-1].pieces.append(text if verbatim else text.replace("\n", " "))
    return flows[0].end_paragraph()


def _walk(root: Element, dialect: Dialect) -> Iterator[tuple[str, str, Element]]:
    """Not recursive, as pages with unclosed tags nest deeper than Python may."""
    entered: list[tuple[str, Element]] = []
    levels = [iter([root])]
    while levels:
        if (element := next(levels[-1], None)) is None:
            levels.pop()
            if entered:
                yield "leave", *entered.pop()
        elif not (name := name_of(element)) or dialect.unseen(name, element):
            yield "skip", name, element
        else:
            yield "enter", name, element
            entered.append((name, element))
            levels.append(iter(element))


def _merge(name: str, inner: _Flow, outer: _Flow, dialect: Dialect) -> None:
    paragraphs = inner.end_paragraph()
    if name in dialect.asides:
        outer.asides += paragraphs
        return
    if name in dialect.cells:
        outer.tabular &= len(paragraphs) <= 1
    elif inner.tabular and paragraphs:
        paragraphs = [CELL_BORDER.join(paragraphs)]
    outer.end_paragraph().extend(paragraphs)
    outer.asides += inner.asides
