import ssl
from contextlib import closing
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import BestAvailableEncryption, Encoding, pkcs12

from reservoir.errors import ReservoirError, Unavailable
from reservoir.keys import BadKeys
from reservoir.search_cluster.client import Client
from reservoir_connectors.configs import read_config
from reservoir_connectors.elasticsearch.sink import SearchSink
from reservoir_connectors.elasticsearch.source import SearchSource
from stores_support import ROOT, http_server, undocumented

URL = {"connection.url": "http://search.example:9200"}


@pytest.mark.parametrize(
    ("keys", "index"),
    [
        ({}, "shop.orders"),
        ({"topic.index.map": "a:b, Shop.Orders : all"}, "all"),
        ({"data.stream.type": "LOGS", "data.stream.dataset": "web"}, "logs-web-shop.orders"),
        ({"data.stream.enabled": "true", "data.stream.prefix": "p"}, "p-shop.orders"),
    ],
)
def test_a_topic_has_its_index(keys, index):
    assert SearchSink.parse(URL | keys).index("Shop.Orders") == index


@pytest.mark.parametrize(
    "keys",
    [
        {"connection.url": "search:9200"},
        {"topic.to.external.resource.mapping": "orders"},
        {"data.stream.dataset": "web"},
        {"write.method": "upsert", "data.stream.enabled": "true"},
        {"kerberos.keytab.path": "a.keytab"},
    ],
)
def test_a_bad_key_is_named(keys):
    with pytest.raises(BadKeys) as raised:
        SearchSink.parse(URL | keys)
    assert list(raised.value.faults) == list(keys)[:1]


def test_the_page_has_every_key_and_the_examples_are_valid(monkeypatch):
    monkeypatch.setenv("SEARCH_PASSWORD", "secret")
    examples = sorted((ROOT / "examples" / "connectors").glob("search-*"))

    assert undocumented("search.md", SearchSink.KEYS) == undocumented("search.md", SearchSource.KEYS) == []
    assert [read_config(path).connector_type for path in examples] == [SearchSink, SearchSource]


@pytest.fixture
def ask(tmp_path):
    """Asks a server that wants a client certificate. The same one, for 127.0.0.1, is in `id.pem` and `id.p12`."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name, day = x509.Name.from_rfc4514_string("CN=test"), timedelta(1)
    draft = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    hosts = x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))])
    certificate, locked = (
        draft.add_extension(hosts, False).sign(key, hashes.SHA256()),
        BestAvailableEncryption(b"pw"),
    )
    private = key.private_bytes(Encoding.PEM, serialization.PrivateFormat.PKCS8, locked)
    (tmp_path / "id.pem").write_bytes(certificate.public_bytes(Encoding.PEM) + private)
    (tmp_path / "id.p12").write_bytes(
        pkcs12.serialize_key_and_certificates(b"id", key, certificate, None, locked)
    )
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=tmp_path / "id.pem")
    tls.load_cert_chain(tmp_path / "id.pem", password="pw")
    tls.verify_mode = ssl.CERT_REQUIRED

    def call(store, password="pw", kinds=("truststore", "keystore")):
        parts = {"location": store, "password": password}
        keys = {f"elastic.https.ssl.{kind}.{part}": value for kind in kinds for part, value in parts.items()}
        settings = SearchSink.parse({"connection.url": f"https://127.0.0.1:{port}", **keys})
        with closing(Client(settings.server, tmp_path)) as client:
            return client.call("GET", "/")

    with http_server(lambda *_: (200, b"true"), tls) as port:
        yield call


@pytest.mark.parametrize("store", ["id.pem", "id.p12"])
def test_stores_give_trust_and_an_identity(ask, store):
    assert ask(store) is True
    with pytest.raises(Unavailable, match=r"(?i)certificate"):
        ask(store, kinds=["keystore"])
    with pytest.raises(ReservoirError, match=f"Cannot use the TLS store .*{store}"):
        ask(store, password="wrong")
