"""Loopback ports."""

import socket

LOOPBACK = "127.0.0.1"


def listen(*preferred: int) -> socket.socket:
    """Listen on the first preferred port that can be had, or else on any free one."""
    for port in filter(None, preferred):
        try:
            return socket.create_server((LOOPBACK, port), backlog=1024)
        except OSError:
            continue
    return socket.create_server((LOOPBACK, 0), backlog=1024)


def free_port(*preferred: int) -> int:
    """A port for a server that does its own binding."""
    with listen(*preferred) as listener:
        return port_of(listener)


def port_of(listener: socket.socket) -> int:
    return int(listener.getsockname()[1])


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        probe.settimeout(1)
        return probe.connect_ex((LOOPBACK, port)) == 0
