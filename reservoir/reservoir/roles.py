"""A role is one long-running part of a project. `reservoir up` and `run` give each copy a process."""

import signal
import socket
import threading
from collections.abc import Callable
from dataclasses import dataclass, field

from reservoir.project import Project

LOOPBACK = "127.0.0.1"


@dataclass
class Duty:
    """What a role's process gets from whoever runs it."""

    index: int = 0  # no two living copies of a role have the same; a new one gets the lowest that is free
    stop: threading.Event = field(default_factory=threading.Event)  # set when it should finish and return
    listener: socket.socket | None = None  # bound to its `host` and announced, if the role has a `port`
    ready: Callable[[], None] = lambda: None  # called once the role is doing its work
    # Tells `status` what is wrong with one part, such as a topic or a connector; None clears it.
    report: Callable[[str, str | None], None] = lambda part, problem: None
    leads: bool = True  # False in a role's `standby`


@dataclass(frozen=True)
class Role:
    run: Callable[[Project, Duty], None]
    after: tuple[str, ...] = ()  # the roles that must be ready first, where they run at all
    copies: Callable[[Project], int] = lambda project: 1  # 0 if this project has no use for it
    port: Callable[[Project], int] | None = None  # the preferred port of a role that listens
    host: Callable[[Project], str] = lambda project: project.settings.stack.host
    # With this, only one copy at a time does `run`. The others do this, until it is their turn to lead.
    standby: Callable[[Project, Duty], None] | None = None


def idle(project: Project, duty: Duty) -> None:
    """A `standby` that only waits. It is ready, or a rolling update would never stop the leader."""
    duty.ready()
    duty.stop.wait()


def stop_on_signals(stop: threading.Event) -> threading.Event:
    """Let SIGTERM and Ctrl-C set `stop`, which is returned."""
    # A handler runs on the main thread, which may hold the event's lock just then; another thread can wait.
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: threading.Thread(target=stop.set).start())
    return stop
