"""Requests to a registry, with the credentials and TLS settings of `[registry.client]`.

This uses `http.client` since every query that reads a tail pays for the import, and makes few calls.
"""

import base64
import http.client
import re
import ssl
from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from functools import cached_property
from pathlib import Path
from typing import TypeVar
from urllib.parse import SplitResult, unquote, urlsplit

import msgspec

from reservoir.errors import ReservoirError, Unavailable, suggestion

T = TypeVar("T")
MEDIA_TYPE = "application/vnd.schemaregistry.v1+json"
TIMEOUT = 5.0
_HEADER_OPTIONS = {
    "bearer.auth.token": ("Authorization", "Bearer "),
    "bearer.auth.logical.cluster": ("target-sr-cluster", ""),
    "bearer.auth.identity.pool.id": ("Confluent-Identity-Pool-Id", ""),
}
OPTIONS = (
    "basic.auth.user.info",
    "bearer.auth.credentials.source",
    *_HEADER_OPTIONS,
    "ssl.ca.location",
    "ssl.certificate.location",
    "ssl.key.location",
    "ssl.key.password",
    "timeout",
)


class Declined(ReservoirError):
    """The registry itself said no, with one of its error codes."""

    def __init__(self, where: str, code: int, reason: str) -> None:
        super().__init__(f"The registry at {where} refused the request with error {code}: {reason}")
        self.code = code
        self.reason = reason


class _Failure(msgspec.Struct):
    error_code: int
    message: str = ""


class _Reply(msgspec.Struct):
    where: str  # the registry's URL, less its credentials
    status: int
    body: bytes


class Connection:
    """Thread-safe: each call opens its own socket. It follows no redirect and uses no proxy."""

    def __init__(self, url: Callable[[], str], options: Mapping[str, object]) -> None:
        self._url = url
        self._options = {key: str(value) for key, value in options.items()}
        _check_options(self._options)
        self._timeout = float(self._options.get("timeout", TIMEOUT))

    def call(self, path: str, shape: type[T], body: object = None) -> T:
        """GET a path, or POST a body to it. Of several URLs, the first that is available answers."""
        *others, last = map(_split, re.split(r",\s*(?=https?://)", self._url()))
        for url in others:
            with suppress(Unavailable):
                return _understand(self._exchange(url, path, body), shape)
        return _understand(self._exchange(last, path, body), shape)

    def _exchange(self, url: SplitResult, path: str, body: object) -> _Reply:
        host, base = url.netloc.rpartition("@")[2], url.path.rstrip("/")
        where = f"{url.scheme}://{host}{base}"
        method, content = ("GET", None) if body is None else ("POST", msgspec.json.encode(body))
        try:
            with closing(self._open(url.scheme, host)) as link:
                link.request(method, base + path, content, self._headers(url))
                response = link.getresponse()
                return _Reply(where, response.status, response.read())
        except ssl.SSLCertVerificationError as error:
            raise ReservoirError(
                f"The certificate of the registry at {where} is not trusted: {error.verify_message}. "
                "Check `registry.url`, and `ssl.ca.location` in [registry.client]."
            ) from None
        except (OSError, http.client.HTTPException) as error:
            cause = str(error) if isinstance(error, OSError) else "its reply was not whole HTTP"
            raise Unavailable(
                f"The registry at {where} did not answer: {cause}. Check it with `reservoir doctor`."
            ) from None

    def _open(self, scheme: str, host: str) -> http.client.HTTPConnection:
        if scheme == "https":
            return http.client.HTTPSConnection(host, timeout=self._timeout, context=self._tls)
        return http.client.HTTPConnection(host, timeout=self._timeout)

    def _headers(self, url: SplitResult) -> dict[str, str]:
        headers = {"Accept": f"{MEDIA_TYPE}, application/json", "Content-Type": MEDIA_TYPE}
        in_url = url.username is not None and unquote(f"{url.username}:{url.password or ''}")
        if user_info := self._options.get("basic.auth.user.info", in_url):
            headers["Authorization"] = f"Basic {base64.b64encode(user_info.encode()).decode()}"
        for key, (header, prefix) in _HEADER_OPTIONS.items():
            if key in self._options:
                headers[header] = prefix + self._options[key]
        return headers

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        option = self._options.get
        blamed, authority = "ssl.ca.location", option("ssl.ca.location")
        try:
            if authority and Path(authority).is_dir():
                context = ssl.create_default_context(capath=authority)
            else:
                context = ssl.create_default_context(cafile=authority)
            if certificate := option(blamed := "ssl.certificate.location"):
                # With no password at all, OpenSSL would ask for one on the terminal.
                password = option("ssl.key.password", "")
                context.load_cert_chain(certificate, option("ssl.key.location"), password)
        except OSError as error:
            raise ReservoirError(
                f"Cannot load {option(blamed)}: {error}. Check `{blamed}` and the other `ssl.` keys "
                "in [registry.client]."
            ) from None
        return context


