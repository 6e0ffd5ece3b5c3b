"""The processes of a stack. Each is a small state machine that the supervisor steps."""

import logging
import socket
import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

import msgspec

from reservoir.errors import ReservoirError
from reservoir.project import Project
from reservoir_deploy.broker import Broker
from reservoir_deploy.child import Child
from reservoir_deploy.logs import last_words, log_file
from reservoir_deploy.ports import LOOPBACK, address_of, listen_as_before, port_of
from reservoir_deploy.status import KAFKA, Problem, RoleState, RoleStatus
from reservoir_deploy.worker import Message, Orders

GRACE = 30.0  # seconds between asking a process to finish and killing it
FIRST_TRIES = 3
FIRST_PATIENCE = 20.0  # seconds for which a role that was never ready may go on reporting a problem
STEADY = 30.0  # a process that has lived this long is restarted at once

log = logging.getLogger("reservoir.supervisor")


def back_off(failures: int) -> float:
    """Seconds to wait after this many deaths in quick succession."""
    return 0.0 if failures <= 1 else min(0.25 * 2.0 ** min(failures - 1, 8), 30.0)


class Service(ABC):
    def __init__(self, project: Project, name: str, index: int, after: Sequence[str], hold: int) -> None:
        self.name, self.index, self.after = name, index, after
        self.state: RoleState = "starting"
        self.was_ready = False
        self.is_added = False  # by scaling. Nothing waits for it, and its failure never ends the stack
        self.is_leaving = False
        self._project = project
        self._hold = [hold]
        self._log: Path = log_file(project.state, name, index)
        self._child: Child | None = None
        self._address: str | None = None
        self._refusal: str | None = None  # the message of the ReservoirError that ended the process
        self._problems: dict[str | None, str] = {}
        self._restarts = self._failures = 0
        self._launched_at = self._due = 0.0

    @abstractmethod
    def _launch(self) -> Child: ...

    @abstractmethod
    def _attend(self, may_run: bool) -> None:
        """Take the news from the process, and call `_now_ready` when it is. Never waits long."""

    def step(self, may_run: bool) -> None:
        """Start, watch or restart the process. Raises if it cannot be brought up in the first place."""
        if not self._child:
            if time.monotonic() >= self._due:
                self._launched_at, self._refusal = time.monotonic(), None
                self._try_launch()
            return
        status = self._child.poll()
        self._attend(may_run and status is None)
        if status is not None:
            self.kill()
            self._mourn(self._refusal or self._cause_of(status))

    def step_down(self) -> None:
        """Ask the process to finish, and kill it if it has not within `GRACE`."""
        if self._child and self.state != "stopping":
            self.state, self._due = "stopping", time.monotonic() + GRACE
            self._child.terminate()
        elif not self._child or self._child.poll() is not None:
            self.kill()
        elif time.monotonic() > self._due:
            log.warning("Killing %s, which did not finish within %.0f s", self.name, GRACE)
            self.kill()

    def kill(self) -> None:
        if self._child:
            self._child.kill()
        self._child, self.state = None, "stopped"

    @property
    def is_listed(self) -> bool:
        """An added copy is part of the status from when it works or fails until it is told to leave."""
        return not self.is_leaving and not (self.is_added and self.state == "starting")

    def status(self) -> RoleStatus:
        pid = self._child.pid if self._child else None
        return RoleStatus(self.name, self.state, pid, self.index, self._restarts, self._address)

    def problems(self) -> list[Problem]:
        return [Problem(self.name, part, text) for part, text in self._problems.items()]

    def _now_ready(self) -> None:
        if self.state in ("starting", "restarting"):
            log.info("%s is ready", self.name)
            self.state, self.was_ready = "running", True
            self._problems.pop(None, None)

    def _try_launch(self) -> None:
        try:
            self._child = self._launch()
        except OSError as error:
            self._mourn(f"Could not start {self.name}: {error}.")

    def _cause_of(self, status: int) -> str:
        if status > 128:
            return f"{self.name} was killed by signal {status - 128}."
        return f"{self.name} exited with status {status}. {last_words(self._log)}"

    def _mourn(self, cause: str) -> None:
        lived = time.monotonic() - self._launched_at
        self._failures = 1 if lived > STEADY and self.was_ready else self._failures + 1
        if not (self.was_ready or self.is_added) and (self._refusal or self._failures >= FIRST_TRIES):
            raise ReservoirError(cause)
        delay = back_off(self._failures)
        log.warning("Restarting %s in %.1f s: %s", self.name, delay, cause)
        self.state, self._due, self._problems = "restarting", time.monotonic() + delay, {None: cause}
        self._restarts += 1


