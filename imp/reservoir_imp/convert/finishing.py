"""Makes a draft of any format into clean text, with the title, authors and date that can be trusted."""

import re
import unicodedata
from collections.abc import Iterable

from reservoir_imp.convert import limits
from reservoir_imp.convert.draft import Draft, Refused, too_large
from reservoir_imp.convert.properties import author_names, best_date, best_title
from reservoir_imp.model import Converted

_INVISIBLE = re.compile(
    r"\x1b\[[\d;]*[A-Za-z]"  # a terminal's colours
    r"|[\x00-\x08\x0e-\x1b\x7f-\x84\x86-\x9f\xad\u200b\ufeff\ufffe\uffff\ud800-\udfff]"
)
_LIGATURE = re.compile("[\ufb00-\ufb06]")
_BYLINE = re.compile(r"(?:(authors?|written by|prepared by)|date): *(.+)", re.IGNORECASE)
_BYLINE_LINES = 6
_HEADING_LENGTH = 120


def finish(format: str, draft: Draft) -> Converted:
    paragraphs, refusal = _gather(draft.paragraphs)
    text = "\n\n".join(paragraphs)[: limits.CHARACTERS]
    if not text and not refusal:
        refusal = Refused("empty", "The file holds no text. Add some, so that a search can find it.")
    titles, authors, dates = _opening(paragraphs) if draft.prose else ([], [], [])
    return Converted(
        format=format,
        status=refusal.status if refusal else "ok",
        problem=str(refusal) if refusal else None,
        text=text,
        title=best_title(map(_line, [*draft.titles, *titles])),
        authors=author_names(map(_line, draft.authors)) or author_names(authors),
        date=best_date([*draft.dates, *dates]),
    )


def _gather(paragraphs: Iterable[str]) -> tuple[list[str], Refused | None]:
    kept, length = [], 0
    try:
        for paragraph in filter(None, map(_clean, paragraphs)):
            kept.append(paragraph)
            if length + len(paragraph) > limits.CHARACTERS:
                raise too_large(f"Only the file's first {limits.CHARACTERS:,} characters are indexed")
            length += len(paragraph) + 2
    except Refused as refusal:
        return kept, refusal
    return kept, None


def _clean(text: str) -> str:
    """Lines of single-spaced words, in the characters that somebody would type to find them."""
    text = _LIGATURE.sub(lambda found: unicodedata.normalize("NFKC", found[0]), _INVISIBLE.sub("", text))
    lines = (" ".join(line.split()) for line in unicodedata.normalize("NFC", text).splitlines())
    return "\n".join(filter(None, lines))


def _line(text: str) -> str:
    return _clean(text).replace("\n", " ")


def _opening(paragraphs: list[str]) -> tuple[list[str], list[str], list[str]]:
    """The title, authors and dates that the first lines give."""
    lines = "\n".join(paragraphs[:_BYLINE_LINES]).split("\n", _BYLINE_LINES)[:_BYLINE_LINES]
    bylines = [found for line in lines if (found := _BYLINE.fullmatch(line))]
    titled = len(lines) > 1 and _is_heading(lines[0], lines[1], alone="\n" not in paragraphs[0])
    return (
        [lines[0].removeprefix("Title: ")] if titled else [],
        [found[2] for found in bylines if found[1]],
        [found[2] for found in bylines if not found[1]],
    )


def _is_heading(line: str, following: str, alone: bool) -> bool:
    set_off = alone or not following.strip("=-") or _BYLINE.fullmatch(following)
    return (
        bool(set_off) and len(line) <= _HEADING_LENGTH and line[-1] not in ".,:;" and not _BYLINE.match(line)
    )
