"""The process of one copy of a role. `alone` runs it with no supervisor.

Under `up` it imports the role at once, but runs it only when the supervisor sends a byte down the channel,
so that imports overlap the start of whatever it comes after. It answers with `Message`s, one on each line.
"""

import contextlib
import itertools
import logging
import os
import socket
import sys
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Literal, NoReturn

import msgspec

from reservoir.errors import ReservoirError, suggestion
from reservoir.locks import try_lock
from reservoir.log_format import log_to
from reservoir.plugins import plugins
from reservoir.project import Project, open_project
from reservoir.roles import Duty, Role, stop_on_signals
from reservoir_deploy.leading import perform
from reservoir_deploy.status import KAFKA


class Orders(msgspec.Struct, frozen=True):
    root: str
    role: str
    index: int
    channel: int  # file descriptors
    listener: int | None


class Message(msgspec.Struct, frozen=True):
    kind: Literal["ready", "problem", "failed"]
    part: str = ""
    text: str | None = None


def check_role(name: str, also: Sequence[str] = ()) -> None:
    known = [KAFKA, *plugins("roles"), *also]
    if name not in known:
        hint = suggestion(name, known) or f" The roles are {', '.join(known)}."
        raise ReservoirError(f"There is no role `{name}`.{hint}")


def load_role(name: str) -> Role:
    try:
        role: Role = plugins("roles")[name].load()
    except (ImportError, AttributeError) as error:
        raise ReservoirError(f"Could not load the role {name}: {error}. Reinstall its package.") from error
    return role


def take_index(project: Project, role: str) -> tuple[int, int]:
    """The lowest that no living copy has, and the descriptor that keeps it ours until it is closed."""
    folder = project.state.folder("run", "copies")
    for index in itertools.count():
        if try_lock(lock := os.open(folder / f"{role}.{index}.lock", os.O_RDWR | os.O_CREAT, 0o600)):
            break
        os.close(lock)
    return index, lock


def exit_status(role: str, run: Callable[[], None], refuse: Callable[[str], None] = lambda why: None) -> int:
    """Log what ends `run`. `refuse` is given the message of an error that is for the user to mend."""
    try:
        run()
    except ReservoirError as error:
        logging.error("%s", error)
        refuse(str(error))
        return 1
    except Exception:
        logging.exception("%s crashed", role)
        return 1
    return 0


def work(orders: Orders) -> int:
    channel, sending = socket.socket(fileno=orders.channel), threading.Lock()
    channel.set_inheritable(False)

    def send(message: Message) -> None:
        with sending, contextlib.suppress(ConnectionError):
            channel.sendall(msgspec.json.encode(message) + b"\n")

    def run() -> None:
        role = load_role(orders.role)
        if channel.recv(1):
            stop = stop_on_signals(threading.Event())
            project = open_project(Path(orders.root))
            log_to(logging.StreamHandler(), project.settings.stack.log_format, orders.role, orders.index)
            duty = Duty(
                index=orders.index,
                stop=stop,
                listener=None if orders.listener is None else socket.socket(fileno=orders.listener),
                ready=lambda: send(Message("ready")),
                report=lambda part, problem: send(Message("problem", part, problem)),
            )
            perform(orders.role, role, project, duty)

    return exit_status(orders.role, run, lambda why: send(Message("failed", text=why)))


def exit_with(status: int) -> NoReturn:
    """A thread that the role left running must not keep a dead role's process alive."""
    last_resort = threading.Timer(1, os._exit, [status])
    last_resort.daemon = True
    last_resort.start()
    sys.exit(status)


if __name__ == "__main__":
    log_to(logging.StreamHandler())
    exit_with(work(msgspec.json.decode(sys.argv[1], type=Orders)))
