"""Tells one person under the many ways to write a name."""

import re
import unicodedata
from functools import lru_cache
from typing import NamedTuple

_ADDRESS = re.compile(r"[<(\[]?(?:mailto:)?(?<![\w.+'-])([\w.+'-]+@[\w-]+(?:\.[\w-]+)*)[>)\]]?")
_TITLE = re.compile(r"^(?:(?:dr|prof|mr|mrs|ms)\.?\s+)+", re.IGNORECASE)
_DEGREE = re.compile(r",\s*(?:ph\.?\s?d|m\.?d|m\.?sc|mba)\.?$", re.IGNORECASE)
_SUFFIX = re.compile(r"jr\.?|sr\.?|ii|iii|iv|inc\.?|ltd\.?|llc|gmbh", re.IGNORECASE)
# What programs write when nobody has given a name.
_NOBODY = {"admin", "administrator", "anonymous", "author", "unknown", "user", "microsoft office user"}
_PROGRAMS = {"openpyxl", "python docx", "python pptx"}


class Name(NamedTuple):
    key: str  # the same for one person
    shown: str
    email: str | None


@lru_cache(65_536)
def read_name(written: str) -> Name | None:
    """None if it names nobody. `Byron, Ada`, `Ada Byron <ab@x.org>` and `ada.byron@x.org` share a key."""
    address = _ADDRESS.search(written)
    email = address[1].lower() if address else None
    name = _in_order(" ".join(_ADDRESS.sub("", written).split()).strip("\"' "))
    if email and not name:
        mailbox = email.partition("@")[0]
        name = (
            re.sub(r"[._]", " ", mailbox).title()
            if re.fullmatch(r"[a-z-]+([._][a-z-]+)+", mailbox)
            else email
        )
    letters = unicodedata.normalize("NFKD", name.casefold())
    key = " ".join(
        re.sub(r"[\u0300-\u036f'\u2019]", "", letters).translate(str.maketrans(".,-_", "    ")).split()
    )
    if key in _NOBODY or key in _PROGRAMS or not any(letter.isalnum() for letter in key):
        return None
    return Name(key, name.title() if name.islower() and " " in name else name, email)


def _in_order(name: str) -> str:
    parts = [part.strip() for part in _DEGREE.sub("", name).split(",") if part.strip()]
    if len(parts) > 1 and not _SUFFIX.fullmatch(parts[1]):
        parts[:2] = parts[1], parts[0]
    return _TITLE.sub("", " ".join(parts))
