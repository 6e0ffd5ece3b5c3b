"""A real Kafka Connect, through its REST API."""

import re
import time
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote

import httpx2
import msgspec

from reservoir.errors import ReservoirError, Unavailable
from reservoir.providers import REFERENCE
from reservoir_connectors import providers
from reservoir_connectors.cluster.entries import Target
from reservoir_connectors.cluster.offsets import Offset, Offsets

Answer = TypeVar("Answer")
_PATIENCE = 90  # seconds, as long as Kafka Connect itself waits for a request


class _State(msgspec.Struct):
    state: str


class _Status(msgspec.Struct):
    connector: _State
    tasks: list[_State]


class _Server(msgspec.Struct):
    kafka_cluster_id: str


class Remote:
    """Only `await_end` with `stop` changes anything there. Messages never show the URL's credentials."""

    def __init__(self, url: str, root: Path) -> None:
        def provided(reference: re.Match[str]) -> str:
            return quote(providers.resolve({"URL": reference[0]}, root)[0]["URL"], safe="")

        try:
            address = httpx2.URL(REFERENCE.sub(provided, url))
        except httpx2.InvalidURL:
            address = httpx2.URL()
        if address.scheme not in ("http", "https") or not address.host:
            raise ReservoirError("That is not an HTTP URL. Write it like http://connect.example.com:8083.")
        self._url = address.copy_with(userinfo=b"", query=None, fragment=None)
        auth = (address.username, address.password) if address.userinfo else None
        self._http = httpx2.Client(
            base_url=self._url, auth=auth, timeout=httpx2.Timeout(_PATIENCE, connect=10)
        )

    def __str__(self) -> str:
        return f"Kafka Connect at {self._url}"

    def close(self) -> None:
        self._http.close()

    def cluster_id(self) -> str:
        return self._get("/", _Server).kafka_cluster_id

    def names(self) -> list[str]:
        return sorted(self._get("/connectors", list[str]))

    def keys(self, name: str) -> dict[str, str]:
        keys = self._get(_path(name, "config"), dict[str, str | None])
        return {key: value for key, value in keys.items() if value is not None}

    def state(self, name: str) -> Target:
        """A failed connector counts as running, since someone may restart it."""
        state = self._get(_path(name, "status"), _Status).connector.state
        return "stopped" if state == "STOPPED" else "paused" if state == "PAUSED" else "running"

    def offsets(self, name: str) -> list[Offset]:
        try:
            return self._get(_path(name, "offsets"), Offsets).offsets
        except ReservoirError as error:
            raise ReservoirError(f"{error} Only Kafka Connect 3.5 and later tell their offsets.") from None

    def await_end(self, name: str, stop: bool) -> None:
        """Return once the connector is stopped, its tasks are gone and its offsets are at rest."""
        if stop:
            self._call("PUT", _path(name, "stop"))
        deadline, before = time.monotonic() + _PATIENCE, None
        while time.monotonic() < deadline:
            status = self._get(_path(name, "status"), _Status)
            if status.connector.state == "STOPPED" and not status.tasks:
                offsets = sorted(map(repr, self.offsets(name)))
                if offsets == before:
                    return
                before = offsets
            time.sleep(0.5)
        raise Unavailable(f"{self} has not stopped it within {_PATIENCE} s. Import again once it has.")

    def _get(self, path: str, kind: type[Answer]) -> Answer:
        try:
            return msgspec.json.decode(self._call("GET", path).content, type=kind)
        except msgspec.DecodeError:
            raise ReservoirError(
                f"{self._url} does not answer GET {path} as Kafka Connect does. Check the URL."
            ) from None

    def _call(self, method: str, path: str) -> Any:
        try:
            for _ in range(20):
                if (answer := self._http.request(method, path)).status_code != 409:  # it is rebalancing
                    break
                time.sleep(0.5)
        except httpx2.HTTPError as error:
            raise Unavailable(f"Cannot reach {self}: {error}. Check the URL.") from None
        if not answer.is_success:
            remedy = " Put a user and password in the URL." if answer.status_code in (401, 403) else ""
            raise ReservoirError(f"{self} answered {method} {path} with HTTP {answer.status_code}.{remedy}")
        return answer


def _path(name: str, part: str) -> str:
    return f"/connectors/{quote(name, safe='').replace('.', '%2E')}/{part}"
