"""Text as sentences, words and terms. A term is the stem of a word that is no stop word."""

import sys
import unicodedata
from collections.abc import Callable
from itertools import chain
from typing import TypeVar

import regex
import Stemmer

LONGEST_SENTENCE = 500  # characters: a table or a log has no full stops
LONGEST_WORD = 40  # longer ones are hashes and encoded data
_STOP_WORDS = """
a about above across after again against all almost along already also although always am among an and
another any anyone anything are aren around as at be became because become becomes been before being below
between both but by can cannot could couldn did didn do does doesn doing don done down during each either
else enough etc even ever every few for from further had hadn has hasn have haven having he hence her here
hers herself him himself his how however i if in into is isn it its itself just least less let ll many may
me might more most much must my myself neither never no nor not now of off often on once one ones only onto
or other others otherwise our ours ourselves out over own per perhaps please quite rather re same shall she
should shouldn since so some something still such than that the their theirs them themselves then there
therefore these they this those though through thus to too toward towards under until up upon us ve very via
was wasn we well were weren what whatever when where whereas whether which while who whom whose why will with
within without would wouldn yet you your yours yourself
"""
STOP_WORDS = frozenset(_STOP_WORDS.split())

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_WORD = regex.compile(
    rf"([{_UNSPACED}]+)|("
    r"\p{Lu}{2,}s(?!\p{Ll})"  # IDs
    r"|(?:\p{Lu}\p{M}*)+(?![\p{Ll}\p{M}])"  # HTTP in HTTPServer
    rf"|\p{{Lu}}?[[\p{{L}}\p{{M}}]--[\p{{Lu}}{_UNSPACED}]]+|\p{{N}}+)",
    regex.V1,
)
# A blank line, or a line that starts an item, a heading or a row.
_BLOCK_END = regex.compile(r"\n(?:[ \t\r]*\n|[ \t]*(?:[-*•]|#{1,6}|\d{1,2}[.)])[ \t]|(?=\|))")
_SENTENCE_END = regex.compile(
    r"""(?:[.!?؟।]["'”)\]]*(?= )"""
    r"(?<!\b(?:\p{Lu}|Mrs?|Ms|Dr|Prof|St|No|vs|e\.g|i\.e|cf|[Ff]ig|approx|et al)\.)"
    r"|[\u3002\uff01\uff1f])\K ?"
)
_stemmer = Stemmer.Stemmer("english", 0)
T = TypeVar("T")


class _Answers(dict[str, T]):
    def __init__(self, function: Callable[[str], T]) -> None:
        self._function = function

    def __missing__(self, word: str) -> T:
        answer = self._function(word)
        if len(self) == 2**17:
            self.clear()
        if len(word) <= LONGEST_WORD:  # in Chinese, what lies between two spaces may be a whole page
            self[word] = answer
        return answer


def remembered(function: Callable[[str], T]) -> Callable[[str], T]:
    """Cache a function of one word, in bounded memory."""
    return _Answers(function).__getitem__


def sentences(text: str) -> list[str]:
    """The sentences in order, each on one line. One that is too long comes in pieces."""
    blocks = (" ".join(block.split()) for block in _BLOCK_END.split("\n" + text))
    found = chain.from_iterable(map(_SENTENCE_END.split, blocks))
    return [piece for sentence in found for piece in _pieces(sentence)]


def _pieces(sentence: str) -> list[str]:
    pieces, start = [], 0
    while len(sentence) - start > LONGEST_SENTENCE:
        space = sentence.rfind(" ", start + 1, start + LONGEST_SENTENCE)
        end = space if space > 0 else start + LONGEST_SENTENCE
        pieces.append(sentence[start:end].lstrip())
        start = end
    return [*pieces, sentence[start:].lstrip()] if sentence else []


def words(text: str) -> list[str]:
    """Lower-case words and numbers: `depDelay` and `dep_delay` both give `dep` and `delay`.

    A script that is written without spaces gives each pair of neighbouring characters.
    """
    return list(chain.from_iterable(map(_words_in, text.split())))


def terms(text: str) -> list[str]:
    """The stems of the words that carry meaning, in order."""
    return list(chain.from_iterable(map(_terms_in, text.split())))


def is_meaningful(word: str) -> bool:
    """False for stop words, numbers and single letters."""
    return 1 < len(word) <= LONGEST_WORD and word not in STOP_WORDS and not word[0].isnumeric()


def plain_word(token: str) -> str | None:
    """Most tokens are one simple word, such as `Late,`. This gives it in lower case, and spares them all rules."""
    word = token.strip(".,;:!?()\"'")
    is_plain = word.isascii() and word.isalpha() and word[1:].islower() and len(word) <= LONGEST_WORD
    return word.lower() if is_plain else None


@remembered
def stem(word: str) -> str:
    """The English Snowball stem of a lower-case word."""
    return str(_stemmer.stemWord(word))


@remembered
def _words_in(token: str) -> tuple[str, ...]:
    if plain := plain_word(token):
        return (sys.intern(plain),)
    found: list[str] = []
    for unspaced, word in _WORD.findall(unicodedata.normalize("NFKC", token)):
        if word:
            found.append(word.lower())
        else:
            found.extend(unspaced[at : at + 2] for at in range(max(len(unspaced) - 1, 1)))
    return tuple(found)


@remembered
def _terms_in(token: str) -> tuple[str, ...]:
    return tuple(map(stem, filter(is_meaningful, _words_in(token))))
