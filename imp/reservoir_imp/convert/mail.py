"""E-mail: the subject, the body, forwarded messages and the text of attachments."""

import email
import email.policy
from collections.abc import Iterator
from email.message import EmailMessage
from email.utils import getaddresses
from pathlib import PurePath
from typing import cast

import webencodings

from reservoir_imp.convert.draft import Draft, corrupt, encrypted
from reservoir_imp.convert.formats import SUFFIXES, convert_bytes
from reservoir_imp.convert.html import read_page
from reservoir_imp.convert.text import decode, split_paragraphs

_BODIES = ("text/plain", "text/html")


def read_mail(data: bytes) -> Draft:
    message = email.message_from_bytes(
        data.removeprefix(b"\xef\xbb\xbf").lstrip(), policy=email.policy.default
    )
    if not any(header in message for header in ("From", "To", "Subject", "Date", "Content-Type")):
        raise corrupt("it has no e-mail headers")
    senders = [name or address for name, address in getaddresses([str(message.get("From", ""))])]
    subject, date = str(message.get("Subject", "")), str(message.get("Date", ""))
    return Draft(_paragraphs(message), [subject], senders, [date], prose=False)


def _paragraphs(part: EmailMessage) -> Iterator[str]:
    yield str(part.get("Subject", ""))
    kind = part.get_content_type()
    if kind == "multipart/encrypted" or (
        kind.endswith("pkcs7-mime") and part.get_param("smime-type") != "signed-data"
    ):
        raise encrypted()
    if part.is_multipart():
        inner = cast(list[EmailMessage], part.get_payload())
        if kind == "multipart/alternative":  # the last is the richest, and the one that mail programs show
            shown = [one for one in inner if one.get_content_type() != "text/calendar"]
            inner = shown[-1:]
        for one in inner:
            yield from _paragraphs(one)
    elif (name := part.get_filename()) and not (kind in _BODIES and _charset(part)):
        yield from _attachment(name, part)
    elif kind.startswith((*_BODIES, "multipart/")):  # the last has lost its boundaries
        yield f"Attachment: {name}" if name else ""
        text = _text(part)
        yield from read_page(text).paragraphs if kind == "text/html" else split_paragraphs(text)


def _attachment(name: str, part: EmailMessage) -> Iterator[str]:
    """A bad attachment costs only its own text."""
    if PurePath(name).suffix.lower() in SUFFIXES:
        converted = convert_bytes(name, _bytes(part))
        yield f"Attachment: {name}" + ("" if converted.status == "ok" else f" ({converted.status})")
        yield from split_paragraphs(converted.text)
    elif part.is_attachment():  # and not a logo within the body
        yield f"Attachment: {name}"


def _text(part: EmailMessage) -> str:
    charset = _charset(part)
    return str(webencodings.decode(_bytes(part), charset)[0]) if charset else decode(_bytes(part))


def _charset(part: EmailMessage) -> object:
    """What mail programs mean by the part's label, which is often less than they send. None if it is unknown."""
    return webencodings.lookup(part.get_content_charset(""))


def _bytes(part: EmailMessage) -> bytes:
    return cast(bytes, part.get_payload(decode=True))
