"""Turns a file's bytes into UTF-8."""

import codecs
import logging
import re
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from reservoir.errors import ReservoirError
from reservoir_connectors.files.limits import BLOCK_BYTES, MAX_RECORD_BYTES

log = logging.getLogger(__name__)

# Only one single-byte code page: on a few accented letters, a choice among several is a coin toss.
_CANDIDATES = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
_CANDIDATES += ["cp1252", "cp932", "gb18030", "cp949"]
_CONTEXT_BYTES = 1024


def utf8_blocks(path: Path, file: BinaryIO, charset: str | None) -> Iterator[bytes]:
    """The file's text in blocks of whole characters, with no byte-order mark."""
    line = 1
    block = file.read(BLOCK_BYTES)
    # ASCII says nothing about the encoding, so the question waits for the first other byte.
    while not charset and block.isascii() and b"\0" not in block:
        if not block:
            return
        yield block
        line += block.count(b"\n")
        block = file.read(BLOCK_BYTES)
    block += file.read(_CONTEXT_BYTES)
    charset = charset or _detect(path, block)
    decoder = codecs.getincrementaldecoder(charset)()
    text = _decode(path, decoder, block, charset, line).removeprefix(codecs.BOM_UTF8)
    while block:
        yield text
        line += text.count(b"\n")
        block = file.read(BLOCK_BYTES)
        text = _decode(path, decoder, block, charset, line)


def _detect(path: Path, block: bytes) -> str:
    import chardet

    first = re.search(rb"[^\x01-\x7f]", block)
    start = max(0, first.start() - _CONTEXT_BYTES) // 4 * 4 if first else 0
    found = chardet.detect(block[start:], max_bytes=2**16, include_encodings=_CANDIDATES)["encoding"]
    charset = codecs.lookup(found or "utf-8").name
    if not charset.startswith("utf"):
        log.warning(
            "%s is not Unicode, and is read as %s. If that is wrong, set `file.charset`.", path, found
        )
    return charset


def _decode(path: Path, decoder: codecs.IncrementalDecoder, block: bytes, charset: str, line: int) -> bytes:
    try:
        return decoder.decode(block, final=not block).encode()
    except UnicodeDecodeError as error:
        line += error.object[: error.start].decode(charset, "replace").count("\n")
        problem = f"the bytes {error.object[error.start : error.end].hex(' ')} are not {charset} text"
    except UnicodeError as error:
        problem = str(error)
    raise refusal(path, line, f"{problem}. Set `file.charset` to its encoding, such as `windows-1252`.")


def count_lines(text: bytes) -> int:
    """How many line ends there are, of any of the three kinds."""
    lone_returns = text.count(b"\r") - text.count(b"\r\n") if b"\r" in text else 0
    return text.count(b"\n") + lone_returns


def refusal(path: Path, line: int, problem: str) -> ReservoirError:
    return ReservoirError(f"{path}, line {line}: {problem}")


def too_long(path: Path, line: int) -> ReservoirError:
    limit = f"{MAX_RECORD_BYTES >> 20} MB"
    return refusal(
        path, line, f"this record is longer than the limit of {limit}. Split it into smaller ones."
    )


def shown(value: str) -> str:
    """A user's value, short and safe enough to quote in a message."""
    return repr(value if len(value) <= 60 else value[:57] + "...")
