"""Text as the index holds it. Every engine is given these same terms, and analyses nothing itself."""

import unicodedata
from collections.abc import Callable, Iterator
from typing import Generic, NamedTuple, TypeVar

import regex

from reservoir_imp.meaning.words import is_meaningful, stem, words

T = TypeVar("T")
LONGEST_TERM = 64
REMEMBERED = 2**18
# Letters and digits that nothing parts, with the ending of `C++` or `C#`.
RUN = regex.compile(r"[\p{L}\p{N}][\p{L}\p{M}\p{N}]*(?:(?<=\p{L})(?:\+\+|#)(?![\p{L}\p{N}]))?")
_COMPOUND = regex.compile(r"[\p{L}\p{M}\p{N}]+(?:[-_][\p{L}\p{M}\p{N}]+)+")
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


class PerToken(dict[str, T], Generic[T]):
    """Remembers a function of a token, so that a text costs one look-up for each word."""

    def __init__(self, compute: Callable[[str], T]) -> None:
        self._compute = compute

    def __missing__(self, token: str) -> T:
        value = self._compute(token)
        if len(self) >= REMEMBERED:
            self.clear()
        if len(token) <= LONGEST_TERM:
            self[token] = value
        return value

    def over(self, tokens: list[str]) -> Iterator[T]:
        return map(self.__getitem__, tokens)


def fold(text: str) -> str:
    """Without case, and without the accents of Latin letters."""
    if text.isascii():
        return text.lower()
    return unicodedata.normalize("NFC", _ACCENTS.sub("", unicodedata.normalize("NFKD", text).casefold()))


def name_key(name: str) -> str:
    """The same for `dep_delay`, `depDelay` and `DEP DELAY`."""
    return "".join(RUN.findall(fold(name)))


def _analyse(token: str) -> Token:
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


def _telling(token: str) -> tuple[str, ...]:
    found = analysed[token]
    meant = (
        term
        for spelling, term in zip(found.spellings, found.sequence, strict=True)
        if is_meaningful(spelling)
    )
    return (*meant, *found.parts)


analysed = PerToken(_analyse)
telling = PerToken(_telling)  # the terms that say what a text is about
