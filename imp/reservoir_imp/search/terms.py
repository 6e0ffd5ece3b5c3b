"""Text as the index holds it. Every engine is given these same terms, and analyses nothing itself."""

import unicodedata
from itertools import compress
from typing import NamedTuple

import regex

from reservoir_imp.meaning.words import is_meaningful, plain_word, remembered, stem, words

LONGEST_TERM = 64
# Letters and digits that nothing parts, with the ending of `C++` or `C#`.
RUN = regex.compile(r"[\p{L}\p{N}][\p{L}\p{M}\p{N}]*(?:(?<=\p{L})(?:\+\+|#)(?![\p{L}\p{N}]))?")
# Tried only where a word starts, or a long one would take quadratic time.
_COMPOUND = regex.compile(r"(?<![\p{L}\p{M}\p{N}])[\p{L}\p{M}\p{N}]++(?:[-_][\p{L}\p{M}\p{N}]++)+")
_ACCENTS = regex.compile(r"(?<=\p{Latin})\p{M}+")


class Token(NamedTuple):
    """The terms of what stands between two spaces."""

    spellings: tuple[str, ...]  # folded, but not stemmed
    sequence: tuple[str, ...]  # one term for each spelling: phrases match these
    parts: tuple[str, ...]  # `dep` and `delay` of `depDelay`
    wholes: tuple[str, ...]  # `depdelay` of `dep_delay`, `email` of `e-mail`

    @property
    def terms(self) -> tuple[str, ...]:
        return self.sequence + self.parts + self.wholes

    @property
    def telling(self) -> tuple[str, ...]:
        """The terms that say what a text is about."""
        return (*compress(self.sequence, map(is_meaningful, self.spellings)), *self.parts)


def fold(text: str) -> str:
    """Without case, and without the accents of Latin letters."""
    if text.isascii():
        return text.lower()
    return unicodedata.normalize("NFC", _ACCENTS.sub("", unicodedata.normalize("NFKD", text).casefold()))


def name_key(name: str) -> str:
    """The same for `dep_delay`, `depDelay` and `DEP DELAY`."""
    return "".join(RUN.findall(fold(name)))


@remembered
def analysed(token: str) -> Token:
    if word := plain_word(token):
        return Token((word,), (stem(word),), (), ())
    spellings: list[str] = []
    parts: list[str] = []
    for run in RUN.findall(token):
        inside = words(run)
        if sum(map(len, inside)) > len(unicodedata.normalize("NFKC", run).lower()):
            spellings += inside  # overlapping pairs, of a script without spaces
            continue
        spellings.append(name_key(run)[:LONGEST_TERM])
        if len(inside) > 1:
            parts += (stem(fold(part)) for part in inside if is_meaningful(part))
    spellings = list(filter(None, spellings))
    wholes = (stem(name_key(compound)[:LONGEST_TERM]) for compound in _COMPOUND.findall(token))
    return Token(tuple(spellings), tuple(map(stem, spellings)), tuple(parts), tuple(wholes))
