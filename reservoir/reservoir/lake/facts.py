"""What a table records about itself, in its Delta properties."""

from collections.abc import Mapping
from typing import Literal

import msgspec

from reservoir.errors import ReservoirError
from reservoir.lake.columns import Columns
from reservoir.settings import Period
from reservoir.versions import require_known

FORMAT = 2
Encoding = Literal["avro", "json"]


class Gap(msgspec.Struct, frozen=True):
    """Offsets that Kafka deleted before they were stored, and whose loss a user accepted."""

    epoch: int
    partition: int
    start: int
    stop: int


class Origin(msgspec.Struct, frozen=True):
    """Where a table began in its first topic, if not at the earliest record."""

    setting: str
    offsets: tuple[int, ...]  # by partition


class Facts(msgspec.Struct, frozen=True):
    writer: str  # "topic NAME", "view NAME", "job NAME", "load" or "rejects"
    event_time: str | None = None
    period: Period = "month"
    encoding: Encoding | None = None
    topic_ids: tuple[str, ...] = ()  # a topic id's place here is its epoch
    gaps: tuple[Gap, ...] = ()
    columns: Columns = ()
    sorted_by: str | None = (
        None  # each file is in order of how this column begins, so one value is soon found
    )
    digests: tuple[str, ...] = ()  # columns of hashes, which neither repeat nor compress
    excluded: tuple[str, ...] = ()  # the names in `exclude` that are known to be spelt right
    mended: bool = False  # rows were deleted or rewound, which format 1 would take for a loss
    origin: Origin | None = None

    @property
    def is_view(self) -> bool:
        """Whether it holds a materialised view, which only that view's definition can read."""
        return self.writer.startswith("view ")

    @property
    def topic(self) -> str | None:
        return self.writer.removeprefix("topic ") if self.writer.startswith("topic ") else None

    @property
    def job(self) -> str | None:
        return self.writer.removeprefix("job ") if self.writer.startswith("job ") else None

    def with_topic_id(self, topic_id: str) -> "Facts":
        if topic_id in self.topic_ids:
            return self
        return msgspec.structs.replace(self, topic_ids=(*self.topic_ids, topic_id))

    def properties(self) -> dict[str, str]:
        needed = 2 if self.mended or self.origin else 1
        return {"reservoir.format": str(needed), "reservoir.table": msgspec.json.encode(self).decode()}

    @staticmethod
    def read(properties: Mapping[str, str], table: str) -> "Facts":
        if "reservoir.table" not in properties:
            raise ReservoirError(
                f"{table} is a Delta table that Reservoir did not create. "
                "Move it out of the lake, or use another table name."
            )
        require_known(f"Table {table}", properties["reservoir.format"], FORMAT)
        return msgspec.json.decode(properties["reservoir.table"], type=Facts)

    def require(self, wanted: "Facts", table: str) -> None:
        """Refuse another writer, or settings other than those that the files are laid out by."""
        if self.writer != wanted.writer:
            remedy = (
                f'Give the topic its own table: add [tables.NAME] with `topic = "{wanted.topic}"`.'
                if wanted.topic
                else "Load into another table, and combine the two in a view."
            )
            raise ReservoirError(
                f"Table {table} is written by {self.writer}, so {wanted.writer} cannot write it. {remedy}"
            )
        for key, stored, given in [
            ("event_time", self.event_time, wanted.event_time),
            ("partition", self.period, wanted.period),
        ]:
            if stored != given:
                has, asked = (f'{key} = "{value}"' if value else f"no {key}" for value in (stored, given))
                raise ReservoirError(
                    f"Table {table} was created with {has}, and cannot change to {asked}. Restore the "
                    f"setting, or use it for a table of another name, which is then filled from the start."
                )
