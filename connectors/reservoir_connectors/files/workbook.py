"""The parts of an xlsx file, read a piece at a time."""

import posixpath
import re
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import IO
from xml.etree.ElementTree import Element, TreeBuilder, XMLParser

import pyarrow as pa

from reservoir.errors import ReservoirError
from reservoir_connectors.files.limits import MAX_RECORD_BYTES, MAX_SHARED_BYTES
from reservoir_connectors.files.unpack import Expanding
from reservoir_connectors.files.xml_parsing import safe_parser

_FEED_BYTES = 2**19
_DATES, _TIMES = (
    [*range(14, 18), *range(27, 32), 36, *range(50, 59)],
    [*range(18, 22), *range(32, 36), 45, 47],
)
_BUILT_IN = dict.fromkeys(_DATES, "ymd") | dict.fromkeys(_TIMES, "h:s") | {22: "ymd h", 46: "[h]"}


@dataclass(frozen=True)
class Sheet:
    name: str
    part: str
    is_hidden: bool


class Workbook:
    def __init__(self, path: Path, file: IO[bytes], max_expansion: int) -> None:
        self.path, self._max_expansion = path, max_expansion
        self._archive = zipfile.ZipFile(file)
        self._names = {name.lower().replace("\\", "/"): name for name in self._archive.namelist()}
        self._links = {
            link.get("Id"): (link.get("Type", "").rpartition("/")[2], link.get("Target", ""))
            for link in self._whole("xl/_rels/workbook.xml.rels")
        }
        book = self._whole("xl/workbook.xml")
        self.namespace = book.tag.removesuffix("workbook")
        self.starts_in_1904 = any(
            one.get("date1904") in ("1", "true") for one in book.iterfind("{*}workbookPr")
        )
        self.sheets = []
        for sheet in book.iterfind("{*}sheets/{*}sheet"):
            kind, target = self._links[next(value for name, value in sheet.items() if name.endswith("}id"))]
            if kind == "worksheet":
                is_hidden = sheet.get("state", "visible") != "visible"
                self.sheets.append(Sheet(sheet.get("name", ""), _part(target), is_hidden))

    def number_formats(self) -> list[str]:
        """The format code of each style."""
        for styles in map(self._whole, self._parts("styles")):
            own = styles.iterfind("{*}numFmts/{*}numFmt")
            codes = _BUILT_IN | {int(one.get("numFmtId", 0)): one.get("formatCode", "") for one in own}
            return [codes.get(int(one.get("numFmtId", 0)), "") for one in styles.iterfind("{*}cellXfs/{*}xf")]
        return []

    def shared_strings(self) -> pa.Array:
        chunks, size = [pa.array([], pa.string())], 0
        for part in self._parts("sharedStrings"):
            for _, items in self.lists(part, "sst"):
                chunks.append(pa.array([self.text_of(item) for item in items], pa.string()))
                if (size := size + chunks[-1].nbytes) > MAX_SHARED_BYTES:
                    raise ReservoirError(
                        f"{self.path} has more than the limit of {MAX_SHARED_BYTES >> 20} MB of distinct text. "
                        "Save it as CSV."
                    )
        return pa.concat_arrays(chunks)

    def text_of(self, item: Element) -> str:
        """A string's runs, without the readings that Japanese text may carry."""
        plain = self.namespace + "t"
        text = item.findtext(plain, "")
        for run in item.findall(self.namespace + "r"):
            text += run.findtext(plain, "")
        return unescaped(text) if "_x" in text else text

    def lists(self, part: str, *names: str) -> Iterator[tuple[str, list[Element]]]:
        """The children of the elements of these names, a few at a time, and then forgotten."""
        builder = TreeBuilder()
        top = builder.start("top", {})
        parser, held = XMLParser(target=builder), 0
        for block in self._blocks(part):
            if block:
                parser.feed(block)
            else:
                parser.close()
            held += len(block)
            # The strings are the root's children. A sheet's lists lie one level down.
            for parent in top if "sst" in names else top.findall("*/*"):
                if (whole := len(parent) - bool(block)) > 0:  # the last child may still be growing
                    items, parent[:whole], held = parent[:whole], [], 0
                    if (name := parent.tag.rpartition("}")[2]) in names:
                        yield name, items
            self._check_held(part, held)

    def _whole(self, part: str) -> Element:
        parser, held = XMLParser(), 0
        for block in self._blocks(part):
            self._check_held(part, held := held + len(block))
            parser.feed(block)
        return parser.close()

    def _check_held(self, part: str, size: int) -> None:
        if size > MAX_RECORD_BYTES:
            limit = f"{MAX_RECORD_BYTES >> 20} MB"
            raise ReservoirError(
                f"{self.path} has an entry in {part} past the limit of {limit}. Save it as CSV."
            )

    def _blocks(self, part: str) -> Iterator[bytes]:
        """The last one is empty. Entities can be declared only before the first element, so that is checked."""
        entry = self._archive.getinfo(self._names[part.lower()])
        guard, seen = safe_parser(self.path), []
        guard.StartElementHandler = lambda tag, _: seen.append(tag)
        with self._archive.open(entry) as inner:
            stream = Expanding(self.path, lambda: entry.compress_size, inner, self._max_expansion)
            while block := stream.read(_FEED_BYTES):
                for start in takewhile(lambda _: not seen, range(0, len(block), 2**10)):
                    guard.Parse(block[start : start + 2**10])
                yield block
        yield b""

    def _parts(self, wanted: str) -> list[str]:
        parts = [_part(target) for kind, target in self._links.values() if kind == wanted]
        return [part for part in parts if part.lower() in self._names]


def unescaped(text: str) -> str:
    """Signs that XML cannot hold are written like `_x000D_`."""
    halves = re.sub("_x([0-9A-Fa-f]{4})_", lambda found: chr(int(found[1], 16)), text)
    return halves.encode("utf-16", "surrogatepass").decode("utf-16")


def _part(target: str) -> str:
    return posixpath.normpath(posixpath.join("/xl", target)).lstrip("/")
