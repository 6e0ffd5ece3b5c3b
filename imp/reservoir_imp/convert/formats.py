"""Which files are documents, and how one becomes text in this process."""

import os
import stat
from importlib import import_module
from pathlib import Path, PurePath

from reservoir_imp.convert import limits
from reservoir_imp.convert.draft import Refused, corrupt, too_large, unsupported
from reservoir_imp.convert.finishing import finish
from reservoir_imp.model import Converted

# Readers are imported when they are first needed, so a worker starts at once.
_READERS = {
    "pdf": "pdf.read_pdf",
    "docx": "office.read_word",
    "pptx": "office.read_slides",
    "xlsx": "excel.read_workbook",
    "odt": "opendocument.read_opendocument",
    "odp": "opendocument.read_opendocument",
    "ods": "opendocument.read_opendocument",
    "html": "html.read_html",
    "md": "markdown.read_markdown",
    "eml": "mail.read_mail",
    "ipynb": "notebook.read_notebook",
    "txt": "text.read_text",
}
_OTHER_SUFFIXES = {
    "docx": ("docm", "dotx"),
    "pptx": ("pptm", "ppsx", "potx"),
    "xlsx": ("xlsm", "xltx"),
    "odt": ("ott",),
    "odp": ("otp",),
    "ods": ("ots",),
    "html": ("htm", "xhtml"),
    "md": ("markdown", "rmd", "qmd"),
    "txt": ("text", "rst"),
}
_FORMAT_OF = {suffix: format for format, suffixes in _OTHER_SUFFIXES.items() for suffix in suffixes}
# These are listed with a remedy, so that nobody takes them for indexed.
_SAVE_AS = {
    "doc": ".docx",
    "rtf": ".docx",
    "xls": ".xlsx",
    "xlsb": ".xlsx",
    "ppt": ".pptx",
    "pps": ".pptx",
    "msg": ".eml or .pdf",
}

SUFFIXES = frozenset(f".{suffix}" for suffix in (*_READERS, *_FORMAT_OF, *_SAVE_AS))  # in lower case


def format_of(name: str) -> str:
    """The usual suffix of a file of this kind, with no dot."""
    suffix = PurePath(name).suffix.lower().removeprefix(".")
    return _FORMAT_OF.get(suffix, suffix)


def convert_file(path: Path) -> Converted:
    """Never raises for a bad file. Only `Converters` guards against a hang or a crash."""
    try:
        return convert_bytes(path.name, _contents(path))
    except Refused as refusal:
        return refusal.of(format_of(path.name))


def convert_bytes(name: str, data: bytes) -> Converted:
    format = format_of(name)
    try:
        return _convert(format, data)
    except Refused as refusal:
        return refusal.of(format)
    except MemoryError:
        return too_large(f"The file needs over {limits.MEMORY_BYTES >> 30} GB of memory").of(format)
    except ImportError:
        raise  # the installation's fault, and not the file's
    except Exception as error:  # parsers meet damage with errors of every kind
        return corrupt(str(error)[:200].rstrip(". ") or type(error).__name__).of(format)


def _convert(format: str, data: bytes) -> Converted:
    if format not in _READERS:
        raise unsupported(f".{format} files", _SAVE_AS.get(format, ".pdf"))
    if not data:
        raise Refused("empty", "The file has no bytes. Copy or save it again.")
    module, function = _READERS[format].split(".")
    return finish(format, getattr(import_module(f"{__package__}.{module}"), function)(data))


def _contents(path: Path) -> bytes:
    try:
        # Without O_NONBLOCK, opening a named pipe would wait for a writer.
        with open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK)) as file:
            facts = os.fstat(file.fileno())
            if not stat.S_ISREG(facts.st_mode):
                raise Refused("unreadable", "This is a pipe or a device. Put a file in its place.")
            if facts.st_size > limits.FILE_BYTES:
                size, limit = facts.st_size / 2**20, limits.FILE_BYTES >> 20
                raise too_large(f"The file has {size:,.0f} MB, and the limit is {limit} MB")
            return file.read()
    except OSError as error:
        remedy = "Check that it exists, and that the user who runs Reservoir may read it."
        raise Refused("unreadable", f"Cannot open the file: {error.strerror}. {remedy}") from None
