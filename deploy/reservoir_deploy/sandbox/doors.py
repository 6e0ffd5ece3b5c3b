"""The two ways to a sandbox from a command line: the project's folder, or a console and a token."""

import shlex
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote, urlencode

import msgspec

from reservoir.access.principal import OWNER
from reservoir.errors import ReservoirError, Unavailable
from reservoir.project import Project
from reservoir_deploy.sandbox import control
from reservoir_deploy.sandbox.frames import Channel
from reservoir_deploy.sandbox.terminal import attach, start_of


@dataclass(frozen=True)
class ByFolder:
    project: Project
    name: str

    def execute(self, command: Sequence[str]) -> int:
        return control.execute(self.project, OWNER, self.name, command)

    def change_packages(self, add: Sequence[str], remove: Sequence[str]) -> Sequence[str]:
        return control.change_packages(self.project, OWNER, self.name, add, remove)

    def link(self) -> str:
        notebook = control.notebook_link(self.project, OWNER, self.name)
        console = f"http://{self.project.address('console')}"
        return _signing_in(console, self.project.state.secrets().token, notebook)

    def ssh_config(self) -> str:
        control.admit(self.project, OWNER, self.name)
        return _ssh_config(self.name, "--project", str(self.project.root))


@dataclass(frozen=True)
class ByConsole:
    url: str
    token: str = field(repr=False)
    name: str

    def execute(self, command: Sequence[str]) -> int:
        from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException
        from websockets.sync.client import connect

        def write(data: bytes) -> None:
            try:
                socket.send(data)
            except ConnectionClosed:
                raise BrokenPipeError from None

        def read() -> bytes:
            try:
                return socket.recv(decode=False)
            except ConnectionClosed:
                return b""

        try:
            url = "ws" + self._route("shell").removeprefix("http")
            socket = connect(url, additional_headers=self._headers(), compression=None, ping_interval=None)
        except InvalidStatus as refusal:
            raise self._refusal(refusal.response.status_code, bytes(refusal.response.body)) from None
        except (OSError, WebSocketException) as error:
            raise self._silence(error) from None
        with socket:
            socket.send(msgspec.json.encode(start := start_of(command)).decode())
            return attach(Channel(write, read), start)

    def change_packages(self, add: Sequence[str], remove: Sequence[str]) -> Sequence[str]:
        return list(self._call("POST", "packages", {"add": add, "remove": remove})["packages"])

    def link(self) -> str:
        return _signing_in(self.url, self.token, self._call("GET", "notebook")["url"])

    def ssh_config(self) -> str:
        self._call("GET", "notebook")
        return _ssh_config(self.name, "--url", self.url)

    def _call(self, method: str, route: str, body: Any = None) -> Any:
        import requests

        try:
            answer = requests.request(
                method, self._route(route), json=body, headers=self._headers(), timeout=(30, None)
            )
            if answer.ok:
                return answer.json()
        except requests.RequestException as error:
            raise self._silence(error) from None
        raise self._refusal(answer.status_code, answer.content)

    def _route(self, route: str) -> str:
        return f"{self.url}/api/sandboxes/{quote(self.name, safe='')}/{route}"

    def _headers(self) -> dict[str, str]:
        return {"Authorization": f"Bearer {self.token}"}

    def _refusal(self, status: int, body: bytes) -> ReservoirError:
        try:
            return ReservoirError(msgspec.json.decode(body, type=dict[str, Any])["message"])
        except (msgspec.DecodeError, KeyError):
            return ReservoirError(f"{self.url} answered {status}. Check that it is Reservoir's console.")

    def _silence(self, error: Exception) -> Unavailable:
        return Unavailable(f"No console answers at {self.url} ({type(error).__name__}). Check the address.")


def _signing_in(console: str, token: str, notebook: str) -> str:
    """The token goes to the console, never to the notebook's origin."""
    return f"{console}/?{urlencode({'token': token, 'next': notebook})}"


def _ssh_config(name: str, *where: str) -> str:
    proxy = shlex.join([sys.executable, "-Pm", "reservoir_console", "sandbox", "proxy", name, *where])
    options = {
        "User": "sandbox",
        "ProxyCommand": proxy.replace("%", "%%"),
        # The proxy command has made sure of both ends, and the server's key is new each time.
        "StrictHostKeyChecking": "no",
        "UserKnownHostsFile": "/dev/null",
        "LogLevel": "ERROR",
        # Others work in there too.
        "ForwardAgent": "no",
        "ForwardX11": "no",
    }
    return f"Host {name}.sandbox\n" + "".join(f"  {key} {value}\n" for key, value in options.items())
