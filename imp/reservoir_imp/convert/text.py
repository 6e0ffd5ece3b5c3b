"""Plain text."""

import re

import chardet

from reservoir_imp.convert.draft import Draft, corrupt


def read_text(data: bytes) -> Draft:
    return Draft(split_paragraphs(decode(data)))


def decode(data: bytes) -> str:
    encoding = chardet.detect(data, max_bytes=len(data) or 1, prefer_superset=True)["encoding"]
    if not encoding:
        raise corrupt("it holds binary data, not text")
    return data.decode(encoding, "replace")


def split_paragraphs(text: str) -> list[str]:
    return re.split(r"\n\s*\n", "\n".join(text.splitlines()))
