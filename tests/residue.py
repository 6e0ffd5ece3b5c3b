"""Looks for a value in every file of a project."""

import pyarrow as pa
import pyarrow.parquet as pq


def files_with(project, value):
    """The files of its lake and state that hold the value, as bytes or, in Parquet, once decoded."""
    data, lake = project.root / "data", project.lake.folder
    contents = {
        str(path.relative_to(data)): path.read_bytes()
        for path in data.rglob("*")
        if path.is_file() and data / "kafka" not in path.parents
    }
    for entry in () if lake.local else lake.list(recursive=True):
        if entry.is_file:
            with lake.filesystem.open_input_file(entry.path) as source:
                contents[f"remote/{entry.path}"] = source.read()
    return sorted(name for name, content in contents.items() if str(value).encode() in _decoded(content))


def _decoded(content):
    if content[:4] == content[-4:] == b"PAR1":
        return content + repr(pq.ParquetFile(pa.BufferReader(content)).read().to_pylist()).encode()
    return content
