"""The keys of the search source, which are those of `com.github.dariobalinzo.ElasticSourceConnector`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from reservoir.keys import BadKeys, Keys, Secret, key
from reservoir.search_cluster.server import Server, Tls, check_urls

_NONE = Secret()


@dataclass(frozen=True, kw_only=True)
class SourceSettings:
    es_host: str = key(doc="One cluster's nodes, as `a;b`.")
    es_port: int = key(9200, "Their port.", least=1)
    es_scheme: Literal["http", "https"] = key("http", "Whether to use TLS.")
    es_user: str = key("", "The user to sign in as.")
    es_password: Secret = key(_NONE, "That user's password.")
    es_api_key: Secret = key(_NONE, "An encoded API key.")
    es_timeout_ms: int = key(60_000, "How long the server may stay silent.", least=1)
    es_tls_truststore_location: Path | None = key(None, "The certificates to trust.")
    es_tls_truststore_password: Secret = key(_NONE, "The trust store's password.")
    es_tls_keystore_location: Path | None = key(None, "Our own key and certificate.")
    es_tls_keystore_password: Secret = key(_NONE, "The key store's password.")
    index_names: tuple[str, ...] = key((), "The indices, aliases and data streams to read.")
    index_prefix: str = key("", "Reads every index and data stream whose name starts so, later ones too.")
    topic_prefix: str = key("", "What comes before an index's name in its topic's, unless `topic` is set.")
    poll_interval_ms: int = key(5000, "How often to look for changes.")
    batch_max_rows: int = key(10_000, "The most documents in a request.", least=1)
    incrementing_field_name: str = key("", "What an offset imported from the original connector refers to.")
    incrementing_secondary_field_name: str = key("", "The same, for its second value.")
    filters_whitelist: str = key("", "The only fields to send, as `a;b.c`.")
    filters_blacklist: str = key("", "Fields to leave out.")
    filters_json_cast: str = key("", "Fields to send as JSON text.", names=("filters.json_cast",))
    fieldname_converter: Literal["avro", "nop"] = key(
        "avro", "With `avro`, names lose all but letters and digits.", names=("fieldname_converter",)
    )
    dates_as_timestamps: bool = key(False, "Whether fields mapped as `date` are sent as timestamps.")

    def __post_init__(self) -> None:
        check_urls("es.host", self.server.urls)
        if "/" in self.es_host:
            raise BadKeys({"es.host": "takes host names alone. Put the rest in `es.scheme` and `es.port`."})
        if not self.index_names and not self.index_prefix:
            raise BadKeys({"index.names": "is missing. Set it, or `index.prefix`."})

    @property
    def server(self) -> Server:
        return Server(
            tuple(f"{self.es_scheme}://{host}:{self.es_port}" for host in listed(self.es_host)),
            self.es_user,
            self.es_password,
            self.es_api_key,
            Tls(
                self.es_tls_truststore_location,
                self.es_tls_truststore_password,
                self.es_tls_keystore_location,
                self.es_tls_keystore_password,
            ),
            self.es_timeout_ms / 1000,
        )


def listed(text: str) -> list[str]:
    return [part.strip() for part in text.split(";") if part.strip()]


KEYS = Keys(
    SourceSettings,
    ignored=("connection.attempts", "connection.backoff.ms", "es.compatibility", "label", "task.max"),
    only={"mode": "incrementing|timestamp|timestamp+incrementing"},
)
