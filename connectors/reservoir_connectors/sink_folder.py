"""Gives `load --backfill` the files that a Confluent HDFS or S3 sink has written: here, in HDFS or in S3."""

import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import pyarrow as pa

from reservoir.backfill.converting import Part
from reservoir.backfill.stretches import SinkFile, SinkFolder
from reservoir.errors import ReservoirError
from reservoir.lake.storage import Folder
from reservoir.project import at_home
from reservoir_connectors.files.identity import inner_suffix, is_data_file
from reservoir_connectors.files.options import KEYS, ReadOptions
from reservoir_connectors.files.read import read_file
from reservoir_connectors.files.unpack import unpacked
from reservoir_connectors.hdfs.loader import SCHEMES, connected
from reservoir_connectors.hdfs.names import STAGING

# The S3 sink leaves the last offset out, and may write keys and headers beside the values.
_NAME = re.compile(
    r"(\w[\w.-]*)\+(\d{1,9})\+(\d{1,18})(?:\+(\d{1,18}))?(?!\.(?:keys|headers)\.)(\..*)", re.ASCII
)
_LINES_BYTES = 8 * 2**20


class _Entry(NamedTuple):
    name: str
    inner: str  # its own name, after any folders that are yet to be judged
    size: int
    local: Callable[[], AbstractContextManager[Path]]


def find_sink_folder(
    source: str, options: Mapping[str, str], store_options: Mapping[str, object]
) -> SinkFolder | None:
    """None unless `source` is, or holds, a file that is named like a sink's. `store_options` reach S3."""
    scheme, is_url, _ = source.partition("://")
    if not is_url:
        entries = _on_disk(source)
    elif scheme in SCHEMES:
        entries = _in_hdfs(source, options)
    elif scheme == "s3":
        entries = _in_s3(Folder(source.rstrip("/"), store_options))
    else:
        return None
    files, others = [], []
    for entry in sorted(entries, key=lambda entry: entry.name):
        path = PurePosixPath(entry.inner)
        if not all(map(_enters, path.parts[:-1])):
            continue
        if entry.size and (match := _NAME.fullmatch(path.name)):
            first, last = int(match[3]), int(match[4]) if match[4] else None
            if last is not None and last < first:
                raise ReservoirError(f"The offsets in the name of {entry.name} run backwards. Move it away.")
            read = partial(_parts, entry, options)
            files.append(SinkFile(entry.name, entry.size, match[1], int(match[2]), first, last, read))
        elif is_data_file(path):
            others.append(entry.name)
    return SinkFolder(source if is_url else str(_absolute(source)), files, others) if files else None


def _enters(folder: str) -> bool:
    return folder != STAGING and not folder.startswith(".")


def _parts(entry: _Entry, given: Mapping[str, str], known: pa.Schema) -> Iterator[Part]:
    options: ReadOptions = KEYS.parse({key: value for key, value in given.items() if key in KEYS})
    with entry.local() as path:
        try:
            if inner_suffix(path) not in (".json", ".txt"):
                yield from read_file(path, options, known)
                return
            with unpacked(path, options.max_expansion) as (_, stream):
                while block := stream.read(_LINES_BYTES) + stream.readline():
                    yield pa.array(list(filter(bytes.strip, block.split(b"\n"))), pa.binary())
        except OSError as error:
            raise ReservoirError(f"Cannot read {entry.name}: {error.strerror or error}.") from None
        except ReservoirError as error:
            raise ReservoirError(str(error).replace(str(path), entry.name)) from None


def _absolute(source: str) -> Path:
    return Path(os.path.abspath(at_home(source)))  # noqa: PTH100 (a link keeps its own name)


def _on_disk(source: str) -> Iterator[_Entry]:
    def refuse(error: OSError) -> None:
        raise ReservoirError(f"Cannot read {error.filename}: {error.strerror}.")

    def entry(path: Path) -> _Entry:
        return _Entry(str(path), path.name, path.stat().st_size, lambda: nullcontext(path))

    root, visited = _absolute(source), set()
    if source and root.is_file():
        yield entry(root)
    elif source and root.is_dir():
        for folder, inner, names in os.walk(root, onerror=refuse, followlinks=True):
            visited.add(Path(folder).resolve())
            inner[:] = [
                name for name in inner if _enters(name) and Path(folder, name).resolve() not in visited
            ]
            yield from map(entry, filter(Path.is_file, (Path(folder, name) for name in names)))


def _in_hdfs(source: str, options: Mapping[str, str]) -> Iterator[_Entry]:
    client, settings, path = connected(source, options)
    top = client.status(path)
    for file in client.files(top.path, lambda folder: _enters(folder.name)) if top.is_folder else [top]:
        local = partial(_copy, file.name, partial(client.download, file))
        yield _Entry(settings.url + file.path, file.name, file.size, local)


def _in_s3(folder: Folder) -> Iterator[_Entry]:
    def download(path: str, copy: Path) -> None:
        with (
            folder.errors(f"read {path}"),
            folder.filesystem.open_input_file(path) as theirs,
            copy.open("wb") as ours,
        ):
            shutil.copyfileobj(theirs, ours, _LINES_BYTES)

    for file in folder.list(recursive=True):
        if file.is_file:
            local = partial(_copy, file.base_name, partial(download, file.path))
            yield _Entry(f"{folder.uri}/{file.path}", file.path, file.size, local)


@contextmanager
def _copy(name: str, download: Callable[[Path], None]) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as private:
        download(copy := Path(private, name))
        yield copy
