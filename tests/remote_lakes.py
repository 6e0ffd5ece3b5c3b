"""Projects whose lake is on HDFS or S3, and a proxy that makes an S3 server misbehave."""

import http.client
import json
import threading
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from reservoir.lake.storage import Folder
from reservoir_deploy.ports import LOOPBACK
from reservoir_deploy.scaffold import init_project
from support import run_cli, unique


@dataclass
class RemoteLake:
    uri: str
    options: dict = field(default_factory=dict)

    @classmethod
    def on(cls, server, **options):
        return cls(f"{server.uri}/{unique('lake')}", {**getattr(server, "options", {}), **options})

    @property
    def toml(self):
        options = "".join(f"{json.dumps(key)} = {json.dumps(value)}\n" for key, value in self.options.items())
        return f'[lake]\nuri = "{self.uri}"\n[lake.options]\n{options}'

    @property
    def folder(self):
        return Folder(self.uri, self.options)

    def project(self, parent, more=""):
        """One with no broker."""
        root = parent / unique("project")
        root.mkdir()
        (root / "reservoir.toml").write_text(f'[project]\nname = "{root.name}"\n{self.toml}{more}')
        return init_project(root)


def query(project, sql, *flags):
    return json.loads(run_cli(project.root, "query", sql, "--json", *flags).stdout)


def refusal(project, *args, env=None):
    """What a command says as it fails, which must be one plain line."""
    done = run_cli(project.root, *args, check=False, env=env)
    assert done.returncode == 1
    line, *more = done.stderr.strip().splitlines()
    assert not more, done.stderr
    assert line.startswith("Error: ") and line.isprintable()
    return line


@contextmanager
def proxy(s3, interfere):
    """Yields an endpoint. `interfere(request)` may return a status and a body, to answer by itself."""

    class Handler(BaseHTTPRequestHandler):
        def forward(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if answer := interfere(self):
                status, content = answer
                headers = [("Content-Length", len(content)), ("ETag", '"1"')]
            else:
                upstream = http.client.HTTPConnection(LOOPBACK, s3.port)
                upstream.request(self.command, self.path, body, dict(self.headers))
                reply = upstream.getresponse()
                status, content = reply.status, reply.read()
                headers = [pair for pair in reply.getheaders() if pair[0] != "Transfer-Encoding"]
                upstream.close()
            self.send_response_only(status)
            for header in headers:
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(content)

        do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = forward

    class Server(ThreadingHTTPServer):
        request_queue_size = 128

    with Server((LOOPBACK, 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        try:
            yield f"http://{LOOPBACK}:{server.server_port}"
        finally:
            server.shutdown()
