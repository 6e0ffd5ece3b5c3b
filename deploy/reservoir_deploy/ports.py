"""Ports, on loopback unless another host is named."""

import socket

import msgspec

from reservoir.durable import replace_file
from reservoir.errors import ReservoirError
from reservoir.roles import LOOPBACK as LOOPBACK
from reservoir.state import LocalState


def listen(*preferred: int, host: str = LOOPBACK) -> socket.socket:
    """Listen on the first preferred port that can be had, or else on any free one."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    for port in filter(None, preferred):
        try:
            return socket.create_server((host, port), family=family, backlog=1024)
        except OSError:
            continue
    try:
        return socket.create_server((host, 0), family=family, backlog=1024)
    except OSError as error:
        raise ReservoirError(f"Cannot listen on {host}: {error}. Name an address of this machine.") from None


def listen_as_before(state: LocalState, service: str, preferred: int, host: str = LOOPBACK) -> socket.socket:
    """Like `listen`, but first try the port that the service had when it last preferred this one."""
    path, key = state.folder("run") / "ports.json", f"{service}:{preferred}"
    chosen = msgspec.json.decode(path.read_bytes(), type=dict[str, int]) if path.exists() else {}
    listener = listen(chosen.get(key, 0), preferred, host=host)
    if chosen.get(key) != port_of(listener):
        replace_file(path, msgspec.json.encode({**chosen, key: port_of(listener)}))
    return listener


def free_port() -> int:
    """A port for a server that does its own binding."""
    with listen() as listener:
        return port_of(listener)


def port_of(listener: socket.socket) -> int:
    return int(listener.getsockname()[1])


def address_of(listener: socket.socket) -> str:
    """The `host:port` at which this machine reaches it."""
    host = listener.getsockname()[0]
    host = {"0.0.0.0": LOOPBACK, "::": "::1"}.get(host, host)
    return f"[{host}]:{port_of(listener)}" if ":" in host else f"{host}:{port_of(listener)}"


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        probe.settimeout(1)
        return probe.connect_ex((LOOPBACK, port)) == 0
