"""Copies of roles, as `reservoir run` starts them."""

import contextlib
import os
import signal
import subprocess
import urllib.error
import urllib.request

import psutil

from reservoir_deploy.status import read_status
from support import FREE_PORTS, cli_command, missing, unique, wait_until

_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def as_first_process():
    """Put before a command, this makes it pid 1 of a namespace, as in a container."""
    # Root keeps the machine's users, since it starts a sandbox as another.
    users = ["--user", "--map-current-user"] if os.geteuid() else []
    prefix = ["unshare", *users, "--pid", "--mount-proc", "--kill-child"]
    if subprocess.run(["sh", "-c", '"$@" true', "sh", *prefix], capture_output=True).returncode:
        missing("`unshare`, with user namespaces")
    return prefix


def probe(address, path):
    try:
        with _DIRECT.open(f"http://{address}{path}", timeout=60) as answer:
            return answer.status
    except urllib.error.HTTPError as refusal:
        return refusal.code


class Copy:
    def __init__(self, project, role, prefix, variables):
        self.project, self.role, self._is_wrapped = project, role, bool(prefix)
        self._log = project.root / f"{unique(role)}.log"
        self._before = {each.health for each in read_status(project.state).roles}
        own = {**FREE_PORTS, "RESERVOIR_STACK_HEALTH_PORT": "0"}
        own |= {f"RESERVOIR_STACK_{key.upper()}": str(value) for key, value in variables.items()}
        with self._log.open("wb") as log:
            command = [*prefix, *cli_command(project.root, "run", role)]
            self.process = subprocess.Popen(command, stderr=log, env=os.environ | own, start_new_session=True)
        self.health = None

    @property
    def said(self):
        return self._log.read_text()

    @property
    def status(self):
        """Its line of `reservoir status`. Start the next copy of a role only once this one has a line."""
        assert self.process.poll() is None, self.said
        for each in read_status(self.project.state).roles:
            is_new = each.host and each.name == self.role and each.health not in self._before
            if each.health == self.health if self.health else is_new:
                self.health = each.health
                return each
        return None

    def until(self, state):
        wait_until(lambda: (now := self.status) and now.state == state, timeout=180)
        return self

    def send(self, number):
        process = psutil.Process(self.process.pid)
        (process.children()[0] if self._is_wrapped else process).send_signal(number)

    def end(self, number=signal.SIGTERM):
        self.send(number)
        return self.process.wait(120)


@contextlib.contextmanager
def copies_of(project):
    """Yields `start(role, **settings of [stack])`. No copy outlives the block."""
    started = []

    def start(role, prefix=(), **variables):
        started.append(Copy(project, role, prefix, variables))
        return started[-1]

    try:
        yield start
    finally:
        for copy in started:
            if copy.process.poll() is None:
                os.killpg(copy.process.pid, signal.SIGKILL)
            copy.process.wait()
