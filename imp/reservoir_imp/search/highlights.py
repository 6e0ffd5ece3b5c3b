"""The passage that shows why an entry matched, as plain text and spans."""

from collections.abc import Iterator, Mapping, Sequence

import msgspec

from reservoir_imp.model import Entry
from reservoir_imp.search.terms import RUN, PerToken, analysed

PASSAGE_WORDS = 30
LEAD_WORDS = 5
LONGEST_PASSAGE = 400
BLOCK = 20_000  # characters: a long text is read only as far as the first block that matches

_terms = PerToken(lambda token: frozenset(analysed[token].terms))
_spaced = PerToken(lambda token: " " + " ".join(analysed[token].spellings))


class Highlight(msgspec.Struct, frozen=True):
    field: str  # title, text, columns, authors or comments
    text: str
    spans: list[tuple[int, int]]  # `text[start:end]` matched; counted in code points


class Highlighter:
    def __init__(self, terms: Mapping[str, float], prefix: str | None) -> None:
        self._weights, self._terms, self._prefix = terms, frozenset(terms), prefix and f" {prefix}"

    def highlights(self, entry: Entry, comments: Sequence[str]) -> list[Highlight]:
        """At most one for each field. That of the title holds the whole title."""
        if not self._terms:
            return []
        texts = {
            "text": entry.text,
            "columns": ", ".join(entry.columns),
            "authors": ", ".join(entry.authors),
            "comments": " … ".join(comments),
        }
        passages = {"title": entry.title} | {field: self._passage(text) for field, text in texts.items()}
        found = (Highlight(field, text, list(self._spans(text))) for field, text in passages.items())
        return [one if one.field == "title" else _shortened(one) for one in found if one.spans]

    def _passage(self, text: str) -> str:
        for start in range(0, len(text), BLOCK):
            tokens = text[start : start + BLOCK + LONGEST_PASSAGE].split()[bool(start) :]
            if marked := self._marked(tokens):
                first = max(self._best_start(tokens, marked) - LEAD_WORDS, 0)
                return " ".join(tokens[first : first + PASSAGE_WORDS])
        return ""

    def _marked(self, tokens: list[str]) -> set[str]:
        distinct, misses = set(tokens), self._terms.isdisjoint
        marked = {token for token in distinct if not misses(_terms[token])}
        if not marked and self._prefix:
            return {token for token in distinct if self._prefix in _spaced[token]}
        return marked

    def _best_start(self, tokens: list[str], marked: set[str]) -> int:
        """Where the window begins that holds the weightiest set of terms, closest together."""
        places = [(at, _terms[token] & self._terms) for at, token in enumerate(tokens) if token in marked]
        best, best_worth = places[0][0], 0.0
        for number, (start, _) in enumerate(places):
            seen: set[str] = set()
            worth = 0.0
            for at, terms in places[number : number + PASSAGE_WORDS]:
                if at - start >= PASSAGE_WORDS - LEAD_WORDS:
                    break
                for term in terms - seen:
                    worth += self._weights[term] * (1 - (at - start) / 100)
                seen |= terms
            if worth > best_worth:
                best, best_worth = start, worth
        return best

    def _spans(self, text: str) -> Iterator[tuple[int, int]]:
        end = 0
        for token in text.split():
            start = text.index(token, end)
            end = start + len(token)
            if not self._matches(token):
                continue
            runs = list(RUN.finditer(token))
            if not self._terms.isdisjoint(analysed[token].wholes):
                yield start + runs[0].start(), start + runs[-1].end()
            else:
                yield from ((start + run.start(), start + run.end()) for run in runs if self._matches(run[0]))

    def _matches(self, token: str) -> bool:
        return not self._terms.isdisjoint(_terms[token]) or bool(
            self._prefix and self._prefix in _spaced[token]
        )


def _shortened(whole: Highlight) -> Highlight:
    """Words can be very long, as in a script without spaces."""
    if len(whole.text) <= LONGEST_PASSAGE:
        return whole
    cut = max(whole.spans[0][0] - LONGEST_PASSAGE // 4, 0)
    text = whole.text[cut : cut + LONGEST_PASSAGE]
    spans = [
        (start - cut, min(end - cut, len(text))) for start, end in whole.spans if start - cut < len(text)
    ]
    return Highlight(whole.field, text, spans)
