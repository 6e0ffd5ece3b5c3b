"""Runs the services of the resolved `docker-compose.yml` as processes on loopback.

Commands, settings, configs, health checks and the order of start are the file's. Only addresses and paths change.
"""

import os
import re
import shutil
import socket
import subprocess
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from graphlib import TopologicalSorter
from pathlib import Path

from compose_images import stand_in
from deploy_files import ports_of
from reservoir_deploy.child import Child
from reservoir_deploy.ports import LOOPBACK

_PATH = r"(?<![\w.*])/(?:project|secrets|hdfs|home|opt|var|etc|run|tmp|usr)(?=[/\s:]|$)"
_PATIENCE = 280


class Container:
    def __init__(self, stack, name, label):
        self.stack, self.name, self.label = stack, name, label
        self.service = service = stack.services[name]
        self.root, self.log = stack.folder / label, stack.folder / f"{label}.log"
        self.process = None
        self._ports = dict(stack.ports)
        variables = service.get("environment", {})
        if health := variables.get("RESERVOIR_STACK_HEALTH_PORT"):
            self._ports[health] = stack.reserve_port()
        self._mount()
        variables = {
            key: LOOPBACK if key.endswith("_HOST") and value in stack.services else self.translate(value)
            for key, value in variables.items()
        }
        self.image = stand_in(service["image"])(self.root, variables)
        self.environment = variables | self.image.environment
        self.cwd = self.root / service.get("working_dir", self.image.working_dir).lstrip("/")
        self.cwd.mkdir(parents=True, exist_ok=True)

    def _mount(self):
        def place(target):
            (path := self.root / target.lstrip("/")).parent.mkdir(parents=True, exist_ok=True)
            return path

        place("/tmp").mkdir()
        for mount in self.service.get("volumes", []):
            place(mount["target"]).symlink_to(self.stack.volume(mount["source"]))
        for mount in self.service.get("configs", []):
            place(mount["target"]).write_text(self.translate(self.stack.configs[mount["source"]]["content"]))

    def translate(self, text):
        """Paths move below this container's root, and addresses to loopback if it could reach them."""

        def change(found):
            if found["path"]:
                return f"{self.root}{found['path']}"
            if host := found["host"]:
                other = self.stack.services[host]
                assert found["at"] in ports_of(other), f"{host} does not listen on {found['at']}"
                assert other["networks"].keys() & self.service["networks"], f"{self.name} cannot reach {host}"
                return f"{LOOPBACK}{found['sign']}{self._ports[found['at']]}"
            return self._ports.get(found[0], LOOPBACK)

        hosts, ports = "|".join(self.stack.services), "|".join(self._ports)
        address = rf"(?<![\w-])(?P<host>{hosts})(?P<sign>[:/])(?P<at>\d+)"
        return re.sub(rf"(?P<path>{_PATH})|{address}|\b(?:{ports}|0\.0\.0\.0)\b", change, text)

    def start(self):
        words = [*(self.service.get("entrypoint") or []), *(self.service.get("command") or [])]
        command = [*self.image.entrypoint, *map(self.translate, words)]
        self.process = Child(command, self.log, cwd=self.cwd, env=self.environment)

    def run(self, *command, stdin=b""):
        """As `docker compose exec` does."""
        environment = {**os.environ, **self.environment}
        return subprocess.run(
            command, cwd=self.cwd, env=environment, input=stdin, capture_output=True, check=False
        )

    def output(self, *command, stdin=b""):
        done = self.run(*command, stdin=stdin)
        assert done.returncode == 0, done.stderr.decode()
        return done.stdout.decode()

    def is_healthy(self):
        kind, *words = map(self.translate, self.service["healthcheck"]["test"])
        return self.run(*(["sh", "-c"] if kind == "CMD-SHELL" else []), *words).returncode == 0

    def await_ready(self):
        """Until it is healthy or, if it runs once, has succeeded."""
        deadline, runs_once = time.monotonic() + _PATIENCE, self.service["restart"] == "no"
        while (status := self.process.wait(0.5)) is None:
            assert time.monotonic() < deadline and not self.stack.has_failed, self.last_words()
            with self.stack.probing:  # so that the checks do not starve the starts
                if not runs_once and self.is_healthy():
                    return
        assert runs_once and status == 0, self.last_words()

    def last_words(self):
        return f"{self.label}:\n{self.log.read_text(errors='replace')[-4000:]}"

    def ask_to_stop(self):
        if self.process.poll() is None:
            os.kill(self.process.pid, self.image.stop_signal)