def _check_options(options: Mapping[str, str]) -> None:
    def require(holds: object, key: str, rule: str) -> None:
        if key in options and not holds:
            raise ReservoirError(f"`{key}` in [registry.client] {rule}")

    for key, value in options.items():
        hint = suggestion(key, OPTIONS) or f" Remove it. The supported keys are {', '.join(OPTIONS)}."
        require(key in OPTIONS, key, f"is not supported.{hint}")
        if key in _HEADER_OPTIONS:
            require(value.isascii() and value.isprintable(), key, "must be one line of ASCII text.")
        if key.startswith("ssl.key."):
            require("ssl.certificate.location" in options, key, "needs `ssl.certificate.location` too.")
    basic, source = "basic.auth.user.info", "bearer.auth.credentials.source"
    require(":" in options.get(basic, ""), basic, "must have the form `user:password`.")
    require("bearer.auth.token" not in options, basic, "cannot be used with `bearer.auth.token`. Keep one.")
    static = options.get(source) == "STATIC_TOKEN" and "bearer.auth.token" in options
    require(static, source, "can only be STATIC_TOKEN, with the token in `bearer.auth.token`.")
    seconds = options.get("timeout", "")
    positive = re.fullmatch(r"\d{1,6}(\.\d+)?", seconds) and float(seconds) > 0
    require(positive, "timeout", f"must be a number of seconds above zero, not {seconds}.")


def _split(url: str) -> SplitResult:
    with suppress(ValueError):
        parts = urlsplit(url.strip())
        # An `@` past the host means that a password ended the host early, and would be shown as a path.
        plain = re.fullmatch(r"[!-?A-~]+", parts.netloc.rpartition("@")[2] + parts.path)
        whole = parts.hostname and parts.hostname.encode("idna") and parts.port != 0
        if parts.scheme in ("http", "https") and plain and whole and not parts.query + parts.fragment:
            return parts
    raise ReservoirError(
        "`registry.url` is not a URL like http://registry:8081. If it holds a password, "
        "percent-encode that, or move it to `basic.auth.user.info` in [registry.client]."
    )


def _understand(reply: _Reply, shape: type[T]) -> T:
    said = f"The registry at {reply.where} answered with HTTP {reply.status}"
    if reply.status in (401, 403):
        raise ReservoirError(
            f"{said}: it does not accept our credentials for this. Check those in `registry.url`, "
            "or `basic.auth.user.info` or `bearer.auth.token` in [registry.client]."
        )
    failure = None
    with suppress(ValueError):
        if reply.status == 200:
            return msgspec.json.decode(reply.body, type=shape)
        failure = msgspec.json.decode(reply.body, type=_Failure)
    if reply.status >= 500 or reply.status in (408, 429):
        raise Unavailable(f"{said}. {failure.message if failure else 'Check it with `reservoir doctor`.'}")
    if failure and failure.error_code != 404:
        raise Declined(reply.where, failure.error_code, failure.message)
    raise ReservoirError(f"{said}, but not as a schema registry would. Check `registry.url`.")
