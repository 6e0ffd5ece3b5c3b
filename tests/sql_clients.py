"""A project's SQL port, and the ways into it."""

import os
import socket
import struct
import subprocess
from contextlib import contextmanager

import psycopg
from benchmarks.databases import program

from granting import User
from reservoir.project import open_project
from reservoir_deploy.scaffold import init_project
from reservoir_deploy.stack import running
from support import missing, unique


class Port:
    def __init__(self, project):
        self.project = project
        self.host, port = project.address("sql").split(":")
        self.port = int(port)
        self.owner = self.url("owner", project.state.secrets().token)

    def url(self, user, password):
        return f"postgresql://{user}:{password}@{self.host}:{self.port}/lake"

    def new_user(self, **grants):
        """`grants` has the terms for each table."""
        user = User(self.project, unique("user"))
        user.token = user.headers["Authorization"].split()[1]
        user.url = self.url(user.name, user.token)
        for table, terms in grants.items():
            user.gets(table, **terms)
        return user

    def socket(self):
        return socket.create_connection((self.host, self.port), timeout=60)

    def sign_in(self, user, password):
        """The answer to a password, which a stock client would not send if it is empty."""
        with self.socket() as link, link.makefile("rb") as answers:
            link.sendall(sized(struct.pack("!i", 3 << 16) + f"user\0{user}\0\0".encode()))
            assert answers.read(9) == b"R" + sized(struct.pack("!i", 3))
            link.sendall(b"p" + sized(password.encode() + b"\0"))
            return answers.read()


def sized(body):
    return struct.pack("!i", len(body) + 4) + body


def port_project(root, toml=""):
    """`toml` follows the keys of `[stack]`."""
    root.mkdir(exist_ok=True)
    (root / "reservoir.toml").write_text(f'[project]\nname = "lake"\n[stack]\nsql_port = 0\n{toml}')
    init_project(root)
    return open_project(root)


@contextmanager
def serving(project):
    with running(project, only=["sql"]):
        yield Port(project)


def connect(url, **more):
    return psycopg.connect(url, **{"autocommit": True, **more})


def psql(url, *commands):
    if not program("psql"):
        missing("psql")
    arguments = [each for command in commands for each in ("-c", command)]
    done = subprocess.run(
        [program("psql"), "-XAt", "-v", "ON_ERROR_STOP=1", url, *arguments],
        env={**os.environ, "PGCLIENTENCODING": "UTF8"},
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()
