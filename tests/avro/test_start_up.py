import os
import subprocess
import sys

FIRST_USE = """
import sys, threading
from reservoir.avro.buffers import binary_array, joined
from reservoir.avro.decode import Decoder, warm_up

thread = threading.Thread(target=warm_up)
thread.start()
field = {"name": "n", "type": ["long", "null"], "default": 7}
decoder = Decoder({"type": "record", "name": "r", "fields": [field]})
decoded = decoder.decode(binary_array(*joined([b"\\0\\6", b"\\7"])))
thread.join()
heavy = {"pandas", "fastavro", "pyarrow.compute", "reservoir.avro.write_kernels", *sys.argv[1:]}
print(decoded.rows["n"].to_pylist(), list(decoded.errors), sorted(heavy & set(sys.modules)))
"""


def test_first_use_is_safe_from_many_threads_and_processes_and_imports_nothing_heavy(tmp_path):
    def start(*also_heavy):
        environment = {**os.environ, "NUMBA_CACHE_DIR": str(tmp_path)}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.Popen([sys.executable, "-c", FIRST_USE, *also_heavy], env=environment, **pipes)

    cold = [process.communicate()[0] for process in [start(), start()]]
    cached = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*.nbc")}
    warm = start("numba.np.linalg").communicate()[0]

    assert [*cold, warm] == ["[3] [1] []\n"] * 3
    assert cached
    assert cached == {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*.nbc")}
