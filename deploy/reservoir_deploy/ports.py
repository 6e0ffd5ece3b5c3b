"""Ports, on loopback unless another host is named."""

import socket

import msgspec

from reservoir.durable import replace_file
from reservoir.errors import ReservoirError
from reservoir.roles import LOOPBACK as LOOPBACK
from reservoir.state import LocalState

_EVERYWHERE = {"0.0.0.0": LOOPBACK, "::": "::1"}


def listen(*preferred: int, host: str = LOOPBACK) -> socket.socket:
    """Listen on the first preferred port that can be had, or else on any free one."""
    for port in filter(None, preferred):
        try:
            return _bind(host, port)
        except OSError:
            continue
    try:
        return _bind(host, 0)
    except OSError as error:
        raise ReservoirError(f"Cannot listen on {host}: {error}. Name an address of this machine.") from None


def listen_exactly(host: str, port: int, service: str) -> socket.socket:
    """For a port that others rely on. Only 0 takes any free one."""
    try:
        return _bind(host, port)
    except OSError as error:
        raise ReservoirError(
            f"Cannot listen on {host_and_port(host, port)} for {service}: {error.strerror}. Check `stack.host`, "
            f"and give `stack.{service}_port` a port that is free, or 0 for any."
        ) from None


def _bind(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    return socket.create_server((host, port), family=family, backlog=1024)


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
    return host_and_port(reachable(listener.getsockname()[0]), port_of(listener))


def advertised(listener: socket.socket, host: str | None) -> str:
    """The `host:port` at which other machines reach it. `host` is what the settings say, if anything."""
    bound = listener.getsockname()[0]
    return host_and_port(host or (socket.gethostname() if bound in _EVERYWHERE else bound), port_of(listener))


def reachable(host: str) -> str:
    """Where this machine reaches what is bound to `host`."""
    return _EVERYWHERE.get(host, host)


def host_and_port(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        probe.settimeout(1)
        return probe.connect_ex((LOOPBACK, port)) == 0
