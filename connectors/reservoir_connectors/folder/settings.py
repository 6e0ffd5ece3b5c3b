"""The keys of a folder source."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from reservoir.errors import ReservoirError
from reservoir_connectors.configs import required, whole_number
from reservoir_connectors.files import options
from reservoir_connectors.files.identity import is_clutter, is_data_file

KEYS = (
    "input.path",
    "input.file.pattern",
    "input.file.settle.ms",
    "finished.path",
    "error.path",
    "batch.size",
    *options.KEYS,
)


@dataclass(frozen=True)
class Settings:
    folder: Path
    pattern: re.Pattern[str] | None
    settle: float  # seconds without a change, after which a closed file counts as finished
    finished: Path | None
    errors: Path | None
    batch_size: int
    reading: options.ReadOptions

    def takes(self, path: Path) -> bool:
        """Without a pattern or a format, only names that end like a data file's are taken."""
        if self.pattern and not self.pattern.fullmatch(path.name):
            return False
        return not is_clutter(path) if self.pattern or self.reading.format else is_data_file(path)


def parse(config: Mapping[str, str]) -> Settings:
    settings = Settings(
        folder=_path(config, "input.path"),
        pattern=_pattern(config["input.file.pattern"]) if "input.file.pattern" in config else None,
        settle=whole_number(config, "input.file.settle.ms", default=15_000) / 1000,
        finished=_path(config, "finished.path") if "finished.path" in config else None,
        errors=_path(config, "error.path") if "error.path" in config else None,
        batch_size=whole_number(config, "batch.size", default=20_000, least=1),
        reading=options.ReadOptions.parse(config),
    )
    check_apart(settings.folder, settings.finished, settings.errors)
    return settings


def check_apart(folder: Path, finished: Path | None, errors: Path | None) -> None:
    for key, path in (("finished.path", finished), ("error.path", errors)):
        if path == folder:
            raise ReservoirError(f"`{key}` is the same folder as `input.path`, {folder}. Name another.")


def _path(config: Mapping[str, str], key: str) -> Path:
    written = required(config, key)
    if "://" in written or "\0" in written:
        raise ReservoirError(f"`{key}` must be the path of a local folder.")
    try:
        return Path(written).expanduser()
    except RuntimeError:
        raise ReservoirError(f"`{key}` is {written}, but there is no such user. Write it out.") from None


def _pattern(written: str) -> re.Pattern[str]:
    try:
        return re.compile(written)
    except re.error as error:
        raise ReservoirError(
            f"`input.file.pattern` {written} is not a regular expression: {error}. "
            r"For all CSV files, write `.*\.csv`, with the backslash doubled in the config."
        ) from None
