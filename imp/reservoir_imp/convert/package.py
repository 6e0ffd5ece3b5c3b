"""The zip files of XML that Office and OpenDocument files are."""

import io
import posixpath
import zipfile
from urllib.parse import unquote

from lxml import etree

from reservoir_imp.convert import limits
from reservoir_imp.convert.draft import corrupt, encrypted, too_large, unsupported
from reservoir_imp.convert.markup import Element, name_of

# Both an encrypted file and one of Office 97-2003 are compound files. The names of their streams differ.
_COMPOUND_FILE = bytes.fromhex("d0cf11e0a1b11ae1")
_OLD_STREAMS = ("WordDocument", "Workbook", "PowerPoint Document")


class Package:
    def __init__(self, data: bytes) -> None:
        if data.startswith(_COMPOUND_FILE):
            held = {name for name in (*_OLD_STREAMS, "EncryptedPackage") if name.encode("utf-16-le") in data}
            if held and "EncryptedPackage" not in held:
                raise unsupported("Office 97-2003 files, which this is despite its name", "a current format")
            raise encrypted()
        self._zip = zipfile.ZipFile(io.BytesIO(data))
        members = self._zip.infolist()
        if any(member.flag_bits & 1 for member in members):
            raise encrypted()
        size = sum(member.file_size for member in members)
        if size > (limit := len(data) + limits.UNPACKED_BYTES):
            raise too_large(f"The file unpacks to {size >> 20:,} MB, and the limit is {limit >> 20} MB")
        self._members = {member.filename.lower(): member for member in members}

    def __contains__(self, part: str) -> bool:
        return part.lower() in self._members

    def xml(self, part: str) -> Element:
        """Entities stay unexpanded, and nothing is fetched."""
        if part not in self:
            raise corrupt(f"its part {part} is missing")
        parser = etree.XMLParser(resolve_entities=False, load_dtd=False, no_network=True)
        with self._zip.open(self._members[part.lower()]) as file:
            try:
                return etree.parse(file, parser).getroot()
            except etree.XMLSyntaxError as error:
                if error.code == etree.ErrorTypes.ERR_NO_MEMORY:
                    raise MemoryError from None
                raise

    def fields(self, part: str) -> dict[str, str]:
        """The texts in a part of properties, by their elements' names. It may be missing."""
        return {name_of(field): field.text or "" for field in self.xml(part).iter()} if part in self else {}

    def related(self, part: str, *kinds: str) -> dict[str, str]:
        """The parts that an Office part refers to, by reference, in the order of `kinds`. The root is ""."""
        folder, name = posixpath.split(part)
        listing = posixpath.join(folder, "_rels", f"{name}.rels")
        links = self.xml(listing) if listing in self else ()
        return {
            link.get("Id"): posixpath.normpath(posixpath.join("/", folder, unquote(link.get("Target"))))[1:]
            for kind in kinds
            for link in links
            if link.get("Type", "").endswith(f"/{kind}") and link.get("TargetMode") != "External"
        }
