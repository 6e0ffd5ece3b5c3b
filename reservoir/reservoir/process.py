"""Settings for the whole interpreter, which only our own processes apply."""

import atexit
import gc
import os
import sys
import threading
import time
from functools import cache

_TIDY_SECONDS = 60


class _NoPandas:
    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError("This process runs without pandas.", name=name)


def lean_process() -> None:
    """Call before NumPy and pyarrow are imported."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # we multiply no matrices, and its idle threads spin
    if sys.platform == "linux":  # as fast as Arrow's default, and it holds on to less
        os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "jemalloc")
        # deltalake's allocator would keep an arena for each of its many threads.
        os.environ.setdefault("_RJEM_MALLOC_CONF", "narenas:1,dirty_decay_ms:1000")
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
    _keep_tidy()


@cache
def _keep_tidy() -> None:
    """With those thresholds, a quiet process would keep its garbage for hours, and malloc its free pages."""

    def tidy() -> None:
        import ctypes

        trim = getattr(ctypes.CDLL(None), "malloc_trim", lambda pad: 0)  # only glibc has it
        while True:
            gc.collect()
            trim(0)
            time.sleep(_TIDY_SECONDS)

    timer = threading.Timer(_TIDY_SECONDS, tidy)
    timer.daemon = True
    timer.start()
