"""A broker and a registry of the harness's own, which faults may kill."""

from contextlib import ExitStack, contextmanager

from conftest import SharedBroker, kafka_section, write_project
from reservoir.errors import ReservoirError
from reservoir_deploy.child import Child
from support import cli_command, free_port, wait_until


class OwnRegistry:
    def __init__(self, folder, broker):
        settings = f"[registry]\nbuiltin = true\n[stack]\nregistry_port = {free_port()}\n"
        self._project = write_project(folder, kafka_section(broker.config) + settings)
        self._start()
        self.url = self._project.registry_url()

    def _start(self):
        root = self._project.root
        self._process = Child(cli_command(root, "up", "--only", "registry"), root / "log")
        wait_until(self._answers, timeout=120)

    def _answers(self):
        try:
            self._project.registry.subjects()
        except ReservoirError:
            return False
        return True

    def kill(self):
        """`kill -9` the registry with its supervisor, so that connections are refused."""
        self._process.kill()

    def restart(self):
        self.kill()
        self._start()


@contextmanager
def own_services(folder):
    with ExitStack() as stack:
        broker = SharedBroker(folder / "broker")
        stack.callback(broker.kill)
        registry = OwnRegistry(folder / "registry", broker)
        stack.callback(registry.kill)
        yield broker, registry
