"""Runs a project's broker and roles, restarts what dies, scales workers, and stops them in order."""

import contextlib
import graphlib
import logging.handlers
import os
import signal
import socket
import sys
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Literal

import msgspec

from reservoir.errors import ReservoirError, StackStopped
from reservoir.plugins import plugins
from reservoir.project import Project, open_project
from reservoir.roles import Role
from reservoir_deploy.keeper import LOG_LIMIT
from reservoir_deploy.lock import AlreadyUp, claim
from reservoir_deploy.logs import log_file, log_to
from reservoir_deploy.ports import address_of, listen_as_before
from reservoir_deploy.scaling.scaler import Scaler
from reservoir_deploy.services import KafkaService, RoleService, Service, log
from reservoir_deploy.status import KAFKA, START_LIMIT, SUPERVISOR, Status, publish
from reservoir_deploy.worker import load_role, take_index

Phase = Literal["starting", "running", "stopping"]


def supervise(project: Project, only: Sequence[str] | None, ready: Callable[[], None]) -> None:
    """Run the stack until SIGTERM or SIGINT; a second Ctrl-C cuts the shutdown short.

    `ready` is called once, when every process is. This takes over the process's signals and logging.
    """
    with claim(project.state) as lock, ExitStack() as announcements:
        supervisor = _Supervisor(project, only, lock, announcements)
        path = log_file(project.state, SUPERVISOR)
        log_to(logging.handlers.RotatingFileHandler(path, maxBytes=LOG_LIMIT, backupCount=1))
        announcements.enter_context(project.state.announce(SUPERVISOR, str(os.getpid())))
        try:
            supervisor.run(ready)
        except ReservoirError as error:
            log.error("%s", error)
            raise
        finally:
            supervisor.shut_down()


