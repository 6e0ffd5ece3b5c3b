"""PDF files. They have lines and no paragraphs, so those are found by the lines' places and sizes."""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import pypdfium2 as pdfium
import pypdfium2.raw as raw

from reservoir_imp.convert.draft import Draft, Refused, corrupt, encrypted

_DATE = re.compile(r"(?:D:)?(\d{8})(\d{0,6})(?:([+-]\d\d)'?(\d\d)?)?")
_BULLET = re.compile(r"^[•◦▪\uf000-\uf0ff] *")  # symbol fonts put theirs among the private characters
_HYPHEN = "\ufffe"  # where PDFium has joined two lines
_STAMP_LENGTH = 80  # scanners and archives print a line of real text on a page's picture
_PARAGRAPH_GAP = 1.25  # times the page's usual distance between lines


class _Line(NamedTuple):
    text: str
    height: float
    first: float  # how high on the page it begins
    last: float  # and ends: PDFium joins two lines at a hyphen


def read_pdf(data: bytes) -> Draft:
    try:
        document = pdfium.PdfDocument(data)
    except pdfium.PdfiumError as error:
        if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
            raise encrypted() from None
        raise corrupt("it is not a whole PDF") from None
    field = document.get_metadata_value
    dates = [_iso(field("CreationDate")), _iso(field("ModDate"))]
    return Draft(_pages(document), [field("Title"), *_headline(document)], [field("Author")], dates)


def _headline(document: pdfium.PdfDocument) -> list[str]:
    """The first page's largest lines, if they stand out."""
    lines = [line for line in _lines(document[0].get_textpage()) if len(line.text) > 2]
    heights = sorted(line.height for line in lines)
    if not lines or heights[-1] < 1.3 * heights[(len(heights) - 1) // 2]:
        return []
    return _paragraphs([line for line in lines if line.height > 0.95 * heights[-1]])[:1]


def _iso(date: str) -> str:
    if not (found := _DATE.match(date)):
        return date
    day, time, hours, minutes = found.groups("")
    return f"{day}T{time:0<6}{hours}{minutes}"


def _pages(document: pdfium.PdfDocument) -> Iterator[str]:
    with document:
        scans = 0
        for page in document:
            paragraphs = _paragraphs(_lines(page.get_textpage()))
            scans += _is_scan(page, sum(map(len, paragraphs)))
            page.close()
            yield from paragraphs
        if scans * 2 > len(document):
            raise Refused(
                "scanned",
                f"The file has pictures in place of text on {scans} of its {len(document)} pages. "
                "Run it through text recognition, such as `ocrmypdf`, and put the result in its place.",
            )


def _is_scan(page: pdfium.PdfPage, length: int) -> bool:
    if length > _STAMP_LENGTH:
        return False
    if not length:  # letters may be drawn as outlines, too
        return any(True for _ in page.get_objects([raw.FPDF_PAGEOBJ_IMAGE, raw.FPDF_PAGEOBJ_PATH]))
    boxes = (image.get_bounds() for image in page.get_objects([raw.FPDF_PAGEOBJ_IMAGE]))
    covered = sum((right - left) * (top - bottom) for left, bottom, right, top in boxes)
    return bool(covered > 0.8 * page.get_width() * page.get_height())


def _lines(page: pdfium.PdfTextPage) -> list[_Line]:
    def box(position: int) -> tuple[float, float]:
        index = raw.FPDFText_GetCharIndexFromTextIndex(page, position)
        _, bottom, _, top = page.get_charbox(min(max(index, 0), page.count_chars() - 1), loose=True)
        return bottom, top - bottom

    lines, position = [], 0
    for text in page.get_text_range(errors="replace").split("\r\n"):
        length = len(text.encode("utf-16-le")) // 2
        if text.strip():
            first, height = box(position + len(text) - len(text.lstrip()))
            last, last_height = box(position + length - 1 - len(text) + len(text.rstrip()))
            lines.append(_Line(text, max(height, last_height), first, last))
        position += length + 2
    return lines


def _paragraphs(lines: list[_Line]) -> list[str]:
    steps = [above.last - below.first for above, below in pairwise(lines)]
    downward = sorted(step for step in steps if step > 0)
    usual = downward[len(downward) // 4] if downward else 0
    widest = max((len(part) for line in lines for part in line.text.split(_HYPHEN)), default=0)
    paragraphs: list[list[str]] = []
    for above, line in zip([None, *lines], lines, strict=False):
        if not above or _BULLET.match(line.text) or _parted(above, line, usual, widest):
            paragraphs.append([])
        paragraphs[-1].append(_BULLET.sub("", line.text))
    return [" ".join(paragraph) for paragraph in paragraphs]


def _parted(above: _Line, below: _Line, usual: float, widest: int) -> bool:
    step = abs(above.last - below.first)
    resized = abs(above.height - below.height) > 0.15 * above.height
    apart = resized or step > min(_PARAGRAPH_GAP * usual, 1.7 * below.height)
    stopped = above.text.rstrip()[-1] in ".!?:"
    if len(above.text) < 0.6 * widest:
        return apart or stopped or not below.text[0].islower()
    # A full line with no stop runs on, as in double spacing or into the next column.
    return apart and (stopped or (step > 1.7 * below.height and not below.text[0].islower()))
