"""The schema types that the registry accepts."""

from typing import Any, Protocol

from reservoir.registry import avro_format, json_format, protobuf_format
from reservoir.registry.schemas import Referenced


class Format(Protocol):
    """Each function refuses text that is not a valid schema with a `Refusal` or `InvalidSchema`."""

    CHECKS: str  # a sentence on what `reading_faults` looks at

    def compact(self, text: str) -> str:
        """The text to store."""
        ...

    def canonical(self, text: str, normalize: bool) -> str:
        """A valid schema that is the same text for all that should share an id."""
        ...

    def parse(self, text: str, referenced: Referenced, strict: bool) -> Any:
        """Only new schemas are parsed with `strict`: what is stored or imported must stay usable."""
        ...

    def reading_faults(self, reader: Any, writer: Any) -> list[str]:
        """Why one parsed schema cannot read the other's data; empty if it can."""
        ...


FORMATS: dict[str, Format] = {"AVRO": avro_format, "JSON": json_format, "PROTOBUF": protobuf_format}
