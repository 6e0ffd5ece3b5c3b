"""`python observed.py FILE ARGUMENTS` runs `reservoir ARGUMENTS`, then writes its peaks in MB to FILE."""

import json
import re
import sys
from pathlib import Path

from reservoir.process import lean_process
from reservoir_console.cli import cli


def main(report: str, *arguments: str) -> None:
    lean_process()
    cli.main(arguments, standalone_mode=False)
    import pyarrow as pa

    # Sampling can miss a peak, and getrusage counts the parent's memory at the fork.
    [kilobytes] = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    peaks = {"rss": int(kilobytes) / 2**10, "arrow": pa.default_memory_pool().max_memory() / 2**20}
    Path(report).write_text(json.dumps(peaks))


if __name__ == "__main__":
    main(*sys.argv[1:])
