"""Runs cells in a sandbox's JupyterLab, by the way that a browser takes."""

import json
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import httpx2
from websockets.sync.client import ClientConnection, connect

PATIENCE = 120


@contextmanager
def kernel(link: str, token: str, name: str = "python3") -> Iterator[Callable[[str], str]]:
    """A function that runs a cell, and returns what it printed or else its error."""
    origin, headers = link.removesuffix("/lab"), {"Authorization": f"Bearer {token}"}
    with httpx2.Client(base_url=origin, headers=headers, timeout=PATIENCE, trust_env=False) as client:
        route = (
            "/api/kernels/" + client.post("/api/kernels", json={"name": name}).raise_for_status().json()["id"]
        )
        url = f"ws{origin.removeprefix('http')}{route}/channels"
        with connect(url, additional_headers=headers, proxy=None, open_timeout=PATIENCE) as socket:
            yield lambda code: _run(socket, code)
        client.delete(route)


def _run(socket: ClientConnection, code: str) -> str:
    header = {"msg_id": uuid.uuid4().hex, "msg_type": "execute_request", "session": "cells", "version": "5.3"}
    content = {
        "code": code,
        "silent": False,
        "store_history": False,
        "user_expressions": {},
        "allow_stdin": False,
    }
    request = {"channel": "shell", "header": header, "parent_header": {}, "metadata": {}}
    socket.send(json.dumps({**request, "content": {**content, "stop_on_error": False}}))
    printed = ""
    while True:
        message = json.loads(socket.recv(PATIENCE))
        if message["parent_header"].get("msg_id") == header["msg_id"]:
            match message["msg_type"], message["content"]:
                case "stream", {"name": "stdout", "text": text}:
                    printed += text
                case "error", {"ename": kind, "evalue": text}:
                    printed += f"{kind}: {text}"
                case "status", {"execution_state": "idle"}:
                    return printed
