"""Requests to a search cluster, with failures sorted into those that may pass and those that will not."""

import gzip
import ssl
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote, urlsplit

import httpx2
import msgspec

from reservoir.errors import ReservoirError, Unavailable
from reservoir.search_cluster.server import Server

_REMEDIES = {401: " Check the user and password.", 403: " Grant the user this, or lift the index's block."}


class Refused(ReservoirError):
    """The server understood the request and will not carry it out."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


def may_pass(status: int) -> bool:
    return status in (408, 429) or status >= 500


def reason_of(error: Any) -> str:
    """One line from the `error` of a reply, or of an item in it."""
    if not isinstance(error, dict):
        return str(error)[:500]
    inner = error.get("caused_by") or next(iter(error.get("root_cause", ())), error)
    said = dict.fromkeys(f"{one.get('type')}: {one.get('reason')}" for one in (error, inner))
    return "; ".join(said).replace("\n", " ")[:1000].rstrip(".")


def segment(name: str) -> str:
    return quote(name, safe="*")


class Client:
    """Threads may share one. A node that does not answer is passed over for the next."""

    def __init__(self, server: Server, root: Path) -> None:
        from reservoir.search_cluster.tls import tls_context

        given = [urlsplit(url) for url in server.urls]
        self.urls = [url._replace(netloc=url.netloc.rpartition("@")[2]).geturl().rstrip("/") for url in given]
        user = server.user or unquote(given[0].username or "")
        password = server.password or unquote(given[0].password or "")
        self._compresses, self._first = server.compresses, 0
        self._http = httpx2.Client(
            auth=(user, password) if user and not server.api_key else None,
            headers={
                "Content-Type": "application/json",
                "Accept-Encoding": "gzip" if server.compresses else "identity",
                **({"Authorization": f"ApiKey {server.api_key}"} if server.api_key else {}),
            },
            verify=tls_context(server.tls, root),
            timeout=server.timeout,
            proxy=server.proxy,
            trust_env=False,
        )

    def close(self) -> None:
        self._http.close()

    def call(self, method: str, path: str, body: Any = None, *, into: Any = Any, **query: str) -> Any:
        """The JSON reply, decoded as the type `into`. `body` is bytes, or a value to send as JSON."""
        content = body if body is None or isinstance(body, bytes) else msgspec.json.encode(body)
        url, response = self._send(method, path, content, query)
        what = f"{url} answered {method} {path} with {response.status_code}"
        try:
            if response.is_success:
                return msgspec.json.decode(response.content or b"{}", type=into)
            cause = reason_of(msgspec.json.decode(response.content)["error"])
        except (msgspec.DecodeError, LookupError, TypeError):
            if response.is_success:
                raise ReservoirError(f"{what}, but not as a search server does. Check the address.") from None
            cause = response.reason_phrase
        message = f"{what}: {cause}.{_REMEDIES.get(response.status_code, '')}"
        raise (
            Unavailable(message) if may_pass(response.status_code) else Refused(message, response.status_code)
        )

    def create_index(self, index: str, body: Any) -> None:
        """Unless it exists. A user who may not create it may still be allowed to write to it."""
        try:
            self.call("HEAD", f"/{segment(index)}")
        except Refused as absent:
            if absent.status not in (403, 404):
                raise
            try:
                self.call("PUT", f"/{segment(index)}", body)
            except Refused as error:
                if error.status != 403 and "resource_already_exists" not in str(error):
                    raise

    def _send(
        self, method: str, path: str, content: bytes | None, query: dict[str, str]
    ) -> tuple[str, httpx2.Response]:
        headers = {}
        if content and self._compresses:
            content, headers = gzip.compress(content, 1), {"Content-Encoding": "gzip"}
        failures, first = [], self._first
        for number in [*range(first, len(self.urls)), *range(first)]:
            url, self._first = self.urls[number], number
            try:
                return url, self._http.request(
                    method, url + path, content=content, params=query, headers=headers
                )
            except httpx2.TimeoutException:
                failures.append(f"{url} did not answer within {self._http.timeout.read:g} s")
            except (httpx2.TransportError, ssl.SSLError) as error:
                failures.append(f"{url} cannot be reached ({error})")
        raise Unavailable(f"The search server at {', and '.join(failures)}.")
