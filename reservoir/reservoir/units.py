"""Durations and sizes as people write them in settings."""

import re
from typing import ClassVar, Self


class Quantity(float):
    units: ClassVar[dict[str, float]]
    example: ClassVar[str]

    @classmethod
    def parse(cls, written: object) -> Self:
        match = re.fullmatch(r"(\d+(?:\.\d+)?) *([a-z]*)", str(written).strip().lower())
        if not match or match[2] not in cls.units:
            raise ValueError(f"Expected {cls.example}, got {written!r}")
        return cls(float(match[1]) * cls.units[match[2]])


class Seconds(Quantity):
    units: ClassVar = {"": 1, "ms": 0.001, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}
    example = 'a duration such as "500ms", "30s", "5m", "1h" or "7d"'


class Bytes(Quantity):
    units: ClassVar = {"b": 1, "kb": 2**10, "mb": 2**20, "gb": 2**30}
    example = 'a size such as "512MB" or "2GB"'


def in_words(seconds: float) -> str:
    unit, length = next(
        (pair for pair in [("d", 86400), ("h", 3600), ("min", 60)] if seconds >= pair[1]), ("s", 1)
    )
    return f"{seconds / length:,.1f} {unit}".replace(".0 ", " ")


def in_bytes(amount: float) -> str:
    power = min(max(int(amount).bit_length() - 1, 0) // 10, 4)
    return f"{amount / 1024**power:,.{1 if power else 0}f} {('B', 'KB', 'MB', 'GB', 'TB')[power]}"
