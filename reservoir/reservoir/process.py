"""Settings for the whole interpreter, which only our own processes apply."""

import atexit
import gc
import os
import sys


class _NoPandas:
    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError("This process runs without pandas.", name=name)


def lean_process() -> None:
    """Call before NumPy and pyarrow are imported."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # we multiply no matrices, and its idle threads spin
    if sys.platform == "linux":  # as fast as Arrow's default, and it holds on to less
        os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "jemalloc")
    # pyarrow and DuckDB import pandas if they can, which costs 0.25 s and 40 MB. We never hand them any.
    sys.meta_path.insert(0, _NoPandas())
    gc.set_threshold(20_000, 3, 3)  # by default, imports and parsing spend up to a quarter on collecting
    atexit.register(gc.freeze)  # or a last collection takes a tenth of a second


def allow_pandas() -> None:
    """Undo that part of `lean_process`, before users' code or a library that may need pandas is loaded."""
    if any(isinstance(finder, _NoPandas) for finder in sys.meta_path):
        sys.meta_path[:] = [finder for finder in sys.meta_path if not isinstance(finder, _NoPandas)]
        if arrow := sys.modules.get("pyarrow.lib"):
            arrow._pandas_api.__init__()  # it remembers that it found none


def calm_collector() -> None:
    """Each Kafka message is an object, and makes no cycle: by default they keep the collector busy."""
    gc.freeze()
    gc.set_threshold(500_000, 50, 100)
