"""A process that cannot outlive the one that started it."""

import contextlib
import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path


class Child:
    """Runs a command under a keeper, which kills it and its descendants however this process ends.

    The command gets the descriptors in `inherit`. Those in `hold` stay open until it and its descendants
    are gone, so a lock among them outlasts them all. Ctrl-C on our terminal does not reach the command.
    """

    def __init__(
        self,
        command: Sequence[str],
        log: Path,
        *,
        cwd: Path | None = None,
        env: Mapping[str, str] | None = None,
        inherit: Sequence[int] = (),
        hold: Sequence[int] = (),
    ) -> None:
        keeper = [sys.executable, "-P", "-S", str(Path(__file__).with_name("keeper.py"))]
        self._keeper = subprocess.Popen(
            [*keeper, str(log.absolute()), " ".join(map(str, inherit)), *command],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            cwd=cwd,
            env={**os.environ, **(env or {})},
            pass_fds=[*inherit, *hold],
            start_new_session=True,
        )

    @cached_property
    def pid(self) -> int | None:
        """The command's own pid; None if it could not be started."""
        assert self._keeper.stdout
        with self._keeper.stdout as answer:
            return int(answer.readline() or 0) or None

    def poll(self) -> int | None:
        """The exit status (128 + N after signal N) once the command has ended."""
        return self._keeper.poll()

    def wait(self, timeout: float | None = None) -> int | None:
        """Like `poll`, after waiting at most `timeout` seconds."""
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._keeper.wait(timeout)
        return self.poll()

    def terminate(self) -> None:
        """Ask the command to finish, even if it is suspended."""
        if self.pid and self.poll() is None:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.pid, signal.SIGTERM)
                os.kill(self.pid, signal.SIGCONT)
            self._keeper.send_signal(signal.SIGCONT)

    def kill(self) -> None:
        """Return once the command and its descendants are gone. Call it after a natural end too."""
        lifeline = self._keeper.stdin
        if lifeline is None or lifeline.closed:
            return
        self._keeper.send_signal(signal.SIGCONT)
        group = self.pid
        with lifeline, contextlib.suppress(BrokenPipeError):
            lifeline.write(b"\n")  # closing alone would go unnoticed if this process has forked
        if self._keeper.wait() < 0 and group:  # the keeper was killed before it could clean up
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(group, signal.SIGKILL)
