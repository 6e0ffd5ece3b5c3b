"""The columns that folders named `key=value` add to the files in them."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa

from reservoir.errors import ReservoirError
from reservoir_connectors.files.options import ReadOptions
from reservoir_connectors.files.profile import Profile, cell_kinds, observe
from reservoir_connectors.files.rules import Habits, Unsettled, choose

Pairs = Mapping[str, str]
names_a_column = re.compile(r"[^=]+=.*").fullmatch
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


def folder_pairs(path: Path, top: Path) -> Pairs:
    """The `key=value` folders between `top` and a file, and those that `top` is or lies directly in."""
    above = list(takewhile(names_a_column, reversed(top.parts)))[::-1]
    below = filter(names_a_column, path.parent.relative_to(top).parts)
    pairs = (folder.split("=", 1) for folder in (*above, *below))
    return {unquote(key): unquote(value) for key, value in pairs}


def spelled(pairs: Pairs) -> bytes:
    """Joins a file's identity, since equal files in two such folders are different rows."""
    return "".join(f"/{key}={value}" for key, value in pairs.items()).encode(errors="surrogateescape")


@dataclass(frozen=True)
class FolderColumns:
    """Gives each key one type, from its values in all the folders."""

    options: ReadOptions
    profiles: Mapping[str, Profile]

    @classmethod
    def of(cls, all_pairs: Sequence[Pairs], options: ReadOptions) -> "FolderColumns":
        profiles: dict[str, Profile] = defaultdict(Profile)
        for key in {key for pairs in all_pairs for key in pairs}:
            texts = [pairs[key] for pairs in all_pairs if key in pairs]
            try:
                observe([(profiles[key], pa.array(texts))], cell_kinds, _nulls(options))
            except UnicodeError:
                raise ReservoirError(
                    f"A folder for the column {key!a} has no UTF-8 name. Rename it."
                ) from None
        return cls(options, profiles)

    def add(
        self, batches: Iterable[pa.RecordBatch], path: Path, pairs: Pairs, known: pa.Schema
    ) -> Iterator[pa.RecordBatch]:
        added = None
        for batch in batches:
            added = dict(self._values(batch, path, pairs, known)) if added is None else added
            for name, value in added.items():
                batch = batch.append_column(name, pa.repeat(value, batch.num_rows))
            yield batch

    def _values(
        self, first: pa.RecordBatch, path: Path, pairs: Pairs, known: pa.Schema
    ) -> Iterator[tuple[str, pa.Scalar]]:
        """The folders' columns, but for those that the file itself repeats."""
        for key, text in pairs.items():
            name = key
            while name in first.schema.names:
                name += "_folder"
            if name != key and {str(value) for value in first[key].unique().to_pylist()} <= {text}:
                continue
            habits = Habits(self.options, self.options.decimal_separator or ".", self.options.date_order)
            target = known.field(name).type if name in known.names else None
            try:
                rule = choose(self.profiles[key], habits, target, self.options.column_types.get(name))
            except Unsettled as doubt:
                raise ReservoirError(f"In the folder names of {path}, {doubt.about(key)}") from None
            yield name, rule.read(pa.array([text]), _nulls(self.options))[0]


def _nulls(options: ReadOptions) -> list[str]:
    return ["", _HIVE_NULL, *options.null_values]
