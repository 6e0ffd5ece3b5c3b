"""Where a search cluster is and how to sign in, whichever connector's keys say so."""

from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from reservoir.keys import BadKeys


@dataclass(frozen=True)
class Tls:
    truststore: Path | None = None
    truststore_password: str = field(default="", repr=False)
    keystore: Path | None = None
    keystore_password: str = field(default="", repr=False)
    checks_host: bool = True


@dataclass(frozen=True, repr=False)
class Server:
    urls: tuple[str, ...]  # nodes of one cluster; each may hold a user and password
    user: str
    password: str
    api_key: str
    tls: Tls
    timeout: float
    proxy: str | None = None
    compresses: bool = False


def check_urls(key: str, urls: tuple[str, ...]) -> None:
    if not urls or not all(map(_is_url, urls)):
        raise BadKeys({key: "must give an address such as `http://search:9200`."})


def _is_url(text: str) -> bool:
    try:
        url = urlsplit(text)
        return url.scheme in ("http", "https") and bool(url.hostname) and url.port != 0 and text.isprintable()
    except ValueError:
        return False
