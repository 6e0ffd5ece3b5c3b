"""The passage that shows why an entry matched, as plain text and spans."""

import re
from collections.abc import Iterator, Mapping, Sequence

import msgspec

from reservoir_imp.model import Entry
from reservoir_imp.search.terms import RUN, analysed

PASSAGE_WORDS = 30
LEAD_WORDS = 5
LONGEST_PASSAGE = 400
BLOCK = 20_000  # characters: a long text is read only as far as the first block that matches
FARTHEST = 2_000_000
MOST_WINDOWS = 100
HEAD = 4
_UNPLAIN = r"[-_]|[^\0-\x7f]"
_BY_PREFIX = "*"
_TOKEN = re.compile(r"\S+")


class Highlight(msgspec.Struct, frozen=True):
    field: str  # title, text, columns, authors or comments
    text: str
    spans: list[tuple[int, int]]  # `text[start:end]` matched; counted in code points


class Highlighter:
    def __init__(self, terms: Mapping[str, float], prefix: str | None) -> None:
        self._weights, self._prefix = terms, prefix
        # Analysing every word would be most of a search's work. One that can match holds the start of a
        # term, since stemming changes only its end, unless it is a compound or has letters to fold.
        heads = {re.escape(term[: min(max(len(term) - 1, 1), HEAD)]) for term in (*terms, prefix) if term}
        self._likely = re.compile(rf"(?:{'|'.join([*sorted(heads), _UNPLAIN])})\S*")

    def highlights(self, entry: Entry, comments: Sequence[str]) -> list[Highlight]:
        """At most one for each field. That of the title holds the whole title."""
        if not (self._weights or self._prefix):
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
        for start in range(0, min(len(text), FARTHEST), BLOCK):
            tokens = text[start : start + BLOCK + LONGEST_PASSAGE].split()[bool(start) :]
            if places := self._places(tokens):
                first = max(self._best_start(places) - LEAD_WORDS, 0)
                return " ".join(tokens[first : first + PASSAGE_WORDS])
        return ""

    def _places(self, tokens: list[str]) -> list[tuple[int, set[str]]]:
        """The number of each token that matches, with its terms."""
        lowered, places, at, done = " ".join(tokens).lower(), [], 0, 0
        for likely in self._likely.finditer(lowered):
            at, done = at + lowered.count(" ", done, likely.start()), likely.start()
            if terms := self._matched(tokens[at]):
                places.append((at, terms))
        return places

    def _matched(self, token: str) -> set[str]:
        found, prefix = analysed(token), self._prefix
        terms = self._weights.keys() & found.terms
        if not terms and prefix and any(word.startswith(prefix) for word in found.spellings + found.wholes):
            return {_BY_PREFIX}
        return terms

    def _best_start(self, places: list[tuple[int, set[str]]]) -> int:
        """Where the window begins that holds the weightiest set of terms, closest together."""

        def worth(number: int) -> float:
            start, window = places[number][0], places[number : number + PASSAGE_WORDS]
            near = [(at - start, terms) for at, terms in window if at - start < PASSAGE_WORDS - LEAD_WORDS]
            distances = {term: distance for distance, terms in reversed(near) for term in terms}
            return sum(self._weights.get(term, 0.01) * (1 - far / 100) for term, far in distances.items())

        return places[max(range(min(len(places), MOST_WINDOWS)), key=worth)][0]

    def _spans(self, text: str) -> Iterator[tuple[int, int]]:
        tokens = list(_TOKEN.finditer(text))
        for at, terms in self._places([token[0] for token in tokens]):
            runs = list(RUN.finditer(text, *tokens[at].span()))
            spans = [run.span() for run in runs if self._matched(run[0])]
            whole = not spans or not terms.isdisjoint(analysed(tokens[at][0]).wholes)
            yield from [(runs[0].start(), runs[-1].end())] if whole else spans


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