class KafkaService(Service):
    """Announced when it first answers, and from then on always on that port."""

    def __init__(self, project: Project, hold: int, announcements: ExitStack) -> None:
        super().__init__(project, KAFKA, 0, (), hold)
        self._broker = Broker(project)
        self._announcements = announcements
        self._port: int | None = None

    def _launch(self) -> Child:
        if not self.was_ready or not self._port:
            # Someone may take the port before Kafka binds it. Kafka then exits, and we choose again.
            project = self._project
            with listen_as_before(project.state, KAFKA, project.settings.stack.kafka_port) as listener:
                self._port, self._address = port_of(listener), address_of(listener)
        return self._broker.start(self._port, self._hold)

    def _attend(self, may_run: bool) -> None:
        if may_run and self.state != "running" and self._broker.answers():
            if not self.was_ready:
                address = f"{LOOPBACK}:{self._port}"
                self._announcements.enter_context(self._project.state.announce(KAFKA, address))
            self._now_ready()


class RoleService(Service):
    """One copy of a role. The listener is the supervisor's, so callers queue while the role restarts."""

    def __init__(
        self,
        project: Project,
        name: str,
        index: int,
        after: Sequence[str],
        hold: int,
        listener: socket.socket | None,
    ) -> None:
        super().__init__(project, name, index, after, hold)
        self._listener = listener
        self._address = address_of(listener) if listener else None
        self._channel: socket.socket | None = None
        self._unfinished = b""
        self._told_to_run = False
        self._untroubled_at = 0.0

    def _launch(self) -> Child:
        self._channel, theirs = socket.socketpair()
        self._channel.setblocking(False)
        self._unfinished, self._told_to_run = b"", False
        root, listener = self._project.root, self._listener.fileno() if self._listener else None
        with theirs:
            orders = Orders(str(root), self.name, self.index, theirs.fileno(), listener)
            command = [sys.executable, "-P", "-u", "-m", "reservoir_deploy.worker"]
            inherit = [theirs.fileno()] if listener is None else [theirs.fileno(), listener]
            command.append(msgspec.json.encode(orders).decode())
            return Child(command, self._log, cwd=root, inherit=inherit, hold=self._hold)

    def _attend(self, may_run: bool) -> None:
        assert self._channel
        try:
            while received := self._channel.recv(65536):
                *lines, self._unfinished = (self._unfinished + received).split(b"\n")
                for line in lines:
                    self._hear(msgspec.json.decode(line, type=Message))
        except (BlockingIOError, ConnectionError):
            pass
        if may_run and not self._told_to_run:
            self._told_to_run = True
            with suppress(ConnectionError):
                self._channel.send(b"\n")

    def step(self, may_run: bool) -> None:
        super().step(may_run)
        reported = [text for part, text in self._problems.items() if part is not None]
        if self.was_ready or self.is_added or not reported:
            self._untroubled_at = time.monotonic()
        elif time.monotonic() > self._untroubled_at + FIRST_PATIENCE:
            raise ReservoirError(reported[0])

    def step_down(self) -> None:
        if self._child:
            self._attend(may_run=False)  # or a role that reports much would block
        super().step_down()

    def kill(self) -> None:
        super().kill()
        if self._channel:
            self._channel.close()

    def _hear(self, message: Message) -> None:
        if message.kind == "ready":
            self._now_ready()
        elif message.kind == "failed":
            self._refusal = message.text
        elif message.text is None:
            self._problems.pop(message.part, None)
        else:
            self._problems[message.part] = message.text
