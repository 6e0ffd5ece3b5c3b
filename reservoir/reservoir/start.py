"""The setting `start` of a table, in one spelling for each meaning."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from typing import Self

_OFFSET = re.compile(r" *(\d{1,9}) *[:=] *(\d{1,18}) *", re.ASCII)


class Start(str):
    """`earliest`, `latest`, a time in UTC, or offsets such as `0:120,1:80`."""

    @classmethod
    def parse(cls, written: object) -> Self:
        pairs = written.items() if isinstance(written, dict) else ()
        text = ",".join(f"{number}:{offset}" for number, offset in pairs) or str(written)
        if text in ("earliest", "latest"):
            return cls(text)
        if offsets := offsets_in(text):
            return cls(",".join(f"{number}:{offsets[number]}" for number in sorted(offsets)))
        with suppress(ValueError, OverflowError):
            if re.match(r"\d{4}-", text):
                moment = datetime.fromisoformat(text)
                return cls(moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC).isoformat())
        raise ValueError(
            'Expected "earliest", "latest", a time such as "2024-01-31T06:00", or offsets by partition such as '
            f"{{ 0 = 120, 1 = 80 }}, got {written!r}"
        )


def offsets_in(text: str) -> dict[int, int]:
    """By partition. Empty unless `text` gives offsets, and names no partition twice."""
    found = [match for part in text.split(",") if (match := _OFFSET.fullmatch(part))]
    offsets = {int(match[1]): int(match[2]) for match in found}
    return offsets if len(offsets) == text.count(",") + 1 else {}
