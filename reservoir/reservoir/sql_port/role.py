"""The `sql` role."""

import ipaddress
import select
import ssl

from reservoir.errors import ReservoirError
from reservoir.project import Project, at_home
from reservoir.roles import Duty, Role


def run(project: Project, duty: Duty) -> None:
    """The server is loaded for the first caller, so a project that has none does not pay for it."""
    assert duty.listener
    tls = _tls(project)
    duty.ready()
    while not select.select([duty.listener], [], [], 0.2)[0]:
        if duty.stop.is_set():
            return
    from reservoir.query.connecting import open_ahead
    from reservoir.sql_port.server import Server

    open_ahead()
    Server(project, tls, needs_tls=not _is_loopback(_host(project))).serve(duty.listener, duty.stop)


def _host(project: Project) -> str:
    stack = project.settings.stack
    key, host = ("sql_host", stack.sql_host) if stack.sql_host else ("host", stack.host)
    if not _tls(project) and not _is_loopback(host):
        raise ReservoirError(
            f"`stack.{key}` is {host!r}, so tokens and rows would cross the network, and that needs TLS. "
            "Set `stack.sql_certificate` and `stack.sql_key`, or keep the SQL port on this machine with "
            '`sql_host = "127.0.0.1"`.'
        )
    return host


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _tls(project: Project) -> ssl.SSLContext | None:
    stack = project.settings.stack
    if not stack.sql_certificate:
        return None
    certificate = project.root / at_home(stack.sql_certificate)
    key = project.root / at_home(stack.sql_key or stack.sql_certificate)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(certificate, key, password="")
    except OSError as error:
        raise ReservoirError(
            f"Cannot load the certificate {certificate} with the key {key}: {error}. "
            "`stack.sql_certificate` and `stack.sql_key` name PEM files, and the key has no passphrase."
        ) from None
    return context


ROLE = Role(run, port=lambda project: project.settings.stack.sql_port, host=_host)