class Stack:
    """As a context manager, it leaves no process and no file behind."""

    def __init__(self, compose):
        self.services, self.configs = compose["services"], compose["configs"]
        self.folder = Path(tempfile.mkdtemp(prefix="compose-"))  # other users cannot enter pytest's folders
        self.folder.chmod(0o711)
        self.containers, self._reserved = {}, []
        self.ports = {port: self.reserve_port() for each in self.services.values() for port in ports_of(each)}
        self.probing, self.has_failed = threading.Lock(), False
        self._needs = {
            name: service.get("depends_on", {}).keys() & self.services
            for name, service in self.services.items()
        }

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if database := self.containers.get("postgres"):  # only the server can end its sessions cleanly
            database.ask_to_stop()
            database.process.wait(30)
        for container in self.containers.values():
            container.process.kill()
        for reserved in self._reserved:
            reserved.close()
        shutil.rmtree(self.folder)

    def __getitem__(self, label):
        return self.containers[label]

    def reserve_port(self):
        """Bound but not listening, so that its server can take it and no search for a free port finds it."""
        self._reserved.append(reserved := socket.socket())
        reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reserved.bind((LOOPBACK, 0))
        return str(reserved.getsockname()[1])

    def volume(self, name):
        (folder := self.folder / "volumes" / name).mkdir(parents=True, exist_ok=True)
        return folder

    def published(self, name):
        """Where the host reaches a service."""
        (port,) = self.services[name]["ports"]
        return f"{port['host_ip']}:{self.ports[str(port['target'])]}"

    def rows(self, sql, *options):
        """As lines of CSV; none if the query fails."""
        done = self["console"].run("reservoir", "query", sql, "--format", "csv", *options)
        return done.stdout.decode().splitlines()[1:]

    def up(self, **copies):
        """As `docker compose up --wait --scale NAME=COPIES` does."""

        def bring_up(name, earlier):
            try:
                for each in earlier:
                    each.result()
                labels = [name, *(f"{name}-{number}" for number in range(2, copies.get(name, 1) + 1))]
                for label in labels:
                    container = self.containers.get(label) or Container(self, name, label)
                    if not container.process or container.process.poll() is not None:
                        container.start()
                    self.containers[label] = container
                for label in labels:
                    self[label].await_ready()
            except BaseException as error:
                failures.append(error)
                self.has_failed = True
                raise

        failures, started = [], {}
        with ThreadPoolExecutor(len(self.services)) as pool:
            for name in TopologicalSorter(self._needs).static_order():
                started[name] = pool.submit(bring_up, name, [started[each] for each in self._needs[name]])
        if failures:
            raise failures[0]

    def stop(self):
        """As `docker compose stop` does. Returns each exit status, or None where the grace period ran out."""
        order = TopologicalSorter(
            {name: [other for other, needs in self._needs.items() if name in needs] for name in self.services}
        )
        order.prepare()
        statuses = {}
        while names := order.get_ready():
            stopping = [each for each in self.containers.values() if each.name in names]
            for container in stopping:
                container.ask_to_stop()
            for container in stopping:
                statuses[container.label] = container.process.wait(
                    _seconds(container.service["stop_grace_period"])
                )
                container.process.kill()
            order.done(*names)
        return statuses


def _seconds(duration):
    return sum(int(count) * {"m": 60, "s": 1}[unit] for count, unit in re.findall(r"(\d+)([ms])", duration))
