"""Real servers, started once for the whole run. They die with pytest, even if it is killed."""

import gc
import json
import os
import zlib
from itertools import groupby
from pathlib import Path

import pytest
from benchmarks.databases import MariaDb, Postgres
from benchmarks.search_servers import Elasticsearch, OpenSearch
from benchmarks.servers import Hdfs

from reservoir_deploy.broker import Broker
from reservoir_deploy.scaffold import init_project
from reservoir_deploy.stack import running
from servers import S3
from store_support import store_section
from support import free_port, missing, unique, wait_until

os.environ["AWS_EC2_METADATA_DISABLED"] = "true"  # no test, nor its children, asks a cloud for credentials
os.environ["RESERVOIR_IMP_SEMANTIC"] = "false"  # the neural model is slow: only its own tests load it
os.environ["JAVA_TOOL_OPTIONS"] = (  # the servers are short-lived
    "-XX:TieredStopAtLevel=1 -XX:+UnlockDiagnosticVMOptions -XX:-BytecodeVerificationRemote"
)
gc.set_threshold(20_000, 10, 10)
_HOMES = {"hdfs": 0, "s3": 0, "elasticsearch": 1, "opensearch": 1, "mariadb": 1, "browser": 2, "site": 2}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests of one process share its servers, so each file always meets the same neighbours in the same order.

    The files that need a costly server go to one process, and so it starts once.
    """
    processes = int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", "1"))
    for file, grouped in groupby(items, lambda item: item.nodeid.partition("::")[0]):
        tests = list(grouped)
        homes = [_HOMES[name] for test in tests for name in _names(test) if name in _HOMES]
        group = min(homes, default=zlib.crc32(file.encode(), 211))  # this start evens out the rest
        for test in tests:
            test.add_marker(pytest.mark.xdist_group(str(group % processes)))
    gc.freeze()


def _names(test):
    """Of its fixtures, including those that a parameter chooses."""
    values = test.callspec.params.values() if hasattr(test, "callspec") else ()
    return [*test.fixturenames, *(value for value in values if isinstance(value, str))]


class SharedBroker:
    def __init__(self, folder):
        self._broker = Broker(init_project(folder))
        self._start(free_port())
        self.config = self._broker.client_config()

    def _start(self, port):
        self._process = self._broker.start(port)
        wait_until(lambda: self._broker.answers() or self._process.poll() is not None, timeout=120)
        assert self._process.poll() is None, self._broker.log.read_text()

    def kill(self):
        self._process.kill()

    def restart(self):
        """`kill -9` the broker, start it on the same port, and return when it answers."""
        self.kill()
        self._start(self._broker.port)


def write_project(root, toml):
    root.mkdir(parents=True, exist_ok=True)
    (root / "reservoir.toml").write_text(f'[project]\nname = "{unique("test")}"\n{toml}\n{store_section()}')
    return init_project(root)


def kafka_section(config):
    keys = "".join(f"{key.replace('.', '_')} = {json.dumps(value)}\n" for key, value in config.items())
    return f"[kafka]\n{keys}"


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    """One Kafka. `.config` is a client's configuration; `.restart()` kills it and starts it again."""
    shared = SharedBroker(tmp_path_factory.mktemp("broker"))
    yield shared
    shared.kill()


@pytest.fixture(scope="session")
def registry_url(broker, tmp_path_factory):
    """The URL, credentials included, of one built-in registry on `broker`."""
    toml = f"{kafka_section(broker.config)}[registry]\nbuiltin = true\n[stack]\nregistry_port = 0\n"
    project = write_project(tmp_path_factory.mktemp("registry"), toml)
    with running(project, only=["registry"]):
        yield project.registry_url()


@pytest.fixture(scope="session")
def hdfs(tmp_path_factory):
    """One name node and one data node, at `.uri`."""
    with Hdfs(tmp_path_factory.mktemp("hdfs")) as servers:
        yield servers


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    """One S3 server. `.options` reach the bucket at `.uri`."""
    with S3(tmp_path_factory.mktemp("s3")) as server:
        yield server


@pytest.fixture(scope="session")
def postgres():
    """One PostgreSQL, ready for logical replication. `.new_database()` gives an empty database."""
    if not Postgres.installed():
        missing("PostgreSQL")
    with Postgres() as server:
        yield server


@pytest.fixture(scope="session")
def mariadb():
    """One MariaDB. `.new_database()` gives an empty database."""
    if not MariaDb.installed():
        missing("MariaDB")
    with MariaDb() as server:
        yield server


@pytest.fixture(scope="session")
def elasticsearch(tmp_path_factory):
    """One Elasticsearch at `.url`, which wants the user and password in `.auth`."""
    with Elasticsearch(tmp_path_factory.mktemp("elasticsearch")) as server:
        yield server


@pytest.fixture(scope="session")
def opensearch(tmp_path_factory):
    """One OpenSearch at `.url`."""
    if not OpenSearch.installed():
        missing(f"OpenSearch (in {OpenSearch.prefix})")
    with OpenSearch(tmp_path_factory.mktemp("opensearch")) as server:
        yield server


@pytest.fixture(params=["elasticsearch", "opensearch"])
def search(request):
    """Each of the two search servers in turn."""
    return request.getfixturevalue(request.param)


@pytest.fixture
def make_project(broker, registry_url, tmp_path):
    """Makes projects to which `broker` and `registry_url` are an outside cluster.

    `extra_toml` follows the keys of `[kafka]`, so it may begin with more of them, such as `read_only`.
    """

    def make(extra_toml=""):
        toml = f'[registry]\nurl = "{registry_url}"\n{kafka_section(broker.config)}{extra_toml}\n'
        return write_project(tmp_path / unique("project"), toml)

    return make


@pytest.fixture
def offline_project(tmp_path):
    """A project with default settings, whose stack is not running."""
    return write_project(tmp_path / "offline", "")


@pytest.fixture(scope="session")
def test_data():
    folder = os.environ.get("RESERVOIR_TEST_DATA")
    if not folder or not Path(folder).is_dir():
        missing("The folder of public test data named by RESERVOIR_TEST_DATA")
    return Path(folder)
