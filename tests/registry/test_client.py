import base64
import json
import socket
import ssl
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer

import fastavro
import pytest

from certificates import write_certificate
from registry_support import field, record, reference
from reservoir.errors import ReservoirError, StackStopped, Unavailable
from reservoir.registry.client import IncompatibleSchema, Registered, Registry


def client(url, options=None, read_only=False):
    return Registry(lambda: url, options or {}, read_only)


class Scripted(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.heard.append((self.path, self.headers))
        status, body = self.server.replies.pop(0)
        self.send_response(status)
        self.end_headers()
        self.wfile.write((body if isinstance(body, str) else json.dumps(body)).encode())


@pytest.fixture
def other():
    """Stands for someone else's registry or proxy, and gives the `replies` in turn."""
    with HTTPServer(("127.0.0.1", 0), Scripted) as server:
        server.replies, server.heard = [], []
        server.host = f"127.0.0.1:{server.server_port}"
        server.url = f"http://user:hunter2@{server.host}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def dead():
    """A socket of our own that refuses connections until told to listen, and never answers."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held, f"http://user:hunter2@127.0.0.1:{held.getsockname()[1]}"


def test_a_registered_schema_is_found_by_id_and_subject(registry_url, subject):
    registry, definition = client(registry_url), record(field("größe"), doc=subject)
    assert registry.latest(subject) is None

    with ThreadPoolExecutor(4) as pool:
        [schema_id] = set(pool.map(lambda _: registry.register(f"{subject}/ä", definition), range(4)))

    assert registry.schema(schema_id) == Registered(schema_id, "AVRO", definition)
    assert client(registry_url).latest(f"{subject}/ä") == registry.schema(schema_id)
    assert f"{subject}/ä" in registry.subjects()
    assert registry.schema(2**31 - 1) is registry.schema(2**32 - 1) is None


def test_references_are_inlined_even_when_soft_deleted(api, subject):
    api.register(f"{subject}-leaf", record(field("n"), name="lib.Leaf"))
    leaf = [reference("lib.Leaf", f"{subject}-leaf")]
    api.register(f"{subject}-twig", record(field("leaf", "Leaf"), name="lib.Twig"), references=leaf)
    tree = record(field("twig", "lib.Twig"), field("leaf", "lib.Leaf"), name="Tree")
    schema_id = api.register(subject, tree, references=[reference("lib.Twig", f"{subject}-twig")])
    for suffix in ("", "-twig", "-leaf"):
        api.delete(f"/subjects/{subject}{suffix}").raise_for_status()

    definition = client(api.url).schema(schema_id).definition

    assert fastavro.validate({"twig": {"leaf": {"n": 1}}, "leaf": {"n": 2}}, definition)


def test_an_incompatible_schema_gets_the_reason_and_the_remedy(registry_url, subject):
    client(registry_url).register(subject, record(field("a")))
    with pytest.raises(IncompatibleSchema, match=f"field R.b has no default.*PUT /config/{subject}"):
        client(registry_url).register(subject, record(field("b")))


def test_a_read_only_project_registers_nothing(registry_url, subject):
    with pytest.raises(ReservoirError, match=r"kafka\.read_only"):
        client(registry_url, read_only=True).register(subject, "int")
    assert client(registry_url).latest(subject) is None


def test_a_stopped_stack_says_so(offline_project):
    with pytest.raises(StackStopped):
        offline_project.registry.schema(1)


def test_found_schemas_are_cached_and_unknown_ids_are_not(other):
    other.replies = [
        (404, {"error_code": 40403}),
        (200, {"schemaType": "PROTOBUF", "schema": "message M {}"}),
    ]
    registry = client(other.url)

    assert [registry.schema(7) for _ in range(3)] == [None, *[Registered(7, "PROTOBUF", "message M {}")] * 2]


@pytest.mark.parametrize(
    ("status", "body", "kind", "advice"),
    [
        (404, "<html>hunter2</html>", ReservoirError, "registry.url"),
        (404, {"error_code": 404, "message": "Not Found"}, ReservoirError, "registry.url"),
        (200, "<html>Sign in</html>", ReservoirError, "registry.url"),
        (302, "", ReservoirError, "registry.url"),
        (200, {"schema": "{"}, ReservoirError, "not valid Avro"),
        (401, {"error_code": 401, "message": "hunter2 is wrong"}, ReservoirError, "basic.auth.user.info"),
        (403, {"error_code": 40403}, ReservoirError, "basic.auth.user.info"),
        (429, "", Unavailable, "429"),
        (502, "<html></html>", Unavailable, "502"),
        (500, {"error_code": 50001, "message": "Store failed"}, Unavailable, "Store failed"),
    ],
)
def test_no_other_answer_means_that_an_id_is_unknown(other, status, body, kind, advice):
    other.replies = [(status, body)]
    with pytest.raises(ReservoirError, match=advice) as raised:
        client(other.url).schema(1)
    assert raised.type is kind
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize("state", ["down", "silent"])
def test_a_registry_that_does_not_answer_is_unavailable(dead, state):
    held, url = dead
    if state == "silent":
        held.listen()
    with pytest.raises(Unavailable, match=r"at http://127\.0\.0\.1:\d+ did not answer"):
        client(url, {"timeout": 0.1}).schema(1)


def test_of_several_urls_the_first_available_one_answers(dead, other):
    other.replies = [(200, ["s"])]
    assert client(f"{dead[1]}, {other.url}/prefix/").subjects() == ["s"]
    assert other.heard[0][0] == "/prefix/subjects"


@pytest.mark.parametrize(
    ("user", "options", "sent"),
    [
        ("u:p%40%2F,x@", {}, f"Basic {base64.b64encode(b'u:p@/,x').decode()}"),
        ("", {"basic.auth.user.info": "u:p:%40"}, f"Basic {base64.b64encode(b'u:p:%40').decode()}"),
        ("", {"bearer.auth.credentials.source": "STATIC_TOKEN", "bearer.auth.token": "t"}, "Bearer t"),
        ("", {}, None),
    ],
)
def test_credentials_are_sent_as_configured(other, user, options, sent):
    other.replies = [(200, [])]
    client(f"http://{user}{other.host}", options).subjects()
    assert other.heard[0][1]["Authorization"] == sent


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("max.retries", 3),
        ("basic.auth.user.info", "hunter2"),
        ("bearer.auth.token", "hunter2\n"),
        ("bearer.auth.credentials.source", "OAUTHBEARER"),
        ("ssl.key.password", "hunter2"),
        ("timeout", "soon"),
    ],
)
def test_an_option_that_cannot_be_honoured_is_refused_by_name(key, value):
    with pytest.raises(ReservoirError, match=f"`{key}` in") as raised:
        client("", {key: value})
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize("url", ["{}", "ftp://{}", "http://{}/hunter2@", "http://{}#hunter2@", "http://{}x"])
def test_a_malformed_url_is_refused_without_being_shown(other, url):
    with pytest.raises(ReservoirError, match="is not a URL") as raised:
        client(url.format(other.host)).subjects()
    assert "hunter2" not in str(raised.value)


def test_tls_checks_the_server_and_presents_our_certificate(other, tmp_path):
    write_certificate(pem := tmp_path / "both.pem")
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=pem)
    context.load_cert_chain(pem)
    context.verify_mode = ssl.CERT_REQUIRED
    other.socket = context.wrap_socket(other.socket, server_side=True)
    other.replies, url = [(200, ["s"])], f"https://{other.host}"

    with pytest.raises(ReservoirError, match="not trusted"):
        client(url).subjects()
    with pytest.raises(ReservoirError, match=r"Cannot load .*absent"):
        client(url, {"ssl.ca.location": tmp_path / "absent"}).subjects()
    assert client(url, {"ssl.ca.location": pem, "ssl.certificate.location": pem}).subjects() == ["s"]


def test_importing_the_client_or_the_role_loads_no_heavy_library():
    script = "import sys, reservoir.registry.client, reservoir.registry.role; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"confluent_kafka", "fastapi", "httpx2", "avro", "fastavro"} & set(loaded)
