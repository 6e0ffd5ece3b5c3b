"""`python: FILE.py:FUNCTION`, a function from one Arrow record batch to another."""

import hashlib
import inspect
import linecache
import sys
import threading
import types
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from reservoir.errors import ReservoirError, suggestion
from reservoir.jobs.holding import RUN_ID, current_resource
from reservoir.jobs.work import Function, Kind, Transform
from reservoir.process import allow_pandas
from reservoir.words import ModelError, Word
from reservoir.yaml_nodes import Node

if TYPE_CHECKING:
    import pyarrow as pa

_LOADING = threading.RLock()
_VERSIONS: dict[Path, str] = {}  # of the code in each folder
_MODULES: dict[tuple[Path, str, str], types.ModuleType] = {}
_MOST_MODULES = 16


@dataclass(frozen=True)
class _Start:
    """Carries the file's text, so that a run keeps the code it began with, on any machine."""

    path: Path
    source: bytes
    name: Word
    version: str

    def __call__(self) -> Transform:
        module = self._module()
        if not callable(function := getattr(module, self.name, None)):
            hint = suggestion(self.name, vars(module))
            raise ModelError(self.name, f"{self.path.name} has no function `{self.name}`.{hint}")
        if inspect.isfunction(function) and "resource" in inspect.signature(function).parameters:
            function = partial(function, resource=current_resource())
        return lambda batch: without_index(as_batch(function(batch), self.name), batch)

    def _module(self) -> types.ModuleType:
        """The steps of one run share a module. The next run loads it afresh, as it may read files."""
        allow_pandas()
        with _LOADING:
            if _VERSIONS.setdefault(self.path.parent, self.version) != self.version:
                _VERSIONS[self.path.parent] = self.version
                _forget_neighbours(self.path.parent)
            if (key := (self.path, self.version, RUN_ID.get())) not in _MODULES:
                _MODULES[key] = self._executed()
                if len(_MODULES) > _MOST_MODULES:
                    del _MODULES[next(iter(_MODULES))]
            return _MODULES[key]

    def _executed(self) -> types.ModuleType:
        module = types.ModuleType(f"_job_{self.path.stem}_{self.version[:12]}")
        module.__file__ = str(self.path)
        sys.modules[module.__name__] = module  # dataclasses and pickle look it up
        if str(self.path.parent) not in sys.path:
            sys.path.append(str(self.path.parent))
        linecache.checkcache(module.__file__)
        try:
            exec(compile(self.source, self.path, "exec"), vars(module))
        except (SyntaxError, ImportError) as error:
            raise ModelError(self.name, f"{self.path.name} cannot be loaded: {error}.") from None
        return module


def _forget_neighbours(folder: Path) -> None:
    """A scheduler outlives edits of the files that a step imports."""
    for path in folder.glob("*.py"):
        if getattr(sys.modules.get(path.stem), "__file__", None) == str(path):
            del sys.modules[path.stem]


def as_batch(result: Any, function: str) -> "pa.RecordBatch":
    import pyarrow as pa

    if isinstance(result, pa.RecordBatch):
        return result
    if hasattr(result, "to_records"):  # pandas, whose index is no column
        result = pa.Table.from_pandas(result, preserve_index=False)
    if not (isinstance(result, dict) or hasattr(result, "__arrow_c_stream__")):
        raise ReservoirError(
            f"`{function}` returned {type(result).__name__}. Return an Arrow record batch or table."
        )
    table = pa.table(result)
    return pa.record_batch([column.combine_chunks() for column in table.columns], schema=table.schema)


def without_index(result: "pa.RecordBatch", given: "pa.RecordBatch") -> "pa.RecordBatch":
    """`from_pandas` makes a column of a frame's row numbers, but only in batches where a filter left gaps."""
    index = "__index_level_0__"
    added = index in result.schema.names and index not in given.schema.names
    return result.drop_columns([index]) if added else result


def _read(fields: Mapping[str, Node], folder: Path) -> Function:
    written = fields["python"].word()
    file, _, name = written.rpartition(":")
    if not file or not name.isidentifier():
        raise ModelError(written, f"`{written}` names no function. Write it as `scoring.py:score`.")
    path = folder / file
    try:
        source = path.read_bytes()
        beside = [other.read_bytes() for other in sorted(path.parent.glob("[!.]*.py")) if other.is_file()]
    except OSError as error:
        raise ModelError(
            written, f"Cannot read {error.filename}: {error.strerror}. Paths start at the job file's folder."
        ) from None
    version = hashlib.sha256(b"\0".join(beside or [source])).hexdigest()
    return Function(
        fields["input"].word(),
        _Start(path, source, Word(name, written.place), version),
        "whole" in fields and fields["whole"].flag(),
        version,
        fields["reads"].words() if "reads" in fields else (),
    )


KIND = Kind(_read, required=("input",), optional=("reads", "whole"))
