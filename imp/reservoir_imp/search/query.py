"""What a user typed. Any text is a query: only a pair of quotes has a meaning."""

import re
from collections import Counter
from dataclasses import dataclass

from reservoir.errors import ReservoirError
from reservoir_imp.meaning.words import STOP_WORDS, stem
from reservoir_imp.search.terms import analysed, name_key

LONGEST_QUERY = 10_000
MOST_TERMS = 200
MOST_PHRASES = 20
_PHRASE = re.compile(r'["“„]([^"“”„]*)["”“]')


@dataclass(frozen=True)
class Query:
    text: str
    terms: dict[str, int]  # and how often each was typed
    phrases: tuple[tuple[str, ...], ...]
    unfinished: str | None  # the last word, if the user may still be typing it
    name: str  # the whole text, as the name of a table or column
    words: int  # that are no stop words

    @property
    def wording(self) -> tuple[str, ...]:
        """The whole text as a phrase: it may be quoted from the entry that is sought."""
        return _sequence(self.text)[:MOST_TERMS] if self.words > 1 else ()

    @property
    def unfinished_term(self) -> str | None:
        return self.unfinished and stem(self.unfinished)


def parse(text: str) -> Query:
    if len(text) > LONGEST_QUERY:
        raise ReservoirError(f"The query has {len(text):,} characters. Use at most {LONGEST_QUERY:,}.")
    text = text.encode(errors="replace").decode()  # a command line may hold any bytes
    tokens = text.split()
    phrases = tuple(dict.fromkeys(filter(None, map(_sequence, _PHRASE.findall(text)))))
    if len(phrases) > MOST_PHRASES:
        raise ReservoirError(f"The query has {len(phrases)} quoted phrases. Use at most {MOST_PHRASES}.")
    meant = [term for token in tokens for term in _meant(token)]
    terms = dict(Counter(meant or _sequence(text)).most_common(MOST_TERMS))
    last = analysed(tokens[-1]).spellings[-1:] if tokens and text[-1].isalpha() else ()
    unfinished = next(
        (word for word in last if len(word) > 1 and word.isalpha() and not (meant and word in STOP_WORDS)),
        None,
    )
    return Query(text, terms, phrases, unfinished, name_key(text), sum(map(bool, map(_meant, tokens))))


def _sequence(text: str) -> tuple[str, ...]:
    return tuple(term for token in map(analysed, text.split()) for term in token.sequence)


def _meant(token: str) -> list[str]:
    found = analysed(token)
    alone = len(found.spellings) == 1
    meant = [
        term
        for spelling, term in zip(found.spellings, found.sequence, strict=True)
        # `IT` and `US` are names. The `s` of `crew's` and the `e` of `e-mail` would match too much.
        if (spelling not in STOP_WORDS or (len(token) > 1 and token.isupper() and len(spelling) <= 3))
        and (alone or len(spelling) > 1 or spelling.isdigit())
    ]
    # The letters inside a code such as `ab12cd` mean nothing alone.
    parts = () if any(map(str.isdigit, token)) else found.parts
    return [*meant, *parts, *found.wholes]
