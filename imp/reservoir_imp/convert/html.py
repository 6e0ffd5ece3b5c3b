"""Web pages, as a browser shows them without running scripts."""

import re

from lxml import etree

from reservoir_imp.convert.draft import Draft, too_large
from reservoir_imp.convert.markup import Dialect, Element, paragraphs_of
from reservoir_imp.convert.text import decode

_BLOCKS = (
    "address article aside blockquote body caption center dd details div dl dt fieldset figcaption figure footer "
    "form h1 h2 h3 h4 h5 h6 header hr legend li main ol option p pre section summary table ul"
)
_UNSEEN = {"title", "script", "style", "template", "nav", "iframe", "xml", "del"}
_HIDING = re.compile(r"display\s*:\s*none", re.IGNORECASE)
_AUTHORS = ("author", "dc.creator", "dcterms.creator", "citation_author")
_DATES = (
    "date dc.date dcterms.date dcterms.modified article:modified_time last-modified article:published_time "
    "dcterms.issued dcterms.created citation_date created"
)


def _unseen(name: str, element: Element) -> bool:
    return name in _UNSEEN or "hidden" in element.attrib or bool(_HIDING.search(element.get("style", "")))


_HTML = Dialect(
    blocks=set(_BLOCKS.split()),
    rows={"tr"},
    cells={"td", "th"},
    characters={"br": "\n", "img": " ", "button": " ", "sup": " "},
    unseen=_unseen,
    verbatim={"pre"},
)


def read_html(data: bytes) -> Draft:
    return read_page(decode(data))


def read_page(html: str) -> Draft:
    page = _parse(html)
    metas = [
        (
            (meta.get("name") or meta.get("property") or meta.get("http-equiv") or "").lower(),
            meta.get("content", ""),
        )
        for meta in page.iter("meta")
    ]
    headings = [" ".join(paragraphs_of(heading, _HTML)) for heading in page.findall(".//h1")[:1]]
    return Draft(
        paragraphs_of(page, _HTML),
        titles=[page.findtext("head/title", ""), *headings],
        authors=[content for name, content in metas if name in _AUTHORS],
        dates=[content for wanted in _DATES.split() for name, content in metas if name == wanted],
    )


def _parse(html: str) -> Element:
    # Browsers show what follows these end tags, such as a mail's footer, but libxml2 drops it.
    html = re.sub(r"</(body|html)\s*>", "", html, flags=re.IGNORECASE)
    parser = etree.HTMLParser(encoding="utf-8", no_network=True, huge_tree=True)
    page = etree.fromstring(html.encode(errors="replace"), parser)
    if any(error.type == etree.ErrorTypes.ERR_RESOURCE_LIMIT for error in parser.error_log):
        raise too_large("The page's elements are nested too deeply")
    return etree.Element("html") if page is None else page
