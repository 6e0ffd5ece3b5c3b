"""Schemas and servers for the registry's tests."""

import json
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from urllib.parse import quote

import httpx2

from reservoir.registry.role import ROLE
from reservoir.roles import Duty
from support import wait_until


def record(*fields, name="R", **more):
    return {"type": "record", "name": name, "fields": list(fields), **more}


def field(name, kind="int", **more):
    return {"name": name, "type": kind, **more}


def reference(name, subject, version=1):
    return {"name": name, "subject": subject, "version": version}


def code(response):
    """The error code of a refusal, which must begin with its HTTP status."""
    found = response.json()["error_code"]
    assert str(found).startswith(str(response.status_code))
    return found


class Api(httpx2.Client):
    def __init__(self, url):
        super().__init__(base_url=url, timeout=60, trust_env=False, verify=False)
        self.url = url

    def offer(self, path, schema, **more):
        return self.post(path, json={"schema": json.dumps(schema), **more})

    def try_register(self, subject, schema, **more):
        return self.offer(f"/subjects/{quote(subject, safe='')}/versions", schema, **more)

    def register(self, subject, schema, **more):
        response = self.try_register(subject, schema, **more)
        assert response.status_code == 200, response.text
        return response.json()["id"]

    def erase(self, path):
        self.delete(path).raise_for_status()
        self.delete(f"{path}?permanent=true").raise_for_status()


@contextmanager
def serving(run):
    """Runs `run(duty)` in a thread and yields its `host:port`. Raises whatever stops it from starting."""
    ready = threading.Event()
    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor(1) as pool:
        duty = Duty(listener=listener, ready=ready.set)
        running = pool.submit(run, duty)
        try:
            wait_until(lambda: ready.is_set() or running.done(), timeout=60)
            if ready.is_set():
                yield f"127.0.0.1:{listener.getsockname()[1]}"
        finally:
            duty.stop.set()
            running.result()


@contextmanager
def own_registry(project):
    with (
        serving(lambda duty: ROLE.run(project, duty)) as address,
        Api(f"http://reservoir:{project.state.secrets().token}@{address}") as api,
    ):
        yield api
