"""Runs one command, keeps its log, and kills all that it started once it or our own parent has ended.

This is the process behind `child.Child`. The parent holds the other end of our standard input, which the
kernel closes however the parent dies. We print the command's pid and exit with its status.
There is one of these beside every service, so it runs as a bare script and imports little, not even pathlib.
"""

import contextlib
import ctypes
import os
import select
import signal
import subprocess
import sys
import time

LOG_LIMIT = 8 * 2**20
_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36


def keep(command: list[str], log: str, inherit: list[int]) -> int:
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)  # orphans become our children, even those that left the group
    _prctl(_PR_SET_PDEATHSIG, signal.SIGCONT)  # if suspended, we still wake to clean up
    process = subprocess.Popen(
        command,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        pass_fds=inherit,
        process_group=0,
        preexec_fn=lambda: _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL),
    )
    assert process.stdout
    output = process.stdout.fileno()
    try:
        for descriptor in inherit:
            os.close(descriptor)
        print(process.pid, flush=True)
        _watch(process, output, log)
    finally:
        _kill_all(process)
    while select.select([output], [], [], 0)[0] and _copy(output, log):
        pass
    return process.returncode if process.returncode >= 0 else 128 - process.returncode


def _watch(process: subprocess.Popen[bytes], output: int, log: str) -> None:
    """Copy output to the log until the command or the parent ends."""
    signalled, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    parent = sys.stdin.fileno()
    watched = [parent, output, signalled]
    while process.poll() is None:
        readable = select.select(watched, [], [])[0]
        if parent in readable:
            return
        if signalled in readable:
            os.read(signalled, 4096)
            _reap_orphans(process.pid)
        if output in readable and not _copy(output, log):
            watched.remove(output)


def _copy(output: int, log: str) -> bool:
    """False at the end of the output. A full log becomes `NAME.log.1`, in place of the one before."""
    chunk = os.read(output, 65536)
    with contextlib.suppress(OSError):  # a full disk must cost the log, not the service
        with open(log, "ab") as file:  # noqa: PTH123
            file.write(chunk)
            full = file.tell() >= LOG_LIMIT
        if full:
            os.replace(log, f"{log}.1")  # noqa: PTH105
    return bool(chunk)


def _reap_orphans(command_pid: int | None) -> None:
    """Only Linux hands us any."""
    with contextlib.suppress(ChildProcessError):
        while sys.platform == "linux":
            ended = os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
            if ended is None or ended.si_pid == command_pid:
                return
            os.waitpid(ended.si_pid, 0)


def _kill_all(process: subprocess.Popen[bytes]) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
    process.kill()
    process.wait()
    with contextlib.suppress(ChildProcessError):
        os.waitpid(-1, os.WNOHANG)  # raises unless there is an orphan
        _kill_orphans()


def _kill_orphans() -> None:
    import site

    site.main()  # we were started without it
    import psutil

    while descendants := psutil.Process().children(recursive=True):
        for descendant in descendants:
            with contextlib.suppress(psutil.Error):
                descendant.kill()
        time.sleep(0.01)
        _reap_orphans(None)


def _prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(option, ctypes.c_ulong(value), 0, 0, 0)


if __name__ == "__main__":
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: None)  # we end with the command, never before it
    sys.exit(keep(sys.argv[3:], sys.argv[1], [*map(int, sys.argv[2].split())]))
