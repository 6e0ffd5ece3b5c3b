"""The main process inside a sandbox. It keeps JupyterLab running, and runs commands for the shell.

It holds no secret and no right that the sandbox's users lack. It ends when its standard input does.
"""

import errno
import fcntl
import os
import select
import signal
import socket
import socketserver
import subprocess
import sys
import termios
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from threading import Thread

import msgspec

from reservoir_deploy.sandbox.frames import CHUNK, Channel, Kind, Start
from reservoir_deploy.sandbox.places import (
    ENVIRONMENT,
    NOTEBOOK_SOCKET,
    PYTHON,
    REPOSITORY,
    SHELL_SOCKET,
    SOCKETS,
)

LONGEST_PAUSE = 30  # seconds between two starts of a JupyterLab that keeps failing
_NOTEBOOK = [
    *(PYTHON, "-Pm", "jupyterlab", "--no-browser", "--log-level=WARN"),
    f"--ServerApp.sock={SOCKETS}/{NOTEBOOK_SOCKET}",
    # The proxy outside decides who gets in, and from which page.
    "--IdentityProvider.token=",
    "--ServerApp.disable_check_xsrf=True",
    "--ServerApp.allow_remote_access=True",
    "--ServerApp.quit_button=False",
    # These would ask other hosts.
    "--LabApp.news_url=",
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    "--LabApp.extension_manager=readonly",
    f"--LabApp.app_settings_dir={ENVIRONMENT}/settings",
]
_FIRST_START = f"""
[ -e {REPOSITORY}/HEAD ] || git init -q --bare {REPOSITORY}
[ -e .git ] || {{ git init -q && git remote add origin {REPOSITORY} &&
  git config branch.main.remote origin && git config branch.main.merge refs/heads/main &&
  mkdir -p .git/info && printf '%s\\n' '/.*' '!/.gitignore' .ipynb_checkpoints __pycache__ >.git/info/exclude; }}
"""


class _Agent(socketserver.ForkingMixIn, socketserver.UnixStreamServer):
    max_children = 1000
    request_queue_size = 128
    _notebook: subprocess.Popen[bytes] | None = None
    _next_start, _pause = 0.0, 1.0

    def service_actions(self) -> None:
        super().service_actions()
        if select.select([sys.stdin], [], [], 0)[0]:
            os._exit(0)
        if self._notebook and self._notebook.poll() is None:
            return
        if time.monotonic() > self._next_start:
            self._pause = min(2 * self._pause, LONGEST_PAUSE)
            self._next_start = time.monotonic() + self._pause
            with suppress(OSError):  # at the limit of processes, say; the shell must stay
                Path(SOCKETS, NOTEBOOK_SOCKET).unlink(missing_ok=True)
                self._notebook = subprocess.Popen(_NOTEBOOK, stdin=subprocess.DEVNULL, start_new_session=True)


class _Session(socketserver.BaseRequestHandler):
    def handle(self) -> None:
        channel = Channel.over(self.request)
        frames = channel.frames()
        with suppress(StopIteration, ConnectionError):
            start = msgspec.json.decode(next(frames)[1], type=Start)
            channel.send(Kind.EXIT, bytes([_run(start, self.request, channel, frames)]))


def _run(
    start: Start, connection: socket.socket, channel: Channel, frames: Iterator[tuple[int, bytes]]
) -> int:
    try:
        process, feed, outputs = _spawn(start)
    except OSError as error:
        channel.send(Kind.ERRORS, start.command[0] + f": {error.strerror}\n".encode())
        return 127 if error.errno == errno.ENOENT else 126
    Thread(target=_feed, args=(frames, feed, start.terminal is not None), daemon=True).start()
    try:
        _pass_on(process, outputs, connection, channel)
    except ConnectionError:
        os.killpg(process.pid, signal.SIGHUP)
        with suppress(subprocess.TimeoutExpired):
            process.wait(2)
        process.kill()
    status = process.wait()
    return status if status >= 0 else 128 - status


def _spawn(start: Start) -> tuple[subprocess.Popen[bytes], int, dict[int, Kind]]:
    """The process, where its input goes, and where its output comes from."""
    command = start.command or [os.environb[b"SHELL"], b"-l"]
    variables = os.environ | {"GIT_AUTHOR_NAME": start.user, "GIT_COMMITTER_NAME": start.user}
    if start.terminal is None:
        (its_input, feed), (output, its_output), (errors, its_errors) = os.pipe(), os.pipe(), os.pipe()
        process = subprocess.Popen(
            command,
            env=variables,
            stdin=its_input,
            stdout=its_output,
            stderr=its_errors,
            start_new_session=True,
        )
        for its_own in (its_input, its_output, its_errors):
            os.close(its_own)
        return process, feed, {output: Kind.OUTPUT, errors: Kind.ERRORS}
    ours, its = os.openpty()
    fcntl.ioctl(ours, termios.TIOCSWINSZ, start.size)
    variables["TERM"] = start.terminal
    process = subprocess.Popen(command, env=variables, preexec_fn=lambda: os.login_tty(its))
    return process, ours, {ours: Kind.OUTPUT}  # `its` stays open, so that reading `ours` never fails


def _feed(frames: Iterator[tuple[int, bytes]], feed: int, terminal: bool) -> None:
    with suppress(OSError):
        for kind, body in frames:
            if kind == Kind.SIZE:
                fcntl.ioctl(feed, termios.TIOCSWINSZ, body)
            elif not body and not terminal:
                os.close(feed)
                return
            while kind == Kind.INPUT and body:
                body = body[os.write(feed, body) :]


def _pass_on(
    process: subprocess.Popen[bytes], outputs: dict[int, Kind], connection: socket.socket, channel: Channel
) -> None:
    """Until the process ends. What it left running in the background is not waited for."""
    watched, ended = select.poll(), os.pidfd_open(process.pid)
    watched.register(connection, select.POLLRDHUP)
    for descriptor in (ended, *outputs):
        watched.register(descriptor, select.POLLIN)
    last_reads = 32  # more than a pipe or a terminal holds
    while last_reads:
        ready = dict(watched.poll())
        if connection.fileno() in ready:
            raise ConnectionResetError
        if ended in ready:  # polled afresh, since output may have come between the two being looked at
            ready = dict(watched.poll(0))
            last_reads = last_reads - 1 if ready.keys() & outputs else 0
        for descriptor in ready.keys() & outputs:
            if chunk := os.read(descriptor, CHUNK):
                channel.send(outputs[descriptor], chunk)
            else:
                watched.unregister(descriptor)


def main() -> None:
    subprocess.run(["sh", "-c", _FIRST_START], stdin=subprocess.DEVNULL, check=False)
    Path(SOCKETS, SHELL_SOCKET).unlink(missing_ok=True)
    agent = _Agent(f"{SOCKETS}/{SHELL_SOCKET}", _Session)
    agent.service_actions()
    agent.serve_forever()
