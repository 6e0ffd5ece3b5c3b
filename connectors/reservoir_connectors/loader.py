"""Gives `load` the data files at a path."""

import hashlib
import os
import re
import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa

from reservoir.errors import ReservoirError, suggestion
from reservoir_connectors.files import identity
from reservoir_connectors.files.options import KEYS, ReadOptions
from reservoir_connectors.files.profile import Profile, cell_kinds, observe
from reservoir_connectors.files.read import read_file
from reservoir_connectors.files.rules import Habits, Unsettled, choose

_URL = re.compile(r"[a-zA-Z][\w+.-]+://|jdbc:")
_PARTITION = re.compile(r"[^=]+=.*")
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
_UNTOLD_SUFFIXES = ("", ".txt", ".dat", ".log")  # data only if `file.format` says what they hold


@dataclass(frozen=True)
class FileInput:
    path: Path
    options: ReadOptions
    partition: Mapping[str, str]  # from the `key=value` folders that it lies in
    profiles: Mapping[str, Profile]  # of each key's values in all the files

    @property
    def name(self) -> str:
        return str(self.path)

    def digest(self) -> str:
        """The SHA-256 of its bytes and of its partition, if any: equal files in two are different rows."""
        content = identity.digest(self.path)
        folders = "".join(f"/{key}={value}" for key, value in self.partition.items())
        return hashlib.sha256(os.fsencode(content + folders)).hexdigest() if folders else content

    def batches(self, known: pa.Schema) -> Iterator[pa.RecordBatch]:
        added = None
        for batch in read_file(self.path, self.options, known):
            added = dict(self._folder_columns(batch, known)) if added is None else added
            for name, value in added.items():
                batch = batch.append_column(name, pa.repeat(value, batch.num_rows))
            yield batch

    def _folder_columns(self, first: pa.RecordBatch, known: pa.Schema) -> Iterator[tuple[str, pa.Scalar]]:
        """The partition's columns, but for those that the file itself repeats."""
        for key, text in self.partition.items():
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
                raise ReservoirError(f"In the folder names of {self.path}, {doubt.about(key)}") from None
            yield name, rule.read(pa.array([text]), _nulls(self.options))[0]


def find_inputs(source: str, options: Mapping[str, str]) -> Sequence[FileInput] | None:
    """The file at `source`, or the data files in and under that folder by name. None for a URL."""
    if _URL.match(source):
        return None
    for key in sorted(options.keys() - KEYS):
        hint = suggestion(key, KEYS) or f" The options are {', '.join(sorted(KEYS))}."
        raise ReservoirError(f"Files have no option `{key}`.{hint}")
    parsed = ReadOptions.parse(options)
    root = Path(os.path.abspath(Path(source).expanduser()))  # noqa: PTH100 (a link keeps its own name)
    try:
        paths = _files_at(root, source, parsed)
    except OSError as error:
        raise ReservoirError(f"Cannot read {error.filename}: {error.strerror}.") from None
    partitions = [_partition(path, root) for path in paths]
    profiles: dict[str, Profile] = defaultdict(Profile)
    for key in {key for partition in partitions for key in partition}:
        values = pa.array([partition[key] for partition in partitions if key in partition])
        observe([(profiles[key], values)], cell_kinds, _nulls(parsed))
    return [FileInput(path, parsed, part, profiles) for path, part in zip(paths, partitions, strict=True)]


def _nulls(options: ReadOptions) -> list[str]:
    return ["", _HIVE_NULL, *options.null_values]


def _files_at(root: Path, source: str, options: ReadOptions) -> list[Path]:
    if not source or not root.exists():
        near = suggestion(root.name, [path.name for path in root.parent.glob("*")])
        raise ReservoirError(f"There is no file or folder {source!r}.{near}")
    if root.is_file():
        return [root]
    if not root.is_dir():
        raise ReservoirError(f"{source} is a pipe or a device. Save its data in a file, and load that.")
    if paths := list(_walk(root, options, set())):
        return paths
    raise ReservoirError(
        f"The folder {root} holds no CSV, TSV, JSON, Parquet or Avro file. "
        "If its files are named `.txt`, `.dat`, `.log` or have no suffix, set `file.format`."
    )


def _walk(folder: Path, options: ReadOptions, visited: set[Path]) -> Iterator[Path]:
    if folder.resolve() in visited:
        return
    visited.add(folder.resolve())
    if (folder / "_delta_log").is_dir():
        raise ReservoirError(
            f"{folder} is a Delta table, whose files also hold deleted and replaced rows. "
            "Export its rows to Parquet, and load that."
        )
    for path in sorted(folder.iterdir()):
        is_untold = options.format and identity.inner_suffix(path) in _UNTOLD_SUFFIXES
        if path.is_dir():
            if path.name.startswith("_") and "=" not in path.name:
                _note(f"Skipped the folder {path}: its name starts with `_`.")
            elif not path.name.startswith("."):
                yield from _walk(path, options, visited)
        elif identity.is_clutter(path):
            continue
        elif path.is_file() and (identity.is_data_file(path) or is_untold):
            yield path
        elif kind := identity.unread_kind(path):
            _note(f"Skipped {path}: it is {kind}, which cannot be read yet.")
        else:
            _note(f"Skipped {path}: it is not a CSV, TSV, JSON, Parquet or Avro file.")


def _partition(path: Path, root: Path) -> dict[str, str]:
    """The `key=value` folders under the root, and those that the root itself lies directly in."""
    top = root.parent if path == root else root
    above = list(takewhile(_PARTITION.fullmatch, reversed(top.parts)))[::-1]
    below = filter(_PARTITION.fullmatch, path.parent.relative_to(top).parts)
    pairs = (folder.split("=", 1) for folder in (*above, *below))
    return {unquote(key): unquote(value) for key, value in pairs}


def _note(message: str) -> None:
    print(message, file=sys.stderr)
