"""Jupyter notebooks: prose, code, and the beginning of what each cell printed."""

import re

import msgspec

from reservoir_imp.convert.draft import Draft
from reservoir_imp.convert.html import read_page
from reservoir_imp.convert.markdown import render, split_front_matter, with_fields
from reservoir_imp.convert.text import decode

_OUTPUT_LENGTH = 2000  # a log or a dump of rows would drown the prose
_NO_TEXT = re.compile(r"<.*>")  # such as <Figure size 640x480>

_Lines = str | list[str]


class _Shown(msgspec.Struct):
    plain: _Lines = msgspec.field(name="text/plain", default="")


class _Output(msgspec.Struct):
    text: _Lines = ""
    data: _Shown = msgspec.field(default_factory=_Shown)


class _Cell(msgspec.Struct):
    cell_type: str
    source: _Lines = ""
    outputs: list[_Output] = []


class _Notebook(msgspec.Struct):
    cells: list[_Cell]
    metadata: dict[str, object] = {}


def read_notebook(data: bytes) -> Draft:
    notebook = msgspec.json.decode(decode(data), type=_Notebook)
    fields: dict[str, object] = {}
    for first in notebook.cells[:1]:
        fields, first.source = split_front_matter("".join(first.source))
    cells = list(map(_read_cell, notebook.cells))
    paragraphs = [paragraph for cell in cells for paragraph in cell.paragraphs]
    titles = [title for cell in cells for title in cell.titles]
    return with_fields(notebook.metadata | fields, Draft(paragraphs, titles))


def written_in(data: bytes) -> str:
    """Prose and code as they were typed, without any output."""
    return "\n\n".join("".join(cell.source) for cell in msgspec.json.decode(data, type=_Notebook).cells)


def _read_cell(cell: _Cell) -> Draft:
    source = "".join(cell.source)
    if cell.cell_type == "markdown":
        return read_page(render(source))
    outputs = ("".join(output.text or output.data.plain) for output in cell.outputs)
    return Draft(
        [source, "\n".join(text for text in outputs if not _NO_TEXT.fullmatch(text))[:_OUTPUT_LENGTH]]
    )
