"""Tells a document's real title, authors and date from what programs and templates fill in."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime

_TITLE_LENGTH = 300
_NAME_LENGTH = 100
_NO_TITLE = re.compile(
    r"\W*|\(?(untitled( document| presentation)?|anonymous|unspecified|no title|title|document|presentation"
    r"|slide|book|sheet|word document|powerpoint[ -]pr[eäé]sentation|présentation powerpoint) ?\d*\)?"
    r"|microsoft (word|powerpoint|excel) - .*|about:blank|.*\.(docx?|pptx?|xlsx?|od[tps]|pdf|dvi|tex|html?)",
    re.IGNORECASE,
)
_NO_AUTHOR = re.compile(
    r"[\W\d]*|\(?(anonymous|unknown( author)?|unspecified|none|null|n/a|author|owner|admin(istrator)?|root"
    r"|(microsoft( office)?|ms office|office|windows|guest|default)?[ -]?(user|benutzer|anwender) ?\d*"
    r"|(utilisateur|usuario)( de)?( microsoft office| windows)?|microsoft( office| word| account)?"
    r"|python-(docx|pptx)|openpyxl|xlsxwriter|apache poi|libreoffice|reportlab|pptxgenjs|sheetjs"
    r"|steve canny)\)?",  # python-pptx's template names him in every file
    re.IGNORECASE,
)
_ADDRESSED = re.compile(r"([^<>]*)<([^<>]+)>")
_SURNAME_FIRST = re.compile(r"((?:[a-z]+ )*[^\s,]+), ([^\s,]+(?: \w\.?)?)")
_NO_FIRST_NAME = re.compile(r"(inc|ltd|llc|plc|gmbh|jr|sr|phd)\.?", re.IGNORECASE)
_SPELLINGS = ("%d %B %Y", "%d %b %Y", "%B %d %Y", "%b %d %Y", "%B %Y", "%Y/%m/%d", "%d.%m.%Y", "%Y-%m")
_NO_DATES = {
    datetime(1970, 1, 1, tzinfo=UTC),
    datetime(1980, 1, 1, tzinfo=UTC),
    datetime(2013, 12, 23, 23, 15, tzinfo=UTC),  # python-docx's template
    datetime(2013, 1, 27, 9, 14, 16, tzinfo=UTC),  # python-pptx's, created
    datetime(2013, 1, 27, 9, 15, 58, tzinfo=UTC),  # and modified
}


def best_title(candidates: Iterable[str]) -> str | None:
    titles = (title[:_TITLE_LENGTH] for title in candidates)
    return next((title for title in titles if not _NO_TITLE.fullmatch(title)), None)


def sheet_heading(name: str) -> str:
    """Empty for a sheet that nobody has named."""
    return "" if re.fullmatch(r"Sheet ?\d*", name) else name


def author_names(fields: Iterable[str]) -> tuple[str, ...]:
    """Each person or team once, first name first. A field may list several."""
    names = (_name(part) for field in fields for listed in field.split(";") for part in _people(listed))
    return tuple(dict.fromkeys(n for n in names if len(n) <= _NAME_LENGTH and not _NO_AUTHOR.fullmatch(n)))


def _people(text: str) -> list[str]:
    """Only full names are parted, since "Lee, Ann" and "Research and Development" are one author each."""
    parts = re.split(r",? (?:and|&) |, ", text.strip())
    return parts if all(" " in part or "@" in part for part in parts) else [text]


def _name(text: str) -> str:
    if found := _ADDRESSED.fullmatch(text.strip()):
        text = found[1].strip() or found[2]
    text = text.strip(" \"'").rpartition("\\")[2]  # Windows puts a domain before the user
    if (found := _SURNAME_FIRST.fullmatch(text)) and not _NO_FIRST_NAME.fullmatch(found[2]):
        return f"{found[2]} {found[1]}"
    return text


def best_date(candidates: Iterable[str]) -> datetime | None:
    """The first that is plausible and has one meaning, unlike 03/04/2025. With no zone, it is in UTC."""
    latest = datetime.now(UTC) + timedelta(days=366)
    for text in candidates:
        for date in _readings(text.strip()):
            date = date if date.tzinfo else date.replace(tzinfo=UTC)
            if date.year > 1900 and date < latest and date not in _NO_DATES:
                return date.astimezone(UTC)
    return None


def _readings(text: str) -> Iterator[datetime]:
    for parse in (datetime.fromisoformat, parsedate_to_datetime):
        with suppress(ValueError, OverflowError):
            yield parse(text)
    for spelling in _SPELLINGS:
        with suppress(ValueError):
            yield datetime.strptime(re.sub(r",|(?<=\d)(st|nd|rd|th)", "", text), spelling)


def history(made: tuple[str, str], saved: tuple[str, str]) -> tuple[list[str], list[str]]:
    """An office file's authors and dates, from who made it and when, and who last saved it and when.

    A save in nobody's name is a program's, which says little about the age of the contents.
    """
    author = made[0] if author_names([made[0]]) else saved[0]
    return [author], [saved[1], made[1]] if author_names([saved[0]]) else [made[1], saved[1]]
