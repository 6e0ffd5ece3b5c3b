"""A real Elasticsearch and a real OpenSearch on free loopback ports. They die with the process that started them."""

import os
import secrets
import shutil
import tempfile
import zipfile
from abc import abstractmethod
from pathlib import Path
from typing import Any

import httpx2
import platformdirs

from benchmarks.databases import unprivileged
from benchmarks.servers import Servers, free_ports
from reservoir.java import find_java
from reservoir_deploy.jars import class_path
from reservoir_deploy.ports import LOOPBACK

_JVM_FLAGS = (
    "-XX:TieredStopAtLevel=1 -XX:-UsePerfData -XX:+UnlockDiagnosticVMOptions -XX:-BytecodeVerificationRemote"
)
_SERVER_FLAGS = f"{_JVM_FLAGS} -Xms512m -Xmx512m -XX:-AlwaysPreTouch -XX:-UseG1GC -XX:+UseSerialGC"
_UNUSED_MODULES = shutil.ignore_patterns("ingest-geoip", "ingest-user-agent", "transport-grpc", "*.jmod")


class SearchServer(Servers):
    """One node at `url`. It wants the user and password in `auth`, unless that is None."""

    name = ""
    auth: tuple[str, str] | None = None
    flags = _SERVER_FLAGS  # for a quick start, not for speed

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self.port, self._transport_port = free_ports(2)
        self.url = f"http://{LOOPBACK}:{self.port}"
        self.http = httpx2.Client(base_url=self.url, auth=self.auth, trust_env=False, timeout=120)
        # Neither server runs as root, and no other user can enter root's cache or pytest's folders.
        self._private = Path(tempfile.mkdtemp(prefix=f"{self.name}-"))
        self._home = self._private / "home"

    def __exit__(self, *_: object) -> None:
        super().__exit__()
        self.http.close()
        shutil.rmtree(self._private)

    def call(self, method: str, path: str, body: Any = None) -> Any:
        """The JSON answer to a request that must succeed."""
        response = self.http.request(method, path, json=body)
        assert response.is_success, response.text
        return response.json()

    def documents(self, index: str) -> dict[str, Any]:
        """All that an index holds, by id."""
        self.call("POST", f"/{index}/_refresh")
        hits = self.call("POST", f"/{index}/_search", {"size": 10_000})["hits"]["hits"]
        return {hit["_id"]: hit["_source"] for hit in hits}

    @abstractmethod
    def _install(self) -> dict[str, str]:
        """Put the server in `_home`, and return its environment."""

    def _start(self) -> None:
        environment = self._install()
        for name in ("data", "logs", "tmp", "plugins"):
            (self._home / name).mkdir(exist_ok=True)
        if os.geteuid() == 0:
            for folder, _, _ in os.walk(self._private):
                shutil.chown(folder, "nobody")
        settings = {
            "discovery.type": "single-node",
            "network.host": LOOPBACK,
            "http.port": self.port,
            "transport.port": self._transport_port,
            "cluster.routing.allocation.disk.threshold_enabled": "false",
        }
        command = [f"{self._home}/bin/{self.name}", *(f"-E{key}={value}" for key, value in settings.items())]
        self._run(self.name, unprivileged(["env", "-C", str(self._home), *command]), environment)
        self._wait_until(lambda: self.http.get("/_cluster/health").is_success)


class Elasticsearch(SearchServer):
    """Elastic's minimal build: it has no `GET /`, analysers, scripts or data streams.

    The user `writer`, with the same password, may only write to existing indices named `t_*`.
    """

    name = "elasticsearch"
    pins = Path(__file__).with_name("elasticsearch.pins")
    auth: tuple[str, str] = ("tester", secrets.token_hex(12))

    def _install(self) -> dict[str, str]:
        (archive,) = class_path(self.pins)
        with zipfile.ZipFile(archive) as packed:
            packed.extractall(self._private)
        next(self._private.iterdir()).rename(self._home)
        (self._home / "bin" / self.name).chmod(0o755)
        (self._home / "bin" / "elasticsearch-cli").chmod(0o755)
        config = self._home / "config"
        user, password = self.auth
        (config / "users").write_text(f"{user}:{password}\nwriter:{password}")
        (config / "users_roles").write_text(f"superuser:{user}\nwriting:writer")
        (config / "roles.yml").write_text("writing:\n  indices: [{names: ['t_*'], privileges: [write]}]")
        (config / "elasticsearch.yml").write_text("xpack.security.enabled: true\n")
        return {
            "ES_JAVA_HOME": str(Path(find_java().path).resolve().parents[1]),
            "CLI_JAVA_OPTS": _JVM_FLAGS,
            "ES_JAVA_OPTS": self.flags,
            "ES_TMPDIR": str(self._home / "tmp"),
        }


class OpenSearch(SearchServer):
    """conda-forge's build, from the environment that `.ci/run` makes. It has no kNN and no passwords."""

    name = "opensearch"
    prefix = platformdirs.user_cache_path("reservoir-ci") / "opensearch"

    @classmethod
    def installed(cls) -> bool:
        return (cls.prefix / "libexec" / "opensearch").is_dir()

    def _install(self) -> dict[str, str]:
        shutil.copytree(self.prefix / "libexec" / "opensearch", self._home, ignore=_UNUSED_MODULES)
        java = self._private / "lib" / "jvm"
        shutil.copytree(
            self.prefix / "lib" / "jvm", java, ignore=_UNUSED_MODULES, ignore_dangling_symlinks=True
        )
        for file in (self._home / "config").rglob("*"):
            file.chmod(0o755)
        return {
            "OPENSEARCH_JAVA_HOME": str(java),
            "OPENSEARCH_JAVA_OPTS": self.flags,
            "OPENSEARCH_TMPDIR": str(self._home / "tmp"),
        }
