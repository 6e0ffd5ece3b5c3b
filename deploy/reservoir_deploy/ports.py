"""Loopback ports."""

import socket

import msgspec

from reservoir.durable import replace_file
from reservoir.state import LocalState

LOOPBACK = "127.0.0.1"


def listen(*preferred: int) -> socket.socket:
    """Listen on the first preferred port that can be had, or else on any free one."""
    for port in filter(None, preferred):
        try:
            return socket.create_server((LOOPBACK, port), backlog=1024)
        except OSError:
            continue
    return socket.create_server((LOOPBACK, 0), backlog=1024)


def listen_as_before(state: LocalState, service: str, preferred: int) -> socket.socket:
    """Like `listen`, but first try the port that the service had when it last preferred this one."""
    path, key = state.folder("run") / "ports.json", f"{service}:{preferred}"
    chosen = msgspec.json.decode(path.read_bytes(), type=dict[str, int]) if path.exists() else {}
    listener = listen(chosen.get(key, 0), preferred)
    if chosen.get(key) != port_of(listener):
        replace_file(path, msgspec.json.encode({**chosen, key: port_of(listener)}))
    return listener


def free_port() -> int:
    """A port for a server that does its own binding."""
    with listen() as listener:
        return port_of(listener)


def port_of(listener: socket.socket) -> int:
    return int(listener.getsockname()[1])


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        probe.settimeout(1)
        return probe.connect_ex((LOOPBACK, port)) == 0
