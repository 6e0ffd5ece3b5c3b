"""One copy of a role in the foreground, with no supervisor: `reservoir run`."""

import logging
import os
import socket
import threading
from contextlib import ExitStack, suppress
from typing import NoReturn

from msgspec.structs import replace

from reservoir.errors import ReservoirError, StackStopped, Unavailable
from reservoir.log_format import log_to
from reservoir.plugins import plugins
from reservoir.project import Project
from reservoir.roles import Duty, Role, stop_on_signals
from reservoir_deploy.health import answer_probes
from reservoir_deploy.leading import perform
from reservoir_deploy.ports import advertised, listen_exactly
from reservoir_deploy.status import (
    COPY,
    KAFKA,
    Problem,
    RoleStatus,
    Status,
    forget_dead_copies,
    publish_copy,
    read_status,
    withdraw_copy,
)
from reservoir_deploy.worker import check_role, exit_status, exit_with, load_role, take_index

STOP_LIMIT = 28.0  # seconds. Docker Compose and Kubernetes are told to wait 30
_LOOK_SECONDS = 0.25
_START = "start"  # the part under which a copy reports what it waits for


def run_alone(project: Project, name: str) -> NoReturn:
    """Run until SIGTERM or Ctrl-C. This takes over the process's signals, logging and working directory."""
    told = stop_on_signals(threading.Event())
    log_to(logging.StreamHandler(), project.settings.stack.log_format, name)
    exit_with(exit_status(name, lambda: _run(project, name, told)))


def _run(project: Project, name: str, told: threading.Event) -> None:
    role, stack = _runnable(project, name), project.settings.stack
    os.chdir(project.root)
    index, _ = take_index(project, name)  # ours until the process ends
    log_to(logging.StreamHandler(), stack.log_format, name, index)
    listener = address = health = None
    if role.port:
        host = role.host(project)
        listener = listen_exactly(host, role.port(project), name)
        address = advertised(listener, stack.advertised_host if host == stack.host else None)
    if stack.health_port is not None:
        probes = listen_exactly(stack.host, stack.health_port, "health")
        health = advertised(probes, stack.advertised_host)
    own = RoleStatus(name, "starting", os.getpid(), index, 0, address, socket.gethostname(), health)
    presence = _Presence(project, own)
    if health:
        answer_probes(probes, lambda: presence.is_ready and not told.is_set())
    duty = Duty(index, listener=listener, ready=presence.ready, report=presence.report)
    threading.Thread(target=_stop_when_told, args=(told, presence, duty), daemon=True).start()
    moved = threading.Event()
    forget_dead_copies(project.state, name)
    with project.state.announce(COPY, own.label):
        try:
            presence.begin()
            if _await_others(project, role, duty):
                _follow_broker(project, role, told, moved)
                perform(name, role, project, duty, presence.stand_by)
        finally:
            presence.leave()
        if moved.is_set() or not told.is_set():
            raise ReservoirError(f"{name} has ended without being told to. Start it again.")
        presence.end()
    forget_dead_copies(project.state, name)
    logging.info("Stopped %s", name)


def _runnable(project: Project, name: str) -> Role:
    check_role(name)
    if name == KAFKA:
        raise ReservoirError(
            "The local broker is one node on loopback, which needs its supervisor. Run it with "
            "`reservoir up --only kafka`, or name your own cluster in `kafka.bootstrap_servers`."
        )
    if not (role := load_role(name)).copies(project):
        raise ReservoirError(f"Nothing to run: by its settings, this project has no use for {name}.")
    return role


class _Presence:
    """What other processes see of this copy. Its address is announced only while it is ready."""

    def __init__(self, project: Project, own: RoleStatus) -> None:
        self._state, self._own = project.state, own
        self._problems: dict[str, str] = {}
        self._lock, self._announced = threading.Lock(), ExitStack()
        self._has_ended = False

    @property
    def is_ready(self) -> bool:
        return self._own.state == "running"

    def begin(self) -> None:
        with self._lock:
            self._publish()

    def ready(self) -> None:
        with self._lock:
            if (own := self._own).state == "starting":
                if own.address:
                    self._announced.enter_context(self._state.announce(own.name, own.address))
                logging.info("%s is ready%s", own.name, f" at {own.address}" if own.address else "")
                self._publish(state="running")

    def stand_by(self, standby: bool) -> None:
        with self._lock:
            self._publish(standby=standby)

    def report(self, part: str, problem: str | None) -> None:
        with self._lock:
            if self._problems.get(part) != problem:
                self._problems.pop(part, None)
                self._problems |= {} if problem is None else {part: problem}
                self._publish()

    def leave(self) -> None:
        with self._lock:
            self._announced.close()
            self._publish(state="stopping")

    def end(self) -> None:
        with self._lock:
            self._has_ended = True
            withdraw_copy(self._state, self._own.label)

    def _publish(self, **changes: object) -> None:
        if self._has_ended:  # a thread that the role left running may still report
            return
        own = replace(self._own, **changes)
        problems = [Problem(own.name, part, text) for part, text in self._problems.items()]
        with suppress(OSError):  # a full disk must not bring the role down
            publish_copy(self._state, Status("running", roles=[own], problems=problems))
        self._own = own


def _stop_when_told(told: threading.Event, presence: _Presence, duty: Duty) -> None:
    """Callers are sent elsewhere before the role stops answering."""
    told.wait()
    last_resort = threading.Timer(STOP_LIMIT, _give_up)
    last_resort.daemon = True
    last_resort.start()
    presence.leave()
    duty.stop.set()


def _give_up() -> None:
    logging.error("Cut off after %.0f s. The next copy does again what was not committed", STOP_LIMIT)
    os._exit(1)


def _await_others(project: Project, role: Role, duty: Duty) -> bool:
    """Wait for all that the role comes after. False if it was told to stop."""
    said = None
    for name in role.after:
        while not duty.stop.is_set():
            try:
                _require(project, name)
                break
            except Unavailable as error:
                if (why := f"Waiting for {name}. {error}") != said:
                    logging.warning("%s", said := why)
                    duty.report(_START, why)
                duty.stop.wait(_LOOK_SECONDS)
    duty.report(_START, None)
    return not duty.stop.is_set()


def _require(project: Project, name: str) -> None:
    if name == KAFKA:
        try:
            project.cluster().topic_names()
        except StackStopped:
            raise Unavailable("Start the local broker with `reservoir up --only kafka`.") from None
    elif name in plugins("roles") and load_role(name).copies(project):
        states = [each.state for each in read_status(project.state).roles if each.name == name]
        if "running" not in states:
            raise Unavailable(f"No copy of it is ready. Start one with `reservoir run {name}`.")


def _follow_broker(project: Project, role: Role, told: threading.Event, moved: threading.Event) -> None:
    """Kafka's clients keep their first address, so the copy ends if the local broker comes back at another."""

    def watch(first: str | None) -> None:
        while not told.wait(2):
            if (now := project.state.address(KAFKA)) not in (None, first):
                logging.error("The local broker has moved from %s to %s", first, now)
                moved.set()
                told.set()  # so that it turns unready, and is cut off if it waits for the old address

    if project.settings.local_broker and KAFKA in role.after:
        threading.Thread(target=watch, args=[project.state.address(KAFKA)], daemon=True).start()
