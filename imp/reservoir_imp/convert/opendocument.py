"""OpenDocument texts, presentations and spreadsheets."""

from reservoir_imp.convert.draft import Draft, corrupt, encrypted
from reservoir_imp.convert.markup import Dialect, Element, attribute, name_of, paragraphs_of
from reservoir_imp.convert.package import Package
from reservoir_imp.convert.properties import history, sheet_heading

_MANIFEST = "META-INF/manifest.xml"
_UNSEEN = {"tracked-changes", "note-citation", "page-number", "binary-data", "content-validations", "forms"}
_HIDING = ("none", "false")
_ABOUT_A_COMMENT = {"creator", "date", "creator-initials", "date-string"}


def _unseen(name: str, element: Element) -> bool:
    if name in _ABOUT_A_COMMENT:
        return name_of(element.getparent()) == "annotation"
    if name in ("section", "header", "footer"):
        return attribute(element, "display") in _HIDING
    return name in _UNSEEN or name.endswith("-index-source") or name == "table-of-content-source"


def _dialect(content: Element) -> Dialect:
    hidden = {
        attribute(properties.getparent(), "name")
        for properties in content.iterfind("{*}automatic-styles/{*}style/*")
        if attribute(properties, "display") in _HIDING
    }
    return Dialect(
        blocks={"p", "h"},
        rows={"table-row"},
        cells={"table-cell"},
        characters={"s": " ", "tab": " ", "line-break": "\n"},
        unseen=lambda name, element: _unseen(name, element) or attribute(element, "style-name") in hidden,
        asides={"note", "annotation", "frame", "custom-shape"},
    )


def read_opendocument(data: bytes) -> Draft:
    package = Package(data)
    if "encryption-data" in package.fields(_MANIFEST):
        raise encrypted()
    content = package.xml("content.xml")
    if (body := content.find("{*}body/*")) is None:
        raise corrupt("it holds no document")
    kind, dialect = name_of(body), _dialect(content)
    paragraphs = _sheets(body, dialect) if kind == "spreadsheet" else paragraphs_of(body, dialect)
    if kind == "text" and "styles.xml" in package:
        pages = package.xml("styles.xml").iterfind("{*}master-styles/{*}master-page")
        paragraphs += dict.fromkeys(text for page in pages for text in paragraphs_of(page, dialect))
    field = package.fields("meta.xml").get
    authors, dates = history(
        made=(field("initial-creator", ""), field("creation-date", "")),
        saved=(field("creator", ""), field("date", "")),
    )
    return Draft(
        paragraphs,
        [field("title", ""), *_headings(content, body, dialect)],
        authors,
        dates,
        kind != "spreadsheet",
    )


def _sheets(body: Element, dialect: Dialect) -> list[str]:
    paragraphs = []
    for sheet in body.iterfind("{*}table"):
        if rows := paragraphs_of(sheet, dialect):
            paragraphs += [sheet_heading(attribute(sheet, "name")), *rows]
    return paragraphs


def _headings(content: Element, body: Element, dialect: Dialect) -> list[str]:
    """The first slide's title, or a paragraph in the style of a title."""
    styles = content.iterfind("{*}automatic-styles/{*}style")
    titled = {
        "Title",
        *(attribute(s, "name") for s in styles if attribute(s, "parent-style-name") == "Title"),
    }
    return [
        " ".join(paragraphs_of(element, dialect))
        for element in [*body.findall("{*}page[1]/{*}frame"), *body.findall("{*}p")]
        if attribute(element, "class") == "title" or attribute(element, "style-name") in titled
    ]