class _Supervisor:
    def __init__(self, project: Project, only: Sequence[str] | None, lock: int, held: ExitStack) -> None:
        self._project, self._lock, self._held = project, lock, held
        self._only = None if only is None else list(only)
        self._services: list[Service] = []
        self._index_locks: dict[Service, int] = {}  # ours, so that an index outlasts a restart
        self._published: Status | None = None
        self._stopping = self._hurry = False
        signal.signal(signal.SIGTERM, self._on_signal)
        signal.signal(signal.SIGINT, self._on_signal)
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as under nohup
            signal.signal(signal.SIGHUP, self._on_signal)

    def run(self, ready: Callable[[], None]) -> None:
        deadline = time.monotonic() + START_LIMIT
        self._enlist()
        while not self._stopping and (late := self._unready()):
            if time.monotonic() > deadline:
                raise ReservoirError(
                    f"Stopped, since {', '.join(sorted(late))} did not get ready within {START_LIMIT:.0f} s. "
                    "Look for the cause with `reservoir logs` and `reservoir doctor`."
                )
            self._step("starting", pause=0.02)
        if not self._stopping:
            self._publish("running")
            ready()
        scaler = Scaler(self._project, Counter(service.name for service in self._services))
        while not self._stopping and not self._deleted():
            unsettled = {each.name for each in self._services if each.state != "running"}
            for name, count in scaler.changes(unsettled).items():
                self._resize(name, count)
            self._step("running", pause=0.1)

    def shut_down(self) -> None:
        """A service stops once those that come after it have. Kafka stops last."""
        log.info("Stopping")
        while not self._hurry and (left := [each for each in self._services if each.state != "stopped"]):
            needed = {name for service in left for name in service.after}
            needed |= {KAFKA} if len(left) > 1 else set()
            for service in left:
                if service.name not in needed:
                    service.step_down()
            self._publish("stopping")
            time.sleep(0.02)
        for service in reversed(self._services):
            service.kill()
        for lock in self._index_locks.values():
            os.close(lock)
        log.info("Stopped")

    def _enlist(self) -> None:
        if self._project.settings.local_broker and self._wants(KAFKA):
            self._services.append(KafkaService(self._project, self._lock, self._held))
            self._services[0].step(may_run=True)  # Java starts while the roles are imported
        roles = {name: load_role(name) for name in plugins("roles") if self._wants(name)}
        try:
            order = list(graphlib.TopologicalSorter({n: r.after for n, r in roles.items()}).static_order())
        except graphlib.CycleError as error:
            raise ReservoirError(f"Roles wait for each other: {' > '.join(error.args[1])}.") from None
        for name in order:
            if name in roles:
                self._enlist_role(name, roles[name])
        if not self._services:
            unused = ", ".join(self._only or roles)
            raise ReservoirError(f"Nothing to start: by its settings, this project has no use for {unused}.")

    def _enlist_role(self, name: str, role: Role) -> None:
        project, listener = self._project, None
        copies = role.copies(project)
        if copies and role.port:
            listener = listen_as_before(project.state, name, role.port(project), role.host(project))
            self._held.enter_context(listener)
            self._held.enter_context(project.state.announce(name, address_of(listener)))
        self._services += [self._new_copy(name, role.after, listener) for _ in range(copies)]

    def _new_copy(self, name: str, after: Sequence[str], listener: socket.socket | None) -> Service:
        index, lock = take_index(self._project, name)
        copy = RoleService(self._project, name, index, after, self._lock, listener)
        self._index_locks[copy] = lock
        return copy

    def _resize(self, name: str, count: int) -> None:
        """The newest copies leave first. Added ones get no listener, so that none leaves a caller behind."""
        copies = [each for each in self._services if each.name == name and not each.is_leaving]
        for copy in copies[count:]:
            copy.is_leaving = True
        after = self._services.index(copies[-1]) + 1
        for place in range(after, after + count - len(copies)):
            added = self._new_copy(name, copies[0].after, None)
            added.is_added = True
            self._services.insert(place, added)

    def _step(self, phase: Phase, pause: float) -> None:
        for gone in [each for each in self._services if each.is_leaving and each.state == "stopped"]:
            self._services.remove(gone)
            os.close(self._index_locks.pop(gone))
        for service in self._services:
            if service.is_leaving:
                service.step_down()
                continue
            try:
                service.step(may_run=self._unready().isdisjoint(service.after))
            except ReservoirError as error:
                raise self._with_hint(error, service) from None
        self._publish(phase)
        time.sleep(pause)

    def _with_hint(self, error: ReservoirError, service: Service) -> ReservoirError:
        for name in service.after:
            if not self._wants(name) and str(StackStopped(name)) in str(error):
                return ReservoirError(f"{service.name} needs {name}. Add it to `--only`.")
        return error

    def _publish(self, phase: Phase) -> None:
        listed = [service for service in self._services if service.is_listed]
        roles = [service.status() for service in listed]
        problems = [problem for service in listed for problem in service.problems()]
        status = Status(phase, os.getpid(), self._only, roles, problems)
        if status != self._published and not self._deleted():
            with contextlib.suppress(OSError):  # a full disk must not bring the stack down
                publish(self._project.state, status)
                self._published = status

    def _unready(self) -> set[str]:
        return {each.name for each in self._services if each.state != "running" and not each.is_added}

    def _deleted(self) -> bool:
        """Whether `data/` has gone. We stop then, since `down` could no longer find us."""
        return os.fstat(self._lock).st_nlink == 0

    def _wants(self, name: str) -> bool:
        return self._only is None or name in self._only

    def _on_signal(self, number: int, _: object) -> None:
        self._hurry |= self._stopping and number == signal.SIGINT
        self._stopping = True


def _serve(root: str, only: list[str] | None, pipe: int) -> None:
    """Supervise for `stack`, which reads one line from the pipe: `ready`, `taken`, or an error's message."""

    def answer(line: str) -> None:
        with contextlib.suppress(BrokenPipeError):
            os.write(pipe, msgspec.json.encode(line) + b"\n")

    try:
        supervise(open_project(root), only, lambda: answer("ready"))
        answer("The stack was told to stop before it was ready.")
    except AlreadyUp:
        answer("taken")
    except (ReservoirError, OSError) as error:
        answer(str(error))


if __name__ == "__main__":
    _serve(*msgspec.json.decode(sys.argv[1]))
