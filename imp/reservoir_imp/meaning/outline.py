"""A text as the classifier reads it: a 32-bit code for each term, sentence by sentence.

Outlines are stored, so that a new source is tried on all documents without reading them again.
"""

import re
import struct
import zlib
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from reservoir_imp.meaning.english import kinds_of_names
from reservoir_imp.meaning.words import remembered, sentences, terms, words

READ = 1_000_000  # characters
END = bytes(4)  # of a sentence
# The two low bits of a code.
PLAIN, VALUE, IDENTIFIER = 1, 2, 3
# Words with which one asks for data of any kind.
ASKING = frozenset(
    terms(
        "list show find give return tell display count number total average mean sum maximum minimum highest "
        "lowest largest smallest greatest top ascending descending ordered sort alphabetical different distinct "
        "unique common corresponding"
    )
)
_AS_CODE = re.compile(r"[^\W_]_+[^\W_]|[a-z][A-Z]|`")
_IDENTIFIERS = re.compile(r"\w+")


def code(term: str) -> int:
    return zlib.crc32(term.encode()) & ~3


def identifier_code(name: str) -> int:
    """The same for `dep_delay` and `depDelay`."""
    return code("=" + "".join(words(name)))


def pair_code(first: int, second: int) -> int:
    return first << 32 | second


def read_sentences(text: str) -> list[str]:
    return sentences(text[:READ])


def outline(found: Iterable[str]) -> bytes:
    """The outline of these sentences."""
    return b"".join(b"".join(map(_codes, _uncapitalised(text).split())) + END for text in found)


def _uncapitalised(sentence: str) -> str:
    return sentence.lower() if sentence.isupper() else sentence[0].lower() + sentence[1:]


@remembered
def _codes(token: str) -> bytes:
    # A capital or a quote marks a value, such as a city, which no schema would hold.
    is_value = token[0].isupper() or token[0] in "\"'“"
    found = terms(token)
    codes = [code(term) | (VALUE if is_value or term in ASKING else PLAIN) for term in found]
    if is_value:
        codes += [code(kind) | VALUE for kind in map(kinds_of_names().get, found) if kind]
    if _AS_CODE.search(token):
        codes += [identifier_code(name) | IDENTIFIER for name in _IDENTIFIERS.findall(token)]
    return struct.pack(f"<{len(codes)}I", *codes)


class Clues(NamedTuple):
    """The terms, pairs of terms and identifiers of some outlines, whose sentences are numbered throughout."""

    codes: NDArray[np.uint64]
    sentence: NDArray[np.intp]  # of each code
    plain: NDArray[np.bool_]  # whether each code is a term that a schema might hold
    starts: NDArray[np.intp]  # the first sentence of each outline, and one past the last


def clues(outlines: Sequence[bytes]) -> Clues:
    stream = np.frombuffer(b"".join(outlines), "<u4").astype(np.uint64)
    ends = stream == 0
    before = np.concatenate([[0], np.cumsum(ends)])
    starts = before[np.cumsum([0, *(len(one) // 4 for one in outlines)])]
    kinds, codes, sentence = stream & 3, stream >> 2 << 2, before[:-1]
    paired = np.flatnonzero(~ends[:-1] & ~ends[1:])
    return Clues(
        np.concatenate([codes[~ends], codes[paired] << 32 | codes[paired + 1]]),
        np.concatenate([sentence[~ends], sentence[paired]]),
        np.concatenate([kinds[~ends] == PLAIN, np.zeros(len(paired), bool)]),
        starts,
    )
