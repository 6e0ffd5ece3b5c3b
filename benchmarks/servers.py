"""A real HDFS on free loopback ports, for benchmarks and tests. It dies with the process that started it."""

import os
import ssl
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self
from xml.etree import ElementTree

import httpx2

from reservoir.java import find_java
from reservoir_deploy.child import Child
from reservoir_deploy.jars import class_path
from reservoir_deploy.ports import LOOPBACK, listen, port_of

HADOOP_PINS = Path(__file__).with_name("hadoop.pins")
_NAME_NODE = "org.apache.hadoop.hdfs.server.namenode.NameNode"
_DATA_NODE = "org.apache.hadoop.hdfs.server.datanode.DataNode"
_NO_TRUST = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # or each plain request would load every root certificate
_JVM_FLAGS = (
    "-Xmx512m",
    "-XX:+UseSerialGC",
    "-XX:TieredStopAtLevel=1",
    "-XX:-UsePerfData",
    "-XX:+UnlockDiagnosticVMOptions",
    "-XX:-BytecodeVerificationRemote",
    "-Djava.net.preferIPv4Stack=true",
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
)


class Servers(ABC):
    """As a context manager, it starts its processes and returns once they serve."""

    def __init__(self, folder: Path) -> None:
        self.folder = Path(folder).absolute()
        self.folder.mkdir(parents=True, exist_ok=True)
        self.processes: dict[str, Child] = {}

    def __enter__(self) -> Self:
        try:
            self._start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        for name in list(self.processes):
            self._kill(name)

    @abstractmethod
    def _start(self) -> None: ...

    def _run(self, name: str, command: Sequence[str], env: Mapping[str, str] | None = None) -> None:
        self.processes[name] = Child(command, self.folder / f"{name}.log", cwd=self.folder, env=env)

    def _kill(self, name: str) -> None:
        if process := self.processes.pop(name, None):
            process.kill()

    def _wait_until(self, ready: Callable[[], object]) -> None:
        deadline = time.monotonic() + 120
        while True:
            try:
                if ready():
                    return
            except (httpx2.HTTPError, LookupError, ValueError):
                pass  # it is still starting
            for name, process in self.processes.items():
                if process.poll() is not None or time.monotonic() > deadline:
                    log = (self.folder / f"{name}.log").read_text(errors="replace")
                    raise RuntimeError(f"The {name} did not start:\n{log[-4000:]}")
            time.sleep(0.1)


class Hdfs(Servers):
    """One name node and one data node. `settings` are added to their `hdfs-site.xml`."""

    def __init__(self, folder: Path, settings: Mapping[str, str] | None = None) -> None:
        super().__init__(folder)
        self.port, self._web_port, data, data_web, data_ipc = free_ports(5)
        self.uri = f"hdfs://{LOOPBACK}:{self.port}"
        self.web_url = f"http://{LOOPBACK}:{self._web_port}"
        self.config_folder = self.folder / "config"
        self._settings = {
            "fs.defaultFS": self.uri,
            "hadoop.tmp.dir": str(self.folder / "state"),
            "dfs.namenode.http-address": f"{LOOPBACK}:{self._web_port}",
            "dfs.datanode.address": f"{LOOPBACK}:{data}",
            "dfs.datanode.http.address": f"{LOOPBACK}:{data_web}",
            "dfs.datanode.ipc.address": f"{LOOPBACK}:{data_ipc}",
            "dfs.datanode.hostname": LOOPBACK,
            "dfs.datanode.synconclose": "true",
            "dfs.replication": "1",
            "dfs.heartbeat.interval": "1",
            "dfs.namenode.safemode.extension": "0",
            "dfs.namenode.datanode.registration.ip-hostname-check": "false",
            "ipc.client.connect.retry.interval": "200",  # how soon the data node finds a new name node
            **(settings or {}),
        }

    def kill_namenode(self) -> None:
        """`kill -9`."""
        self._kill("namenode")

    def start_namenode(self) -> None:
        """Start it on the same port, and return when files can be written."""
        self._java("namenode", _NAME_NODE)
        self._wait_until(self._operational)

    def restart_namenode(self) -> None:
        self.kill_namenode()
        self.start_namenode()

    def metrics(self, name: str) -> Any:
        """One of the name node's JMX beans, such as `NameNodeActivity`."""
        return self.get("/jmx", qry=f"Hadoop:service=NameNode,name={name}")["beans"][0]

    def get(self, path: str, **query: str) -> Any:
        """The name node's answer over HTTP."""
        return httpx2.get(self.web_url + path, params=query, trust_env=False, verify=_NO_TRUST).json()

    def _start(self) -> None:
        config = self.config_folder
        for app in ("hdfs", "datanode", "static"):
            (config / "webapps" / app).mkdir(parents=True, exist_ok=True)
        site = ElementTree.Element("configuration")
        for name, value in self._settings.items():
            entry = ElementTree.SubElement(site, "property")
            ElementTree.SubElement(entry, "name").text = name
            ElementTree.SubElement(entry, "value").text = value
        for file in ("core-site.xml", "hdfs-site.xml"):
            ElementTree.ElementTree(site).write(config / file)
        (config / "hadoop-metrics2.properties").write_text("*.periodMillis=100\n")  # or they are 10 s old
        self._environment = {"CLASSPATH": os.pathsep.join(map(str, [config, *class_path(HADOOP_PINS)]))}
        self._command = [find_java().path, *_JVM_FLAGS, f"-Djava.io.tmpdir={self.folder}"]
        if not (self.folder / "state").exists():
            self._java("format", _NAME_NODE, "-format", "-nonInteractive")
            assert self.processes["format"].wait() == 0, (self.folder / "format.log").read_text()
            self._kill("format")
        self._java("datanode", _DATA_NODE)
        self.start_namenode()

    def _java(self, name: str, *arguments: str) -> None:
        self._run(name, [*self._command, *arguments], self._environment)

    def _block_reports(self) -> Any:
        return self.metrics("NameNodeActivity")["StorageBlockReportNumOps"]

    def _operational(self) -> object:
        state = self.metrics("FSNamesystemState")
        return state["FSState"] == "Operational" and state["CapacityRemaining"] and self._block_reports()


def free_ports(count: int) -> list[int]:
    listeners = [listen() for _ in range(count)]
    ports = [port_of(listener) for listener in listeners]
    for listener in listeners:
        listener.close()
    return ports
