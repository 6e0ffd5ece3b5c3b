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
