"""Word and PowerPoint files, and what Excel's share with them.

python-docx and python-pptx see no footnotes, text boxes, insertions or diagrams, so we read the XML.
"""

from collections.abc import Iterable, Iterator, Sequence

from reservoir_imp.convert.draft import Draft, corrupt
from reservoir_imp.convert.markup import Dialect, Element, attribute, name_of, paragraphs_of
from reservoir_imp.convert.package import Package
from reservoir_imp.convert.properties import history

# `Fallback` repeats a text box for older programs, and `rt` and `rPh` spell out how a word is said.
_UNSEEN = {"del", "moveFrom", "Fallback", "pPr", "rPr", "rt", "rPh"}
_SLIDE_FURNITURE = {"sldNum", "dt", "sldImg"}
_DRAWN = ("diagramData", "chart")


def _unseen(name: str, element: Element) -> bool:
    if name == "r":
        hidden = element.find("{*}rPr/{*}vanish")
        return hidden is not None and attribute(hidden, "val") not in ("0", "false", "off")
    if name == "tr":
        return element.find("{*}trPr/{*}del") is not None
    return name in _UNSEEN or (name == "sp" and _placeholder(element) in _SLIDE_FURNITURE)


_OFFICE = Dialect(
    blocks={"p", "comment", "cm", "threadedComment"},
    rows={"tr"},
    cells={"tc"},
    characters={"tab": " ", "ptab": " ", "br": "\n", "cr": "\n", "noBreakHyphen": "-"},
    unseen=_unseen,
    asides={"txbxContent"},
    text_in={"t", "text"},
    verbatim={"t", "text"},
)


def read_word(data: bytes) -> Draft:
    package = Package(data)
    part, document = main_part(package, "document")
    around = package.related(part, *_DRAWN, "footnotes", "endnotes", "comments", "header", "footer")
    paragraphs = paragraphs_of(document, _OFFICE) + list(dict.fromkeys(text_of(package, around.values())))
    return described(package, paragraphs, _word_headings(package, part, document))


def _word_headings(package: Package, part: str, document: Element) -> list[str]:
    """A title or a top heading that opens the document. A style's id is translated, but its name is not."""
    styles = {
        attribute(name.getparent(), "styleId"): attribute(name, "val").lower()
        for sheet in package.related(part, "styles").values()
        for name in package.xml(sheet).iterfind("{*}style/{*}name")
    }
    return [
        " ".join(paragraphs_of(style.getparent().getparent(), _OFFICE))
        for wanted, among in (("title", 30), ("heading 1", 1))
        for paragraph in document.findall("{*}body//{*}p")[:among]
        for style in paragraph.iterfind("{*}pPr/{*}pStyle")
        if styles.get(attribute(style, "val")) == wanted
    ]


def read_slides(data: bytes) -> Draft:
    package = Package(data)
    part, presentation = main_part(package, "presentation")
    parts = package.related(part, "slide")
    order = presentation.xpath("*[local-name()='sldIdLst']/*/@*[local-name()='id' and namespace-uri()]")
    slides = [parts[reference] for reference in order]
    titles = [
        " ".join(paragraphs_of(shape, _OFFICE))
        for slide in slides[:1]
        for shape in package.xml(slide).iter("{*}sp")
        if _placeholder(shape) in ("title", "ctrTitle")
    ]
    return described(package, _slides_text(package, slides), titles)


def _slides_text(package: Package, slides: list[str]) -> Iterator[str]:
    for slide in slides:
        yield from text_of(
            package, [slide, *package.related(slide, *_DRAWN, "notesSlide", "comments").values()]
        )


def _placeholder(shape: Element) -> str | None:
    found = shape.find("{*}nvSpPr/{*}nvPr/{*}ph")
    return None if found is None else attribute(found, "type")


def main_part(package: Package, kind: str) -> tuple[str, Element]:
    for part in package.related("", "officeDocument").values():
        if name_of(root := package.xml(part)) == kind:
            return part, root
    raise corrupt(f"it holds no {kind}")


def text_of(package: Package, parts: Iterable[str]) -> Iterator[str]:
    for part in parts:
        if part in package:
            yield from paragraphs_of(package.xml(part), _OFFICE)


def described(
    package: Package, paragraphs: Iterable[str], headings: Sequence[str], prose: bool = True
) -> Draft:
    part = next(iter(package.related("", "core-properties").values()), "docProps/core.xml")
    field = package.fields(part).get
    authors, dates = history(
        made=(field("creator", ""), field("created", "")),
        saved=(field("lastModifiedBy", ""), field("modified", "")),
    )
    return Draft(paragraphs, [field("title", ""), *headings], authors, dates, prose)
