"""Every mark of a table, which deltalake can only be asked for one by one."""

import json

from reservoir.lake.storage import Folder

LOG = "_delta_log"


def commit_path(version: int) -> str:
    return f"{LOG}/{version:020}.json"


def checkpoint_path(version: int) -> str:
    return f"{LOG}/{version:020}.checkpoint.parquet"


def marks_at(folder: Folder, version: int) -> dict[str, int]:
    """In one pass, back to the last checkpoint. The log is not listed, so its length costs nothing."""
    import pyarrow.parquet as pq

    files, newest_first = folder.filesystem, []
    with folder.errors("read the log"):
        for number in range(version, -1, -1):
            if files.get_file_info(checkpoint_path(number)).is_file:
                with files.open_input_file(checkpoint_path(number)) as source:
                    stored = pq.ParquetFile(source).read(["txn"], use_threads=False)
                newest_first += stored["txn"].drop_null().to_pylist()
                break
            with files.open_input_file(commit_path(number)) as source:
                actions = (json.loads(line) for line in source.read().splitlines() if b'"txn"' in line)
            newest_first += reversed([action["txn"] for action in actions if "txn" in action])
    return {mark["appId"]: mark["version"] for mark in reversed(newest_first)}
