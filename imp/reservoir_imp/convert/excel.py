"""Excel workbooks: each visible sheet's name, rows, notes and text boxes."""

import io
from collections.abc import Iterator
from datetime import datetime, time
from typing import Any

import openpyxl

from reservoir_imp.convert.draft import Draft, unsupported
from reservoir_imp.convert.markup import CELL_BORDER, Element, attribute
from reservoir_imp.convert.office import described, main_part, text_of
from reservoir_imp.convert.package import Package
from reservoir_imp.convert.properties import sheet_heading

_STRICT = "{http://purl.oclc.org/"


def read_workbook(data: bytes) -> Draft:
    package = Package(data)
    part, workbook = main_part(package, "workbook")
    if workbook.tag.startswith(_STRICT):
        raise unsupported("Strict Open XML spreadsheets", "an ordinary Excel workbook")
    return described(package, _sheets(data, package, part, workbook), [], prose=False)


def _sheets(data: bytes, package: Package, part: str, workbook: Element) -> Iterator[str]:
    values = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True, keep_links=False)
    parts = package.related(part, "worksheet")
    for sheet in workbook.iterfind("{*}sheets/{*}sheet"):
        if sheet.get("state", "visible") == "visible" and (own := parts.get(attribute(sheet, "id"))):
            yield sheet_heading(sheet.get("name"))
            yield from _rows(values[sheet.get("name")])
            # A threaded comment is repeated as a note, with a warning for older programs.
            notes = package.related(own, "threadedComment") or package.related(own, "comments")
            yield from text_of(package, [*notes.values(), *package.related(own, "drawing").values()])


def _rows(sheet: Any) -> Iterator[str]:
    sheet.reset_dimensions()  # some programs state too few rows, and others a million empty ones
    for row in sheet.iter_rows():
        yield CELL_BORDER.join(_shown(cell) for cell in row if cell.value not in (None, ""))


def _shown(cell: Any) -> str:
    match cell.value:
        case bool(value):
            return str(value).upper()
        case int(value) | float(value) if cell.number_format.endswith("%"):
            return f"{value * 100:.12g}%"
        case int(value) if not cell.number_format.strip("0"):
            return str(value).zfill(len(cell.number_format))
        case float(value):
            return f"{value:.15g}"
        case datetime() as value if value.time() == time():
            return value.date().isoformat()
        case value:
            return str(value).replace("_x000D_", "")
